"""What a shopper did on one page, and a tally of such outcomes."""

from collections.abc import Collection, Iterable
from typing import get_args

from gateway.experiments.exposure import CONTROL, VARIANT
from policies.experiments import METRIC_OF_EVENT, Metric

METRICS: tuple[Metric, ...] = get_args(Metric)
REVENUE = METRICS.index("revenue")
# Far above any real order. It keeps a shop's nonsense from overflowing a variance.
MAX_PURCHASE_VALUE = 1e12
# Values are rounded to a binary fraction, so that their sums are exact in any order.
VALUE_STEPS = 2**24

Action = tuple[int, str, float | None]
"""A position on the page, an event's type and its value."""

Tally = tuple[int | float, ...]
"""Pages; for each metric, the searches that say something about it; and their outcomes' sums."""

TALLY_SIZE = 1 + 2 * len(METRICS)
EMPTY: Tally = (0,) * TALLY_SIZE
_SUMS = 1 + len(METRICS)
_PLACE = {event: METRICS.index(metric) for event, metric in METRIC_OF_EVENT.items()}
_SIGNS = {CONTROL: -1, VARIANT: 1}


def split_page(actions: Iterable[Action]) -> Tally:
    """Whether the page had each type of event, and its purchases' value."""
    outcomes: list[float] = [0] * len(METRICS)
    for (metric, _), gain in _gains(actions).items():
        outcomes[metric] = outcomes[metric] + gain if metric == REVENUE else 1
    return (1,) * _SUMS + tuple(outcomes)


def interleaved_page(teams: str, actions: Iterable[Action]) -> Tally:
    """For each metric, 1 if the variant's items gained more and -1 if the control's did."""
    leads: dict[int, float] = {}
    for (metric, position), gain in _gains(actions).items():
        if sign := _SIGNS.get(teams[position : position + 1]):
            leads[metric] = leads.get(metric, 0) + sign * gain
    tally = [1, *EMPTY[1:]]
    for metric, lead in leads.items():
        tally[1 + metric], tally[_SUMS + metric] = 1, (lead > 0) - (lead < 0)
    return tuple(tally)


def one_search(pages: Collection[Tally]) -> Tally:
    """Merge a split's pages of one search. It had an event if any of them did."""
    if len(pages) < 2:
        return next(iter(pages), EMPTY)
    columns = list(zip(*pages, strict=True))
    adds_up = (0, _SUMS + REVENUE)
    return tuple(sum(one) if place in adds_up else max(one) for place, one in enumerate(columns))


def _gains(actions: Iterable[Action]) -> dict[tuple[int, int], float]:
    """An item counts once for each metric, however often its event was sent."""
    gains: dict[tuple[int, int], float] = {}
    for position, kind, value in actions:
        gains[_PLACE[kind], position] = 1
        if kind == "purchase" and value:
            rounded = round(min(value, MAX_PURCHASE_VALUE) * VALUE_STEPS) / VALUE_STEPS
            gains[REVENUE, position] = max(gains.get((REVENUE, position), 0), rounded)
    return gains
