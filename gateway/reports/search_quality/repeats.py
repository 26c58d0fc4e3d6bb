"""Of one shopper's searches for a query in a day, only the best counts for that query.

Otherwise one robot could make a query look worse, or like a content gap.
"""

from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from gateway.storage.aggregates.batch import Batch, state_key

MAX_REMEMBERED = 16
"""The best this many are kept, for when the very best is erased or turns out a short click."""


class Outcome(NamedTuple):
    """How one search went. Of two, the greater is the better."""

    ndcg: int
    has_results: bool
    earliness: int
    """Minus its `seq`."""
    breakdowns: tuple[int, ...]


Signed = list[tuple[int, Outcome]]
"""Outcomes to take back, with -1, and to add, with 1."""

_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(list[Outcome]).decode


def repeat_key(tenant: str, day: int, shopper: str, query: str) -> int:
    """Its first byte is the day's, so that a batch's writes lie close together."""
    return (day % 256 - 128) << 56 | state_key(f"quality {tenant} {day} {shopper} {query}") % 2**56


class Repeats:
    def __init__(self) -> None:
        self._changes: dict[int, tuple[int, float, Signed]] = {}

    def change(self, key: int, row: int, expires: float, outcomes: Signed) -> None:
        if key in self._changes:
            self._changes[key][2].extend(outcomes)
        else:
            self._changes[key] = row, expires, outcomes

    def settle(self, batch: Batch) -> Iterator[tuple[int, int, Outcome]]:
        """Store each shopper's outcomes. Where their best changed, give a row, sign and outcome."""
        stored, kept, emptied = batch.read_state(self._changes), [], []
        for key, (row, expires, changes) in self._changes.items():
            outcomes = _decode(stored[key]) if key in stored else []
            best = outcomes[:1]
            for sign, outcome in changes:
                if sign > 0:
                    outcomes.append(outcome)
                elif outcome in outcomes:
                    outcomes.remove(outcome)
                if len(outcomes) > 1:
                    outcomes = sorted(outcomes, reverse=True)[:MAX_REMEMBERED]
            if outcomes[:1] != best:
                if best:
                    yield row, -1, best[0]
                if outcomes:
                    yield row, 1, outcomes[0]
            if outcomes:
                kept.append((key, _encode(outcomes), expires))
            else:
                emptied.append(key)
        batch.write_state(kept)
        batch.delete_state(emptied)
