"""`tune`: searches for the pipeline that is best on judged queries, within limits."""
