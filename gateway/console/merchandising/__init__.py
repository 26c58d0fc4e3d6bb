"""What the Merchandising page works out: previews, effects on traffic, flags and sheets."""
