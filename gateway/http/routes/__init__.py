"""The native API, a module for each route."""
