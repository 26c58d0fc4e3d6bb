"""The search-quality report. `model_dump(mode="json")` makes it JSON."""

from datetime import date

from gateway.reports.models import Figures


class Week(Figures):
    monday: date
    searches: int
    clicked: int
    """Searches with a click that was not short, a cart or a purchase."""
    ndcg: float | None
    """The mean over the clicked searches."""


class QualityGroup(Figures):
    value: str | None
    """Null for the requests that had none."""
    weeks: list[Week]


class QueryDecline(Figures):
    """Scores are mean nDCG, with 0 for a search without a click."""

    query: str
    searches: int
    """In the last seven days."""
    before: float
    after: float
    p_value: float


class ContentGap(Figures):
    query: str
    searches: int
    empty: int
    """Searches that had no results."""
    clicked: int
    usual_clicked: float
    """How many of as many searches are clicked, over all of the tenant's queries."""


class SearchQuality(Figures):
    tenant: str
    weeks: list[Week]
    by: str | None
    groups: list[QualityGroup]
    """The commonest values of `by` first."""
    worse: list[QueryDecline]
    gaps: list[ContentGap]
