"""Whether search is healthy, from figures that are stored for the whole fleet."""
