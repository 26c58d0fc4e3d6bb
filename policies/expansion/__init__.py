"""Query expansion: the model file, and looking queries up in it."""
