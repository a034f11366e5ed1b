"""Changing a letter before it is sent again."""
