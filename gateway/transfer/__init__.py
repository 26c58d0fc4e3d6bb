"""Brings past searches and clicks into the log, and writes the log out: `import` and `export`."""
