"""Counts each shopper once for a query and an item, by remembering what each has added."""

from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from gateway.clicks.counts import CLICKED, DEEP_CLICKED, MAX_ITEMS, SHOPPERS, SHORT
from gateway.clicks.keys import item_keys
from gateway.clicks.position_bias import MAX_PAGE_ITEMS, rank_band
from gateway.clicks.reactions import WORTH, Reaction, strongest_reactions
from gateway.storage.clock import HOUR_S
from gateway.storage.log_entries import GAP
from gateway.storage.log_reader import LoggedRequest
from policies.run.click_stats import FIRST_PAGE

Event = tuple[int, int, int, int]
"""An impression or a reaction: its grade, time, column, and the hour in which it expires.

Of one shopper's events on an item, the greatest counts: the best rank or the strongest reaction,
and then the latest. So it does not matter in what order, or how often, they are added."""
Events = dict[str, Event]
"""By item."""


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
