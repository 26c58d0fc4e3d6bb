"""The web console: a playground, traffic, experiments and search quality.

The pages are Preact and CSS in `assets/`, with no build step. They call `/console/api/`, whose
routes are in `pages/` and are not a public API. Their tests need Chromium on PATH.
"""
