"""What every provider behind an HTTP API shares."""
