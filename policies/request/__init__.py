"""What a caller sends, parsed and validated."""
