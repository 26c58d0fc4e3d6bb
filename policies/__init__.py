"""The policy language: what a tenant writes, and how it runs."""
