"""Listwise prompts for language models, and the reading of their answers."""
