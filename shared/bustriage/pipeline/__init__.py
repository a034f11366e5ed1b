"""Runs one delivery: decode, handle, classify, decide, settle, record."""
