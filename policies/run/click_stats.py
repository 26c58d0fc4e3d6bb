"""What stages may know of a tenant's clicks. The gateway keeps it in step with the feedback."""

from collections.abc import Collection, Sequence
from typing import NamedTuple, Protocol

from xxhash import xxh3_64_hexdigest

from policies.items.fields import TEXT_FIELDS, as_text
from policies.items.ranking import Item, ItemId
from policies.request.search import SearchRequest

ClickScope = tuple[str, ...] | None
"""The request attributes that keep evidence apart, as `attributes.NAME`. None is the default."""

FIRST_PAGE = 10
BLANK_QUERY_SCOPE = ("attributes.category", "attributes.page")


def scope_names(scope: ClickScope, query: str) -> list[str]:
    """The names, within `attributes`, that keep this query's evidence apart."""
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


class ClickCounts(NamedTuple):
    """About one item under one query, locale and scope.

    Each shopper counts once, and old counts fade. Captures store it, so new fields go last.
    """

    looks: float = 0.0
    """Impressions, each weighted by how often its rank is looked at, compared with the first."""
    clicks: float = 0.0
    """Carts and purchases count as several, and short clicks as none."""
    short_clicks: float = 0.0
    shoppers: float = 0.0
    """How many gave the `clicks`."""
    deep_looks: float = 0.0
    """The part of `looks` that came below the first page."""
    deep_clicks: float = 0.0
    """The same part of `clicks`."""


class ClickStatistics(Protocol):
    """One tenant's. Nothing here waits or fails: while there is no feedback, all is zero."""

    @property
    def scopes(self) -> Collection[ClickScope]:
        """Those under which evidence is kept. Empty if the tenant keeps none."""

    @property
    def click_rate(self) -> float:
        """`clicks` for each of the `looks`, over all of the tenant's queries."""

    @property
    def has_recent_feedback(self) -> bool:
        """Whether feedback has come lately. If not, nothing would be learned by exploring."""

    def evidence(
        self, search: SearchRequest, ids: Sequence[ItemId], scope: ClickScope = None
    ) -> list[ClickCounts]:
        """For each `click_id`, in order."""


class NoClicks:
    """The statistics of a tenant that has no use for any."""

    scopes = ()
    click_rate = 0.0
    has_recent_feedback = False

    def evidence(
        self, search: SearchRequest, ids: Sequence[ItemId], scope: ClickScope = None
    ) -> list[ClickCounts]:
        return [ClickCounts()] * len(ids)
