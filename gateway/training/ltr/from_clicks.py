"""Examples from captured requests and their clicks, by inverse propensity weighting."""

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
MIN_PROPENSITY = 0.05
"""Clips a click's weight at 20, or a few strays low on a page would outweigh all others."""


class _FeatureLogHeader(msgspec.Struct):
    format: int
    stages: list[str]


def clicked_examples(
    connection: Connection, tenant: str, stages: list[str], left_out: Counter[str]
) -> Iterator[Example]:
    """Yield served searches, latest first, from any pipeline that had these earlier stages.

    `left_out` counts the other searches that had feedback, by the reason.
    """
    propensities = read_propensities(connection, tenant)
    counted: set[int] = set()
    searches = candidates = rows = 0
    for logged in answered_captures(connection, tenant, imported=False):
        inputs = _served_inputs(logged, stages)
        found = (
            inputs if isinstance(inputs, str) else example_of(logged, inputs, propensities, counted)
        )
        if isinstance(found, str):
            left_out[found] += 1
            continue
        yield found
        searches += 1
        candidates += len(found.inputs.items)
        rows += len(found.rows)
        if searches >= MAX_SEARCHES or candidates >= MAX_CANDIDATES or rows >= MAX_ROWS:
            return


def answered_captures(
    connection: Connection, tenant: str, *, imported: bool
) -> Iterator[LoggedRequest]:
    return read_requests(
        connection, tenant, captured=True, answered=True, backwards=True, imported=imported
    )


def read_propensities(connection: Connection, tenant: str) -> list[float]:
    bias = PositionBias.from_log(reversed(list(latest_requests(connection, tenant))))
    return list(bias.at(range(1, MAX_RANK + 1)).clip(MIN_PROPENSITY).tolist())


def latest_requests(connection: Connection, tenant: str) -> Iterator[LoggedRequest]:
    items = 0
    for logged in islice(read_requests(connection, tenant, backwards=True), SEARCHES_FOR_BIAS):
        yield logged
        if (items := items + logged.shown) >= ITEMS_FOR_BIAS:
            return


def _served_inputs(logged: LoggedRequest, stages: list[str]) -> FeatureInputs | str:
    """Rebuild the search as it was served, or return why it cannot be used."""
    features = logged.features
    if logged.degraded:
        return "it was degraded"
    if not features:
        return "it was a later page of an earlier search"
    header = msgspec.json.decode(features, type=_FeatureLogHeader)
    if header.format != FORMAT:
        return "another release captured it"
    if header.stages != stages:
        return f"its pipeline had other stages ({', '.join(header.stages) or 'none'})"
    observed = msgspec.json.decode(features, type=FeatureLog).observed
    request, _ = read_capture(logged.capture)
    return FeatureInputs(request, [request.candidates[index] for index in observed.order], observed)


def example_of(
    logged: LoggedRequest, inputs: FeatureInputs, propensities: list[float], counted: set[int]
) -> Example | str:
    positions = {str(item.id): at for at, item in reversed(list(enumerate(inputs.items)))}
    shopper = logged.user_hash or logged.session_hash or logged.request_id
    gains: dict[int, float] = {}
    for (item, worth), propensity in zip(
        shown_with_worth(logged), propensities[logged.page_offset :], strict=False
    ):
        if worth:  # One shopper's repeated clicks count once.
            click = hash((shopper, normalised(logged.query), item))
            worth = 0.0 if click in counted else worth
            counted.add(click)
        if item in positions:
            gains.setdefault(positions[item], worth / propensity)
    if not any(gains.values()):
        return "its clicks were short, repeated, or on items that a model would not rank"
    rows = sorted(gains)
    ordered = [gains[row] for row in rows]
    # nDCG divides by the ideal, which would cancel the correction. This weight puts it back.
    weight = dcg(sorted(ordered, reverse=True)[:10])
    return Example(inputs, rows, Outcome(ordered, ordered, weight=weight))
