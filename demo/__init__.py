"""Loopback stand-ins for the services that the extractor calls, and a run against them."""
