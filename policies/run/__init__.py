"""One run of a pipeline: what it is given, what it accumulates and what it answers."""
