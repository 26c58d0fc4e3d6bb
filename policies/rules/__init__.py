"""Business rules, which apply to every pipeline. actions.py lists them."""
