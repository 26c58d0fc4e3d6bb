"""Providers that are reached over HTTP, one file for each vendor."""
