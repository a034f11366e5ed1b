"""The second step, with all that wraps a call of the user's code."""
