"""What is summed of searches, and how a row of `quality_queries` holds it.

A row has one record of sums for all of its searches, and one for each value of a breakdown. So a
search costs one write, however many attributes it has.
"""

import zlib
from collections.abc import Sequence
from hashlib import blake2b
from itertools import pairwise
from math import log2

import numpy as np
from numpy.typing import NDArray

from gateway.clicks.reactions import worth_by_item
from gateway.reports.breakdowns import Breakdown
from gateway.reports.measures import dcg
from gateway.storage.log_reader import LoggedRequest

Matrix = NDArray[np.int64]

NDCG_UNIT = 1_000_000
"""nDCG is summed in whole millionths, so that what is added can be taken back exactly."""

RECORD = np.dtype(
    [
        ("breakdown", "<u4"),
        ("searches", "<u4"),
        ("empty", "<u4"),
        ("clicked", "<u4"),
        ("ndcg", "<u8"),
        ("squares", "<u8"),  # Of nDCG, for its variance.
    ]
)
FIGURES = ("searches", "empty", "clicked", "ndcg", "squares")
SEARCHES, EMPTY, CLICKED, NDCG, SQUARES = range(len(FIGURES))
WHOLE = 0
"""The `breakdown` of the record for all of a row's searches."""

# No normalised query begins with a space, so these can name the rows that sum a whole day.
EVERY_SEARCH = " every search"
EVERY_QUERY = " every query"
"""Like the queries' own rows, it leaves out later pages and a shopper's repeats."""


def query_key(tenant: str, query: str) -> int:
    """A cryptographic hash, so that no tenant can aim a query at another's row."""
    digest = blake2b(f"{tenant}\0{query}".encode(), digest_size=8).digest()
    return int.from_bytes(digest, signed=True)


def breakdown_key(pair: Breakdown) -> int:
    return zlib.crc32("\0".join(pair).encode(errors="replace")) or 1


def is_reported(search: LoggedRequest) -> bool:
    """Whether a shopper saw its results, or it had none."""
    return search.shown > 0 or not (search.has_results or search.page_offset)


def click_ndcg(search: LoggedRequest) -> int:
    """nDCG in millionths, with each item's worth in clicks as its gain. 0 without a click."""
    if not search.events:
        return 0
    worth, ids = worth_by_item(search.events), search.ids[: search.shown]
    gains = {ids.index(item): gain for item, gain in worth.items() if gain and item in ids}
    if not gains:
        return 0
    found = sum(gain / log2(search.page_offset + at + 2) for at, gain in sorted(gains.items()))
    return round(NDCG_UNIT * found / dcg(sorted(gains.values(), reverse=True)))


def figures_of(ndcg: Matrix, empty: Matrix) -> Matrix:
    """A row of `FIGURES` for each search."""
    return np.column_stack([np.ones_like(ndcg), empty, ndcg > 0, ndcg, ndcg**2 // NDCG_UNIT])


def figures_in(records: NDArray[np.void]) -> Matrix:
    return np.stack([records[name].astype(np.int64) for name in FIGURES], axis=1)


def unpack(stored: Sequence[bytes]) -> tuple[Matrix, Matrix, Matrix]:
    """For each record in these rows: which of them holds it, its breakdown, and its `FIGURES`."""
    records = np.frombuffer(b"".join(stored), RECORD)
    sizes = np.fromiter(map(len, stored), np.int64, len(stored)) // RECORD.itemsize
    owners = np.repeat(np.arange(len(stored)), sizes)
    return owners, records["breakdown"].astype(np.int64), figures_in(records)


def sum_by(keys: Matrix, figures: Matrix) -> tuple[Matrix, Matrix]:
    """The distinct keys in ascending order, and the sum of the figures that have each."""
    order = np.argsort(keys)
    keys = keys[order]
    starts = np.flatnonzero(np.diff(keys, prepend=-1))
    return keys[starts], np.add.reduceat(figures[order], starts)


def pack(
    rows: Matrix, breakdowns: Matrix, figures: Matrix, count: int
) -> tuple[list[bytes], Matrix]:
    """Sum records into `count` rows. Gives what each stores, and the figures of its `WHOLE`."""
    keys, sums = sum_by(rows << 32 | breakdowns, figures)
    kept = sums[:, SEARCHES] > 0
    keys, sums = keys[kept], sums[kept].clip(min=0)
    records = np.empty(len(keys), RECORD)
    records["breakdown"] = keys & 0xFFFF_FFFF
    for column, name in enumerate(FIGURES):
        records[name] = sums[:, column]
    wholes, is_whole = np.zeros((count, len(FIGURES)), np.int64), records["breakdown"] == WHOLE
    wholes[keys[is_whole] >> 32] = sums[is_whole]
    ends = (np.searchsorted(keys >> 32, np.arange(count + 1)) * RECORD.itemsize).tolist()
    packed = records.tobytes()
    return [packed[start:end] for start, end in pairwise(ends)], wholes
