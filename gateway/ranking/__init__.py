"""One request's way from its candidates to its answer, whichever interface it came through."""
