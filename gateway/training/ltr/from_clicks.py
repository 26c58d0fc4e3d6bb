"""Examples from captured requests: what was clicked, weighted by how seldom its rank is seen."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice

import msgspec
from sqlalchemy import Connection

from gateway.clicks.position_bias import PositionBias
from gateway.clicks.reactions import shown_with_worth
from gateway.reports.measures import dcg
from gateway.storage.captures import read_capture
from gateway.storage.log_reader import LoggedRequest, read_requests
from gateway.training.ltr.examples import Example, Outcome
from policies.ltr.inputs import FORMAT, FeatureInputs, FeatureLog
from policies.request.search import normalised

# The latest searches are read until one of these is reached, which bounds time and memory.
MAX_SEARCHES = 40_000
MAX_CANDIDATES = 1_250_000
MAX_ROWS = 400_000
SEARCHES_FOR_BIAS = 100_000
ITEMS_FOR_BIAS = 2_000_000

MAX_RANK = 50
MIN_SEEN = 0.05
"""No click counts for more than 20 at the top, or a few strays would outweigh all others."""


class _Stamp(msgspec.Struct):
    format: int
    stages: list[str]


def clicked_examples(
    connection: Connection, tenant: str, stages: list[str], left_out: Counter[str]
) -> Iterator[Example]:
    """Latest first, from any pipeline that had these earlier stages.

    `left_out` counts the other searches that had feedback, by the reason.
    """
    bias = PositionBias.from_log(reversed(list(_latest(connection, tenant))))
    seen = bias.at(range(1, MAX_RANK + 1)).clip(MIN_SEEN).tolist()
    votes: set[int] = set()
    searches = candidates = rows = 0
    for logged in read_requests(connection, tenant, captured=True, answered=True, backwards=True):
        inputs = _scene(logged, stages)
        found = inputs if isinstance(inputs, str) else _example(logged, inputs, seen, votes)
        if isinstance(found, str):
            left_out[found] += 1
            continue
        yield found
        searches += 1
        candidates += len(found.inputs.items)
        rows += len(found.rows)
        if searches >= MAX_SEARCHES or candidates >= MAX_CANDIDATES or rows >= MAX_ROWS:
            return


def _latest(connection: Connection, tenant: str) -> Iterator[LoggedRequest]:
    items = 0
    for logged in islice(read_requests(connection, tenant, backwards=True), SEARCHES_FOR_BIAS):
        yield logged
        if (items := items + logged.shown) >= ITEMS_FOR_BIAS:
            return


def _scene(logged: LoggedRequest, stages: list[str]) -> FeatureInputs | str:
    """The search as it was served, or why it cannot be used."""
    features = logged.features
    if logged.degraded:
        return "it was degraded"
    if not features:
        return "it was a later page of an earlier search"
    stamp = msgspec.json.decode(features, type=_Stamp)
    if stamp.format != FORMAT:
        return "another release captured it"
    if stamp.stages != stages:
        return f"its pipeline had other stages ({', '.join(stamp.stages) or 'none'})"
    observed = msgspec.json.decode(features, type=FeatureLog).observed
    request, _ = read_capture(logged.capture)
    return FeatureInputs(request, [request.candidates[index] for index in observed.order], observed)


def _example(
    logged: LoggedRequest, inputs: FeatureInputs, seen: list[float], votes: set[int]
) -> Example | str:
    positions = {str(item.id): at for at, item in reversed(list(enumerate(inputs.items)))}
    shopper = logged.user_hash or logged.session_hash or logged.request_id
    gains: dict[int, float] = {}
    for (item, worth), chance in zip(
        shown_with_worth(logged), seen[logged.page_offset :], strict=False
    ):
        if worth:  # One shopper's repeated clicks count once.
            vote = hash((shopper, normalised(logged.query), item))
            worth = 0.0 if vote in votes else worth
            votes.add(vote)
        if item in positions:
            gains.setdefault(positions[item], worth / chance)
    if not any(gains.values()):
        return "its clicks were short, repeated, or on items that a model would not rank"
    rows = sorted(gains)
    ordered = [gains[row] for row in rows]
    # nDCG divides by the ideal, which would cancel the correction. This weight puts it back.
    weight = dcg(sorted(ordered, reverse=True)[:10])
    return Example(inputs, rows, Outcome(ordered, ordered, weight=weight))
