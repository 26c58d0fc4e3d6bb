"""Offline evaluation: judgments, measures, and what a run will cost."""
