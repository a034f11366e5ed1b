"""Decides between retrying and giving up. Pure: time and randomness are arguments."""
