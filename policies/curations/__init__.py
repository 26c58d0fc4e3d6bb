"""Curations: rows that pin, hide, boost or bury one item for one query."""
