"""The web console: the playground, reports, a page for each query, merchandising and rating.

The pages are Preact and CSS in `assets/`, with no build step. They call `/console/api/`, whose
routes are in `pages/` and are not a public API. Their tests need Chromium on PATH.
"""
