"""The configuration folder: reading it, reviewing it and noticing changes."""
