"""Text analysis that needs no model: words, token estimates and language identification."""
