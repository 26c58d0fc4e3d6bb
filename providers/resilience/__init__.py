"""Wrappers between a stage and a provider. `managed.py` stacks them; `fallback.py` calls them."""
