"""The search-quality report: click nDCG, queries that got worse, and content gaps."""
