"""The answer to `GET /v1/experiments/NAME`, which the `report` command and the console show too."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from gateway.experiments.exposure import Reason
from gateway.reports.models import Figures, Latency
from policies.experiments import Metric, Mode

Verdict = Literal["control", "variant", "undecided"]


class PipelineFigures(Figures):
    """One pipeline's latency, cost and failures. Figures are null until it has run."""

    pipeline: str
    samples: int = 0
    """Requests that it ranked."""
    users: int | None = None
    """In a split, how many it was given."""
    latency_ms: Latency | None = None
    failure_rate: float | None = None
    """The share of requests in which it was degraded or failed."""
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


class ExperimentReport(Figures):
    name: str
    mode: Mode
    samples: int
    """The requests that these figures rest on."""
    verdict: Verdict
    """On `metric`. A shadow's is always undecided, as nobody saw its variant."""
    summary: str
    """Relevance, latency and cost, in words."""
    tenant: str
    version: str
    """Changes when either pipeline or a model of theirs does, which starts the figures afresh."""
    status: Literal["scheduled", "running", "ended"]
    first_at: datetime | None
    last_at: datetime | None
    control: PipelineFigures
    variant: PipelineFigures
    users: int | None = None
    """Null in a shadow."""
    metric: Metric | None = None
    """Null in a shadow."""
    metrics: dict[Metric, Effect] = Field(default={})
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
