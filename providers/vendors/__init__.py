"""One module for each rerank API."""
