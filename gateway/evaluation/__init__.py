"""Offline evaluation: pipelines on judged queries or captured requests, and what that costs."""
