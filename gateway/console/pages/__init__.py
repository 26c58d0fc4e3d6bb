"""One module of routes for each page. `gateway/console/routes.py` lists them.

Handlers import what is slow to import when first called, so an unused console costs nothing.
"""
