"""Tenants: their configuration, and the versions of them that are in service."""
