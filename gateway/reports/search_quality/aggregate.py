"""Keeps the sums behind the search-quality report."""

import time
from collections import defaultdict
from functools import cache

from gateway.reports.breakdowns import breakdowns, day_expiry, day_of
from gateway.reports.search_quality.query_rows import QueryRows
from gateway.reports.search_quality.repeats import Outcome, Repeats, repeat_key
from gateway.reports.search_quality.sums import (
    EVERY_QUERY,
    EVERY_SEARCH,
    WHOLE,
    breakdown_key,
    click_ndcg,
    is_reported,
)
from gateway.storage.aggregates.batch import Batch
from gateway.storage.clock import HOUR_S
from gateway.storage.log_reader import LoggedRequest
from gateway.storage.tables import imported_hours, quality_hours
from policies.request.search import normalised

_HOUR_COLUMNS = [column.name for column in quality_hours.c]


def aggregate_quality(batch: Batch) -> None:
    hours: defaultdict[tuple[str, int], list[int]] = defaultdict(lambda: [0, 0, 0, 0])
    imported = hours.copy()
    rows, repeats, now = QueryRows(), Repeats(), time.time()
    normal_form, key_of = cache(normalised), cache(breakdown_key)
    keys_of = cache(lambda pairs: (WHOLE, *map(key_of, pairs)))

    for change, pairs in zip(batch.changes, breakdowns(batch), strict=True):
        search = change.search
        if not is_reported(search):
            continue
        tenant, day, expires = search.tenant, day_of(search), day_expiry(search)
        hour = tenant, int(search.time // HOUR_S)
        sides = []
        for sign, side in zip((-1, 1), change, strict=True):
            if side:
                ndcg = click_ndcg(side)
                _count(hours[hour], sign, side, ndcg)
                if search.imported:
                    _count(imported[hour], sign, side, ndcg)
                sides.append((sign, Outcome(ndcg, search.shown > 0, -search.seq, keys_of(pairs))))
        if expires <= now or (len(sides) == 2 and sides[0][1] == sides[1][1]):
            continue

        every_search = rows.row(tenant, day, EVERY_SEARCH, expires)
        for sign, outcome in sides:
            rows.add(every_search, sign, outcome)
        if search.page_offset:
            continue
        query = normal_form(search.query)
        own = rows.row(tenant, day, query, expires, part_of=EVERY_QUERY)
        if not change.before:
            rows.list_search(own, search.seq)
        if shopper := search.shopper:
            repeats.change(repeat_key(tenant, day, shopper, query), own, expires, sides)
        else:
            for sign, outcome in sides:
                rows.add(own, sign, outcome)

    for row, sign, outcome in repeats.settle(batch):
        rows.add(row, sign, outcome)
    rows.save(batch)
    for table, counted in ((quality_hours, hours), (imported_hours, imported)):
        changed = (key + tuple(sums) for key, sums in counted.items() if any(sums))
        batch.add(table, [dict(zip(_HOUR_COLUMNS, row, strict=True)) for row in changed])


def _count(hour: list[int], sign: int, search: LoggedRequest, ndcg: int) -> None:
    hour[0] += sign
    if search.events:
        hour[1] += sign
        hour[2] += sign * (ndcg > 0)
        hour[3] += sign * ndcg
