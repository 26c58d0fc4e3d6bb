"""Readers of the files that users bring: tables, catalogues and judgments."""
