"""Prices, budgets and rate limits, as providers see them."""
