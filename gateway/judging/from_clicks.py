"""Grades from clicks. An item's clicks are set against how often its places were looked at."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from sqlalchemy import Connection

from gateway.clicks.position_bias import MAX_PAGE_ITEMS, PositionBias
from gateway.clicks.reactions import worth_by_item
from gateway.judging.topics import Topic, item_key
from gateway.storage.log_reader import LoggedRequest
from gateway.training.ltr.from_clicks import latest_requests
from policies.items.fields import as_labels
from policies.request.search import normalised

MIN_SHOPPERS = 10
"""Who clicked anything for the query."""
MIN_CLICKS = 5
"""That an item had, or would have had if it were as good as the query's best."""
SHARES_OF_BEST = (0.1, 0.3, 0.6)
"""The least for the grades 1, 2 and 3."""


@dataclass
class _Evidence:
    looks: float = 0.0
    shoppers: set[object] = field(default_factory=set)
    """Those who clicked."""

    @property
    def clicks(self) -> int:
        return len(self.shoppers)


class ClickLog:
    """The tenant's latest searches, by query."""

    def __init__(self, tenant: str, connection: Connection) -> None:
        searches = list(latest_requests(connection, tenant))[::-1]
        bias = PositionBias.from_log(searches)
        self._propensities: list[float] = bias.at(range(1, MAX_PAGE_ITEMS + 1)).tolist()
        self._searches: dict[str, list[LoggedRequest]] = defaultdict(list)
        for one in searches:
            self._searches[normalised(one.query)].append(one)

    def clicked_queries(self) -> dict[str, int]:
        """Those that enough shoppers clicked on, with their searches."""
        return {
            query: len(searches)
            for query, searches in self._searches.items()
            if query
            and len({one.shopper or one.seq for one in searches if one.events}) >= MIN_SHOPPERS
        }

    def label(self, topic: Topic) -> None:
        """A query whose searches have left the log keeps the grades that it has."""
        searches = [
            one
            for one in self._searches.get(topic.query, ())
            if topic.in_locale(one.locale)
            and as_labels(one.attributes.get("category")) == topic.category
        ]
        grades = _grades(self._evidence(searches))
        for item in topic.request.candidates:
            if (grade := grades.get(item_key(item))) is not None:
                topic.about(item).grades["clicks"] = grade

    def _evidence(self, searches: Sequence[LoggedRequest]) -> dict[str, _Evidence]:
        """A shopper counts once for an item: where they first saw it, and if they ever clicked."""
        found: dict[str, _Evidence] = defaultdict(_Evidence)
        seen = set()
        for one in searches:
            shopper, worths = one.shopper or one.seq, worth_by_item(one.events)
            page = zip(one.shown_ids, self._propensities[one.page_offset :], strict=False)
            for (named, item), propensity in page:
                if (shopper, item) not in seen:
                    seen.add((shopper, item))
                    found[item].looks += propensity
                if worths.get(named):
                    found[item].shoppers.add(shopper)
        return found


def _grades(evidence: Mapping[str, _Evidence]) -> dict[str, int]:
    proven = [one for one in evidence.values() if one.clicks >= MIN_CLICKS]
    if not proven or len(set().union(*(one.shoppers for one in evidence.values()))) < MIN_SHOPPERS:
        return {}
    # Less one standard error, since the highest of several rates is partly luck.
    best = max((one.clicks - math.sqrt(one.clicks)) / one.looks for one in proven)
    return {
        item: sum(one.clicks >= share * best * one.looks for share in SHARES_OF_BEST)
        for item, one in evidence.items()
        if max(one.clicks, best * one.looks) >= MIN_CLICKS
    }
