"""The models of health. Times are in UTC."""

from datetime import datetime
from typing import Literal

from gateway.reports.models import Figures

ProblemKind = Literal[
    "provider_failing",
    "budget_spent",
    "searches_degraded",
    "searches_failing",
    "load_shed",
    "rate_limited",
    "edit_refused",
    "feedback_stopped",
    "feedback_unmatched",
    "pins_missing",
    "log_dropped",
    "aggregation_behind",
]


class Problem(Figures):
    kind: ProblemKind
    subject: str | None = None
    """A provider's name, a budget's scope, `searches` or `feedback` for refused calls, and the
    tenant or `gateway.yaml` for a refused edit."""
    severity: Literal["error", "warning"]
    """An error affects what shoppers see now."""
    message: str
    last_seen: datetime | None = None


class OutcomeCount(Figures):
    outcome: str
    times: int
    last_seen: datetime
    cause: str | None
    """The latest one's, in words."""


class ProviderPeriod(Figures):
    start: datetime
    answered: int
    failed: int


class ProviderOutcomes(Figures):
    """How one provider did for one tenant's live requests."""

    outcomes: list[OutcomeCount]
    """The commonest first."""
    mean_ms: float | None
    """Of the calls that it answered."""
    periods: list[ProviderPeriod]


class PolicyVersion(Figures):
    version: str
    live_from: datetime
    live_until: datetime | None
