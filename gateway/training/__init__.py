"""Models that are trained from judgments or from the log."""
