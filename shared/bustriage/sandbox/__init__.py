"""A local broker and host that run a function app with no Azure account."""
