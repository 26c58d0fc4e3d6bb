"""The playground's work: reading uploads, finding a search's candidates, and ranking them."""
