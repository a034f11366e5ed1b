"""What became of each attempt, for the log, the spans and the metrics."""
