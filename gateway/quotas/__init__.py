"""Budgets and rate limits, enforced across workers."""
