"""Everything that outlives a request: spend, usage, rate limits, the log and feedback."""
