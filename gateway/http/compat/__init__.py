"""Cohere's, Jina's and TEI's rerank formats, as thin translations onto the same pipeline."""
