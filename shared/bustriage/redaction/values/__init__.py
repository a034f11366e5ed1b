"""Reads the values of the message being handled, and finds them in text."""
