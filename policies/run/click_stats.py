"""The interface through which stages read a tenant's click statistics. The gateway fills it."""

from collections.abc import Awaitable, Callable, Collection, Iterable, Sequence
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_hexdigest

from policies.items.fields import TEXT_FIELDS, as_text
from policies.items.ranking import Item, ItemId
from policies.request.search import SearchRequest
from policies.run.state import RunState

Floats = NDArray[np.float64]
ClickScope = tuple[str, ...] | None
"""The request attributes by which clicks are counted separately. None is the default scope."""

FIRST_PAGE = 10
BLANK_QUERY_SCOPE = ("attributes.category", "attributes.page")


def scope_names(scope: ClickScope, query: str) -> list[str]:
    """The keys of `attributes` by which this query's clicks are counted separately."""
    if scope is None:
        scope = () if query.strip() else BLANK_QUERY_SCOPE
    return [path.removeprefix("attributes.") for path in scope]


def click_id(item: Item) -> ItemId:
    """What an item's clicks are kept under: its id, or else a digest of its text.

    Numbers are left out where there is text, so that a new price does not make a new item.
    """
    if item.has_id:
        return item.id
    fields = item.fields
    texts = [text for name in TEXT_FIELDS if name in fields and (text := as_text(fields[name]))]
    texts = texts or sorted(value for value in fields.values() if isinstance(value, str) and value)
    return xxh3_64_hexdigest(("\n".join(texts) or as_text(fields)).encode(errors="replace"))


def click_ids(items: Iterable[Item]) -> list[str]:
    """Each item's `click_id`, as text."""
    return [f"{item.id if item.has_id else click_id(item)}" for item in items]


class ClickCounts(NamedTuple):
    """The feedback on one item under one query, locale and scope.

    Each shopper counts once, and old counts decay. Captures store it, so new fields go last.
    """

    looks: float = 0.0
    """Impressions, each weighted by its rank's examination propensity, where the first has 1."""
    clicks: float = 0.0
    """Carts and purchases count as several, and short clicks as none."""
    short_clicks: float = 0.0
    shoppers: float = 0.0
    """How many gave the `clicks`."""
    deep_looks: float = 0.0
    """The part of `looks` that came below the first page."""
    deep_clicks: float = 0.0
    """The same part of `clicks`."""


class Evidence(NamedTuple):
    """The feedback on one query, locale and scope."""

    counts_of: Callable[[Sequence[str]], Floats] | None = None
    """Gives a row of `ClickCounts`' fields for each `click_id`. None if nothing was counted."""
    click_rate: float = 0.0
    """`clicks` divided by `looks`, over all of the tenant's queries."""
    has_recent_feedback: bool = False
    """Whether feedback has come lately. If not, nothing would be learned by exploring."""

    def by_item(self, ids: Sequence[str]) -> list[ClickCounts]:
        if self.counts_of is None:
            return [ClickCounts()] * len(ids)
        return list(map(ClickCounts._make, self.counts_of(ids).tolist()))


EvidenceLookup = Callable[[float], Awaitable[Evidence | None]]
"""Takes a deadline, and gives None if the evidence cannot be read by then."""


class ClickStatistics(Protocol):
    """One tenant's click counts."""

    @property
    def scopes(self) -> Collection[ClickScope]:
        """The scopes under which clicks are counted. Empty if the tenant counts none."""

    def look_up(self, search: SearchRequest, scope: ClickScope) -> EvidenceLookup:
        """Start reading a search's evidence, so that it can arrive while other stages run."""


class NoClicks:
    """Stands in for the statistics of a tenant whose policy reads none."""

    scopes = ()

    def look_up(self, search: SearchRequest, scope: ClickScope) -> EvidenceLookup:
        return self._nothing

    async def _nothing(self, deadline: float) -> Evidence:
        return Evidence()


def warn_of_no_clicks(state: RunState) -> None:
    state.degraded = True
    state.warn("clicks_unavailable", "click counts could not be read from the database in time")
