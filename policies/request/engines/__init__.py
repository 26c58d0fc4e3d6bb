"""The formats of search engines' responses, one file for each engine."""
