"""A sample of a tenant's queries from the head, the middle and the tail, to be judged."""

import random
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from itertools import chain, zip_longest

from sqlalchemy import Connection, func, select

from gateway.reports.measures import SEGMENTS, segments_by_frequency
from gateway.reports.models import Figures
from gateway.storage.tables import quality_queries


class SampledQuery(Figures):
    query: str
    """In its normal form."""
    frequency: int
    """Its searches: first pages, without a shopper's repeats within a day."""
    segment: str


def sample_queries(
    connection: Connection,
    tenant: str,
    count: int,
    *,
    seed: int = 0,
    wanted: Callable[[str], bool] = bool,
    max_rows: int | None = None,
) -> list[SampledQuery]:
    """Draw queries at random, from each segment in turn until it has no more. None is blank.

    Only `wanted` queries are drawn, though all of them decide where the segments part.
    It reads a row for each of the tenant's queries and days, or the latest days' `max_rows`.
    """
    c, chance = quality_queries.c, random.Random(seed)
    rows = select(c.query, c.searches)
    rows = rows.where(c.tenant == tenant, c.query != "", c.expires + 0 > time.time())
    if max_rows:
        rows = rows.order_by(c.day.desc(), c.has_clicks.desc(), c.searches.desc()).limit(max_rows)
    text, counts = rows.subquery().c
    every = select(text, func.sum(counts)).group_by(text).order_by(text)
    # Reservoir sampling for each frequency, since the segments are known only at the end.
    queries: Counter[int] = Counter()
    searched: Counter[int] = Counter()
    kept: defaultdict[int, list[str]] = defaultdict(list)
    for query, searches in connection.execute(every):
        searched[frequency := int(searches)] += 1
        if not wanted(query):
            continue
        queries[frequency] += 1
        if queries[frequency] <= count:
            kept[frequency].append(query)
        elif (place := chance.randrange(queries[frequency])) < count:
            kept[frequency][place] = query

    segments, drawn = segments_by_frequency(searched), []
    for segment in SEGMENTS:
        own = {one: queries[one] for one in sorted(queries) if segments[one] == segment}
        most = min(count, sum(own.values()))
        frequencies = chance.sample(list(own), most, counts=list(own.values())) if own else []
        drawn.append(
            [
                SampledQuery(
                    query=kept[one].pop(chance.randrange(len(kept[one]))),
                    frequency=one,
                    segment=segment,
                )
                for one in frequencies
            ]
        )
    in_turn = [one for one in chain.from_iterable(zip_longest(*drawn)) if one]
    return sorted(in_turn[:count], key=lambda one: (-one.frequency, one.query))
