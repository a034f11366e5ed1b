"""`bustriage dlq`."""
