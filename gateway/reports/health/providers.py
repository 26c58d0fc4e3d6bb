"""How each provider has done, and whether it is failing."""

from collections import defaultdict
from collections.abc import Sequence

from gateway.reports.health.report import OutcomeCount, Problem, ProviderOutcomes, ProviderPeriod
from gateway.reports.health.stored import Count, moment, total
from gateway.telemetry.outcomes import SHORT_PERIOD_S

FAILURES = {
    "auth": "it refuses the key",
    "timeout": "it answers too late",
    "rate_limited": "it is over a rate limit",
    "error": "it returns errors or cannot be reached",
    "invalid": "its answers cannot be used",
    "partial": "it scores only some of the items",
    "breaker_open": "it is paused",
}
"""Other outcomes say nothing of a provider's health, as when the cache answered."""

WINDOW_PERIODS = 3
MIN_FAILED_SHARE = 0.05
MIN_FAILED = 3
"""Fewer count only if they are half of the calls."""
RECOVERED_S = 60


def provider_outcomes(counts: Sequence[Count]) -> ProviderOutcomes:
    by_outcome, by_period = defaultdict(list), defaultdict(list)
    for one in counts:
        by_outcome[one.outcome].append(one)
        by_period[one.starts].append(one)
    outcomes = [
        OutcomeCount(
            outcome=name, times=total(own), last_seen=moment(own[-1].last), cause=own[-1].cause
        )
        for name, own in by_outcome.items()
    ]
    answers = _answered(counts)
    return ProviderOutcomes(
        outcomes=sorted(outcomes, key=lambda one: -one.times),
        mean_ms=sum(one.latency_us for one in answers) / total(answers) / 1000 if answers else None,
        periods=[
            ProviderPeriod(
                start=moment(starts), answered=total(_answered(own)), failed=total(_failed(own))
            )
            for starts, own in sorted(by_period.items())
        ],
    )


def provider_problem(name: str, counts: Sequence[Count]) -> Problem | None:
    """Judge by the quarter of an hour up to its latest call, so a quiet night hides nothing."""
    latest = max((one.starts for one in (*_answered(counts), *_failed(counts))), default=0)
    counts = [one for one in counts if one.starts > latest - WINDOW_PERIODS * SHORT_PERIOD_S]
    answered, failed = _answered(counts), _failed(counts)
    failures, calls = total(failed), total(failed) + total(answered)
    if not failed or failures < max(MIN_FAILED_SHARE * calls, min(MIN_FAILED, calls / 2)):
        return None
    # An open breaker is the effect of the other failures, and not their cause.
    causes = [one for one in failed if one.outcome != "breaker_open"] or failed
    cause = max(reversed(causes), key=lambda a: total(b for b in causes if b.outcome == a.outcome))
    recovered = bool(answered) and answered[-1].last > failed[-1].last + RECOVERED_S
    detail = f" ({cause.cause})" if cause.cause else ""
    return Problem(
        kind="provider_failing",
        subject=name,
        severity="warning" if recovered else "error",
        message=f"The provider {name} failed {failures:,} of its last {calls:,} "
        f"call{'s' * (calls != 1)}: {FAILURES[cause.outcome]}{detail}."
        + " It has been answering since."
        * recovered,
        last_seen=moment(failed[-1].last),
    )


def _answered(counts: Sequence[Count]) -> list[Count]:
    return [one for one in counts if one.outcome == "ok"]


def _failed(counts: Sequence[Count]) -> list[Count]:
    return [one for one in counts if one.outcome in FAILURES]
