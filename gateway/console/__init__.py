"""The web console: a playground, traffic, experiments and search quality.

The pages are plain ES modules and CSS in `assets/`, with no build step. They call `/console/api/`,
which is not a public API. Their tests need Chromium on PATH.
"""
