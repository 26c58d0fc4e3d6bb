"""Providers score documents against a query: rerank APIs, LLMs, local models and word matching."""
