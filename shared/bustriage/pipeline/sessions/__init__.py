"""How a session's message is delivered: under its lock, and in its order."""
