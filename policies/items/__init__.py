"""Candidates on their way through a pipeline: their fields, order and scores."""
