"""This app's own work: extracting content from accepted files."""
