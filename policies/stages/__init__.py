"""One file for each type of stage, with its settings and its behaviour."""
