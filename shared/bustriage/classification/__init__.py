"""Turns an exception into a redacted classification. Standard library only."""
