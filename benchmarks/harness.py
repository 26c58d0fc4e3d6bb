"""What the benchmarks share."""

from tests.server import Server

__all__ = ["Server"]
