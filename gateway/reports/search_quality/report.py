"""The search-quality report. `model_dump(mode="json")` makes it JSON. Days and times are in UTC."""

from datetime import date, datetime
from typing import Literal

from gateway.reports.models import Figures


class Week(Figures):
    monday: date
    searches: int
    clicked: int
    """Searches with a click that was not short, a cart or a purchase."""
    ndcg: float | None
    """The mean over the clicked searches."""
    measured: int
    """Searches on days with no outage in feedback."""
    click_rate: float | None
    """The share of those that were clicked."""
    finished: bool


class QueryDecline(Figures):
    """Scores are mean nDCG, with 0 for a search without a click."""

    query: str
    searches: int
    """In the recent days."""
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


class QualityGroup(Figures):
    value: str | None
    """Null for the requests that had none, and `(other)` for values past the cap."""
    weeks: list[Week]
    worse: list[QueryDecline]
    gaps: list[ContentGap]


class Dimension(Figures):
    """Something that the report can be broken down by."""

    name: str
    values: int
    """How many distinct values were kept."""
    capped: bool
    """Whether some values are lumped together as `(other)`."""


class Days(Figures):
    first: date
    last: date


class Note(Figures):
    """Something to know before trusting the figures."""

    kind: Literal[
        "behind",
        "traffic_stopped",
        "no_feedback",
        "feedback_stopped",
        "feedback_awaited",
        "unmatched_feedback",
        "too_little_data",
        "unfinished_week",
        "unknown_dimension",
        "capped_dimension",
    ]
    message: str


class SearchQuality(Figures):
    tenant: str
    weeks: list[Week]
    by: str | None
    groups: list[QualityGroup]
    """The commonest values of `by` first."""
    worse: list[QueryDecline]
    gaps: list[ContentGap]
    recent: Days | None
    """The days that `worse` compares with those before: the last seven up to the last feedback."""
    compared: int
    """How many queries had enough searches on both sides to be compared."""
    dimensions: list[Dimension]
    last_search: datetime | None
    """The start of its hour."""
    last_feedback: datetime | None
    """The start of the hour of the latest search that got any."""
    unmatched: int
    """Feedback events of the last seven days that belong to no logged search."""
    notes: list[Note]
