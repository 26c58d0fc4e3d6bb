"""The answer to `GET /v1/experiments/NAME`, which the `report` command and the console show too."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from gateway.experiments.exposure import Reason
from gateway.reports.models import Figures, Latency
from policies.experiments import Metric, Mode

Verdict = Literal["control", "variant", "undecided"]
Status = Literal["scheduled", "running", "ended"]
EndedBy = Literal["until", "edit", "removal"]


class PipelineFigures(Figures):
    """One pipeline's latency, cost and failures. Figures are null until it has run."""

    pipeline: str
    samples: int = 0
    """Requests that it ranked."""
    users: int | None = None
    """In a split, how many it was given."""
    latency_ms: Latency | None = None
    failure_rate: float | None = None
    """The share of requests in which it was degraded, failed or abandoned."""
    abandoned: int = 0
    """Requests whose caller gave up while it was at work."""
    cost_per_1k_usd: float | None = None
    """Also null if a call had no known price."""
    cache_hit_rate: float | None = None
    """The share of documents whose score came from the cache."""
    uncached_latency_ms: Latency | None = None
    """Over the requests that had no cache hit, as is the next."""
    uncached_cost_per_1k_usd: float | None = None


class Effect(Figures):
    """One metric, as a mean over users.

    In a split it is the share of searches with such an event, or for `revenue` the purchase value
    per search. Interleaved, it is the share of searches that the side won, with ties halved.
    """

    control: float | None
    variant: float | None
    difference: float | None
    """The variant's less the control's."""
    low: float | None
    """With `high`, a 95% interval for the difference, valid at every look. Null until bounded."""
    high: float | None
    verdict: Verdict


class HistoryPoint(Effect):
    """The verdict's metric over the searches up to a time, with all feedback on them so far."""

    time: datetime
    samples: int
    users: int


class QueryDifference(Figures):
    """A query on which two pipelines disagree, with the ids of its most different pair of pages."""

    query: str
    samples: int
    overlap: float
    control: list[str]
    variant: list[str]


class Agreement(Figures):
    """How alike two pipelines' pages are."""

    overlap: float
    """The share of items in common, averaged over depths 1 to 10. 1 is the same order."""
    identical_rate: float
    """The share of pages whose first ten are the same, in the same order."""
    same_first_rate: float
    histogram: list[int]
    """Pages by their overlap, in ten equal steps from 0 to 1."""
    differences: list[QueryDifference]
    """The queries that differ most, least overlap first."""


class ReportWarning(Figures):
    code: str
    message: str


class Group(Figures):
    """The requests with one value of a dimension. A user may be in several groups."""

    value: str
    samples: int
    users: int | None = None
    verdict: Verdict = "undecided"
    metrics: dict[Metric, Effect] = Field(default={})
    """Their intervals are widened, so that all of the experiment's groups share one 5%."""
    capped_users: int = 0
    """Those whose revenue was capped."""
    overlap: float | None = None
    """Only in a shadow, as is the next."""
    identical_rate: float | None = None


class RevenueCap(Figures):
    """The most that one user's revenue per search counts as, in either arm."""

    value: float
    users: int
    """How many reached it."""
    control: float | None
    """With `variant`, the revenue per search with no cap."""
    variant: float | None


class Outlook(Figures):
    """What a verdict would take, if the difference and the traffic stay as they are."""

    samples_left: int | None
    """Null if the difference is too small ever to show."""
    days_left: float | None
    samples_per_day: float | None
    detectable_in_a_week: float | None
    """The least difference that would give a verdict after one more week."""


class NextStep(Figures):
    code: Literal["wait", "send_traffic", "fix", "go_live", "ship", "keep", "stop", "none"]
    message: str


class PeriodSummary(Figures):
    """One version of an experiment, in brief."""

    version: str
    """Changes with what is compared, which starts the figures afresh."""
    mode: Mode
    status: Status
    ended_by: EndedBy | None = None
    """The time in its `until`, an edit that began another period, or its removal."""
    samples: int = 0
    """The requests that its figures rest on."""
    users: int | None = None
    """Null in a shadow, as is `metric`."""
    metric: Metric | None = None
    verdict: Verdict = "undecided"
    """On `metric`. A shadow's is always undecided, as nobody saw its variant."""
    first_at: datetime | None = None
    last_at: datetime | None = None


class ExperimentSummary(PeriodSummary):
    """An experiment's latest period."""

    name: str
    periods: int
    """How many it has had."""


class ExperimentList(Figures):
    tenant: str
    experiments: list[ExperimentSummary]


class ExperimentReport(PeriodSummary):
    name: str
    tenant: str
    summary: str
    """Relevance, the time left, latency and cost, in words."""
    confidence: float | None = None
    """That the sides differ on `metric`: 1 less a sequential p-value. A verdict needs 0.95."""
    outlook: Outlook | None = None
    """While it is running and undecided, once the interval is bounded."""
    next_step: NextStep | None = None
    control: PipelineFigures
    variant: PipelineFigures
    metrics: dict[Metric, Effect] = Field(default={})
    units: dict[Metric, str] = Field(default={})
    """What each metric's figures are, in words."""
    revenue_cap: RevenueCap | None = None
    """Null unless a user's revenue was capped."""
    history: list[HistoryPoint] = Field(default=[])
    """Up to 60 points, oldest first."""
    agreement: Agreement | None = None
    """Only in a shadow."""
    pending: int = 0
    """Shadow runs that are yet to finish."""
    dropped: int = 0
    """Shadow runs that never will: the sum of a shadow's `left_out`."""
    dropped_cost_usd: float = 0
    """What variant runs that were not counted are known to have cost."""
    left_out: dict[Reason, int] = Field(default={})
    """Requests that were not counted, by reason."""
    warnings: list[ReportWarning] = Field(default=[])
    notes: list[str] = Field(default=[])
    """What helps to read the figures, and is no fault."""
    dimensions: list[str] = Field(default=[])
    """What it can be broken down by."""
    by: str | None = None
    groups: list[Group] = Field(default=[])
    """One for each value of `by`, largest first."""
    periods: list[PeriodSummary] = Field(default=[])
    """The experiment's latest 100 periods, latest first."""
