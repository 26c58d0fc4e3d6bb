"""Searches from the log: the latest capture of each query, with what its items' clicks say."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from sqlalchemy import Connection

from gateway.clicks.position_bias import PositionBias
from gateway.clicks.reactions import worth_by_item
from gateway.reports.measures import dcg
from gateway.storage.captures import read_capture
from gateway.storage.log_reader import LoggedRequest, read_requests
from gateway.training.ltr.from_clicks import MAX_RANK, MIN_PROPENSITY, latest_requests
from gateway.training.reranker.searches import Search
from policies.request.search import normalised, normalised_locale
from policies.run.click_stats import click_id

MAX_CANDIDATES = 200_000
"""Captures are read, latest first, until they hold this many, which bounds time and memory."""

QueryKey = tuple[str, str]


def captured_searches(
    connection: Connection, tenant: str, *, clicks: bool, only_clicked: bool
) -> list[Search]:
    """With `clicks`, the items that were shown get labels, if any of them was clicked."""
    rates = _click_rates(list(latest_requests(connection, tenant))[::-1]) if clicks else {}
    searches: dict[QueryKey, Search] = {}
    candidates = 0
    for logged in read_requests(connection, tenant, captured=True, backwards=True):
        if (key := _query_key(logged)) in searches or not logged.query.strip():
            continue
        if only_clicked and key not in rates:
            continue
        request, options = read_capture(logged.capture)
        search = searches[key] = Search(request, options=options)
        known = rates.get(key, {})
        ids = {one.index: str(click_id(one)) for one in request.candidates}
        labels = {index: known[item] for index, item in ids.items() if item in known}
        if any(labels.values()):
            search.labels, search.ideal_labels = labels, sorted(labels.values(), reverse=True)
            # nDCG divides by the ideal, which would cancel the correction for position.
            search.weight = dcg(search.ideal_labels[:10])
        if (candidates := candidates + len(request.candidates)) >= MAX_CANDIDATES:
            break
    return list(searches.values())


def _query_key(logged: LoggedRequest) -> QueryKey:
    return normalised_locale(logged.locale), normalised(logged.query)


def _click_rates(requests: Sequence[LoggedRequest]) -> dict[QueryKey, dict[str, float]]:
    """Each item's clicks for an impression, by inverse propensity weighting. Oldest first."""
    bias = PositionBias.from_log(requests)
    propensities = bias.at(range(1, MAX_RANK + 1)).clip(MIN_PROPENSITY).tolist()
    shown: defaultdict[QueryKey, Counter[str]] = defaultdict(Counter)
    earned: defaultdict[QueryKey, defaultdict[str, float]] = defaultdict(lambda: defaultdict(float))
    counted = set()
    for logged in requests:
        key, shopper = _query_key(logged), logged.user_hash or logged.session_hash or logged.seq
        worths = worth_by_item(logged.events)
        page = zip(logged.shown_ids, propensities[logged.page_offset :], strict=False)
        for (named, item), propensity in page:
            if (shopper, key, item) in counted:  # One shopper's repeated clicks count once.
                continue
            shown[key][item] += 1
            if worth := worths.get(named):
                earned[key][item] += worth / propensity
                counted.add((shopper, key, item))
    return {
        key: {item: sums[item] / count for item, count in shown[key].items()}
        for key, sums in earned.items()
    }
