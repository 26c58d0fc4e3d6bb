"""The aggregate that a report reads: sums that follow the log, and outlive it."""
