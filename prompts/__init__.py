"""Prompts that have a language model rank or grade, and the reading of its answers."""
