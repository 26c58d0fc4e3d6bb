"""`train expansion`: from search sessions to a model file."""
