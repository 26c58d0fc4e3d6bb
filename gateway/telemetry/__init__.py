"""What an operator sees: metrics, traces and log lines."""
