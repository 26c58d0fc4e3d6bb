"""Head, middle and tail queries."""

from collections import Counter
from collections.abc import Sequence

SEGMENTS = ("head", "middle", "tail")


def assign_segments(frequencies: Sequence[float]) -> list[str]:
    """Each query's segment. Each holds about a third of all searches, the commonest first.

    Queries of one frequency are never split: they go where the middle of their searches falls.
    """
    total, before = sum(frequencies) or 1.0, 0.0
    segment = {}
    for frequency, queries in sorted(Counter(frequencies).items(), reverse=True):
        searches = frequency * queries
        # Counted to where each query begins, so that one dominant query is still the head.
        reached = before + (searches - frequency) / 2
        segment[frequency] = SEGMENTS[min(int(3 * reached / total), 2)]
        before += searches
    return [segment[frequency] for frequency in frequencies]
