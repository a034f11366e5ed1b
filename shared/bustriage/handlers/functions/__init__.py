"""A user's function: what it asks for, and how to call it."""
