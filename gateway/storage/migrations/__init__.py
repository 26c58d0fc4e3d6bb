"""Alembic migrations. Each file in `versions/` is named `vREVISION_what_it_does.py`."""
