"""The web console: a playground, traffic, experiments and search quality."""
