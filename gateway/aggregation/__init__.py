"""Follows the log once for all tenants, and keeps the sums that ranking and reports read."""
