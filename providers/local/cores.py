"""The threads on which every local model of a process runs."""


class Cores:
    def __init__(self, workers: int = 1) -> None:
        """Take a share of the cores that this process may use, as one of `workers` processes."""

    def close(self) -> None:
        """Stop the threads."""
