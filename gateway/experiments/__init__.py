"""Two pipelines compared on real traffic: in shadow, split, interleaved, or replayed."""
