"""Work on a live namespace, for the command line. Nothing here prints."""
