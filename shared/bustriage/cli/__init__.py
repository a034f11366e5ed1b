"""The `bustriage` command."""
