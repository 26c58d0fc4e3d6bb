"""Figures worked out from the log, for the API, the commands and the console."""
