"""What stages may know of a tenant's clicks. The gateway keeps it in step with the feedback."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from policies.ranking import ItemId
from policies.search import Search


class Evidence(NamedTuple):
    """About one item under one query and locale. Each shopper counts once, and old counts fade."""

    looks: float = 0.0
    """Impressions, each weighted by how often its rank is looked at, compared with the first."""
    clicks: float = 0.0
    """Carts and purchases count as several, and short clicks as none."""
    short_clicks: float = 0.0


class ClickStatistics(Protocol):
    """One tenant's. Nothing here waits or fails: while there is no feedback, all is zero."""

    @property
    def click_rate(self) -> float:
        """`clicks` for each of the `looks`, over all of the tenant's queries."""

    @property
    def hearing(self) -> bool:
        """Whether feedback has come lately. If not, nothing would be learned by exploring."""

    def evidence(self, search: Search, ids: Sequence[ItemId]) -> list[Evidence]:
        """For each id, in order."""


class NoClicks:
    """The statistics of a tenant that has no use for any."""

    click_rate = 0.0
    hearing = False

    def evidence(self, search: Search, ids: Sequence[ItemId]) -> list[Evidence]:
        return [Evidence()] * len(ids)
