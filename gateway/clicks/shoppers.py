"""Counts each shopper once for a query and an item, by remembering what each has added."""

from collections.abc import Iterator
from math import log2
from typing import NamedTuple

import msgspec

from gateway.clicks.counts import CLICKED, DEEP_CLICKED, HALF_LIFE_S, MAX_ITEMS, SHOPPERS, SHORT
from gateway.clicks.keys import item_keys
from gateway.clicks.position_bias import MAX_PAGE_ITEMS, PositionBias, rank_band
from gateway.clicks.reactions import WORTH, Reaction, strongest_reactions
from gateway.storage.clock import HOUR_S
from gateway.storage.log_entries import GAP
from gateway.storage.log_reader import LoggedRequest
from policies.run.click_stats import FIRST_PAGE

Event = tuple[int, int, int, int]
"""An impression or a reaction: its grade, time, column, and the hour in which it expires."""
Events = dict[str, Event]
"""By item."""

# By grade, what events weigh against each other. An impression has its band's usual position bias,
# and a reaction its worth. A dwell time tells more than a bare click, so it weighs a little more.
_WEIGHTS = {-band: bias for band, bias in enumerate(PositionBias.starting().by_band.tolist())}
_WEIGHTS.update((WORTH | {Reaction.SHORT_CLICK: 1.2, Reaction.LONG_CLICK: 1.5}).items())


class ShopperEvents(NamedTuple):
    """One shopper's events under one query."""

    impressions: Events
    reactions: Events

    @classmethod
    def decode(cls, stored: bytes | None, now: float) -> "ShopperEvents":
        """Events past their expiry are forgotten, and stay in the counts with no link to anyone."""
        if stored is None:
            return cls({}, {})
        kept = (
            {item: one for item, one in events.items() if one[3] * HOUR_S > now}
            for events in _decode(stored)
        )
        return cls(*(dict(list(events.items())[-MAX_ITEMS:]) for events in kept))

    @property
    def expires(self) -> float:
        return max((one[3] for events in self for one in events.values()), default=0) * HOUR_S


_decode = msgspec.msgpack.Decoder(ShopperEvents).decode


def impressions_of(search: LoggedRequest, now: float) -> Events:
    at, expires = _times(search, now)
    bands = map(rank_band, range(search.page_offset + 1, search.page_offset + MAX_PAGE_ITEMS + 1))
    items = item_keys(click_id for _, click_id in search.shown_ids)
    page = zip(items, bands, strict=False)
    return {item: (-band, at, band, expires) for item, band in page if item != GAP}


def reactions_of(search: LoggedRequest, now: float) -> Events:
    """The reactions to items that were shown."""
    at, expires = _times(search, now)
    reactions, events = strongest_reactions(search.events), {}
    for rank, (item, click_id) in enumerate(search.shown_ids, search.page_offset + 1):
        if reaction := reactions.pop(item, None):
            column = CLICKED if rank <= FIRST_PAGE else DEEP_CLICKED
            column = SHORT if reaction is Reaction.SHORT_CLICK else column
            events[item_keys([click_id])[0]] = int(reaction), at, column, expires
    return events


def outweighs(event: Event, other: Event) -> bool:
    """Of one shopper's events on an item, only the one that weighs most after decay counts.

    All decay alike, so it does not matter when, in what order or how often they are compared.
    """
    return _log_weight(event) > _log_weight(other)


def _log_weight(event: Event) -> tuple[float, Event]:
    grade, at, *_ = event
    return log2(_WEIGHTS[grade]) + at / HALF_LIFE_S, event


def amounts(event: Event) -> Iterator[tuple[int, float]]:
    """The columns that an event adds to, and how much."""
    grade, _, column, _ = event
    if column in (CLICKED, DEEP_CLICKED):
        yield column, WORTH[Reaction(grade)]
        yield SHOPPERS, 1.0
    else:
        yield column, 1.0


def _times(search: LoggedRequest, now: float) -> tuple[int, int]:
    return int(min(search.time, now)), int(search.expires // HOUR_S)
