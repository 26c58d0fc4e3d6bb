"""Click statistics: what shoppers saw and chose, kept in memory and rebuilt from the log."""
