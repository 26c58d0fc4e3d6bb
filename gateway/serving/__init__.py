"""The path of a live request, with its later pages and its log entry."""
