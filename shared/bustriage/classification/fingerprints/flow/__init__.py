"""Reads the app's source to find what can get into an error's text. None of that code is run.

Each call of a function gets cells for its expressions and variables, and objects are passed from cell to cell
until nothing changes. `trace` then goes back through the cells from the `raise`.
"""
