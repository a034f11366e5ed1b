"""How a batch is delivered: many admits, one call, many finishes."""
