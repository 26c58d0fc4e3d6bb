"""Listwise ranking by a language model."""
