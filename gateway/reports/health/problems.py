"""Answers "is search healthy?" with a list of problems in plain words."""

import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial

from sqlalchemy import Connection

from gateway.quotas.ledger import BudgetSpend, SqlLedger
from gateway.reports.health.providers import MIN_FAILED, MIN_FAILED_SHARE, provider_problem
from gateway.reports.health.report import Problem
from gateway.reports.health.stored import Count, Counts, moment, read_counts, total
from gateway.reports.lag import aggregation_lag
from gateway.reports.search_quality.hours import read_hours, served_hours
from gateway.reports.search_quality.silence import feedback_silence
from gateway.reports.unmatched import count_unmatched, describe_unmatched
from gateway.reports.usage import UsageReport, usage_report
from gateway.storage.clock import DAY_S, HOUR_S, period_around
from gateway.telemetry.outcomes import EVERY_TENANT, SHORT_PERIOD_S
from policies.policy import Policy
from providers.billing.limits import Budget, experiment_scope, parse_scope, tenant_scope
from providers.settings import ProviderSettings

RECENT_S = HOUR_S
FAULT_LASTS_S = 60
"""A fault that no worker has counted for this long has ended with its worker."""
SPENT_SHARE = 0.99
FEEDBACK_DAYS = 90
MIN_UNMATCHED_SHARE = 0.05


async def search_health(
    ledger: SqlLedger, tenant: str, policy: Policy, providers: Mapping[str, ProviderSettings]
) -> list[Problem]:
    """A tenant's problems, with the errors first. Search is healthy if there are none."""
    spends = await ledger.spend(budgets_of(tenant, policy, providers))
    usage = await usage_report(ledger, tenant=tenant, start=moment(time.time() - RECENT_S))
    return await ledger.database.report(
        partial(_problems, tenant=tenant, used=policy.providers_used(), spends=spends, usage=usage)
    )


def budgets_of(
    tenant: str, policy: Policy, providers: Mapping[str, ProviderSettings]
) -> list[Budget]:
    """Every budget that applies to a tenant."""
    budgets = [Budget(tenant_scope(tenant), policy.budget_usd)] if policy.budget_usd else []
    for name in sorted(providers.keys() & policy.providers_used()):
        budgets += providers[name].budgets(name)
    for one in policy.experiments:
        if one.budget_usd:
            budgets.append(Budget(experiment_scope(tenant, one.name), one.budget_usd))
    return budgets


def _problems(
    connection: Connection,
    tenant: str,
    used: Collection[str],
    spends: Sequence[BudgetSpend],
    usage: UsageReport,
) -> list[Problem]:
    now = time.time()
    counts = read_counts(connection, tenant, now - DAY_S, SHORT_PERIOD_S)
    causes = [*_of_providers(counts, used, now), *_of_budgets(counts["budget"], spends, now)]
    problems = [
        *causes,
        *_of_errors(counts["error"]["searches"], usage, now),
        *_of_degraded(usage, causes),
        *_of_refusals(counts, now),
        *_of_edits(counts["edit"][""], tenant, now),
        *_of_pins_and_log(counts, now),
        *_of_feedback(connection, tenant, now),
    ]
    return sorted(problems, key=lambda one: one.severity != "error")


def _recent(counts: Sequence[Count], now: float) -> list[Count]:
    return [one for one in counts if one.last > now - RECENT_S]


def _lasting(counts: Sequence[Count], now: float) -> Count | None:
    """The latest count of a fault, if it has not ended."""
    lasts = counts and counts[-1].outcome == "failed" and counts[-1].last > now - FAULT_LASTS_S
    return counts[-1] if lasts else None


def _of_providers(counts: Counts, used: Collection[str], now: float) -> Iterator[Problem]:
    for name in sorted(used):
        if fault := _lasting(counts["start"][name], now):
            yield Problem(
                kind="provider_failing",
                subject=name,
                severity="error",
                message=f"The provider {name} could not start ({fault.cause}).",
                last_seen=moment(fault.last),
            )
        elif problem := provider_problem(name, counts["provider"][name]):
            yield problem


def _of_budgets(
    refusals: Mapping[str, list[Count]], spends: Sequence[BudgetSpend], now: float
) -> Iterator[Problem]:
    for spend in spends:
        # A budget refuses calls before it is quite spent. A refusal names the cap that it met.
        began, cap = (
            period_around(spend.period, now)[0],
            f"this {spend.period} (${spend.cap_usd:g})",
        )
        own = refusals.get(spend.scope, [])
        refused = [one for one in own if one.last >= began and cap in (one.cause or "")]
        # A cap of 0 is how a policy forbids spending, so only a refusal makes it a problem.
        if _recent(refused, now) or spend.spent_usd >= SPENT_SHARE * spend.cap_usd > 0:
            kind, name = parse_scope(spend.scope)
            owner = "The tenant" if kind == "tenant" else f"The {kind} {name.rpartition('/')[2]}"
            effect = "nobody is enrolled" if kind == "experiment" else "paid calls are refused"
            yield Problem(
                kind="budget_spent",
                subject=spend.scope,
                severity="warning" if kind == "experiment" else "error",
                message=f"{owner} has used up its budget for {cap}, so {effect} "
                f"until {spend.resets_at:%Y-%m-%d %H:%M} UTC.",
                last_seen=moment(refused[-1].last) if refused else None,
            )
    if unchecked := _recent(refusals.get("", []), now):
        yield Problem(
            kind="budget_spent",
            severity="warning",
            message=f"Paid calls were refused in the last hour, {_times(unchecked)}: "
            f"{unchecked[-1].cause}.",
            last_seen=moment(unchecked[-1].last),
        )


def _of_errors(counts: Sequence[Count], usage: UsageReport, now: float) -> Iterator[Problem]:
    """A search that gets an error is in no other figure."""
    errors = [one for one in counts if one.starts >= usage.start.timestamp()]
    failed, sent = total(errors), total(errors) + usage.requests
    if failed >= max(MIN_FAILED_SHARE * sent, MIN_FAILED):
        yield Problem(
            kind="searches_failing",
            severity="error" if errors[-1].last > now - SHORT_PERIOD_S else "warning",
            message=f"{failed:,} of the {sent:,} searches since {usage.start:%H:%M} UTC got an "
            f"error and no results. The latest: {errors[-1].cause}.",
            last_seen=moment(errors[-1].last),
        )


def _of_degraded(usage: UsageReport, causes: Sequence[Problem]) -> Iterator[Problem]:
    """Searches can be degraded with no provider at fault, as when one is disabled."""
    if any(one.last_seen and one.last_seen >= usage.start for one in causes):
        return
    if usage.degraded >= max(MIN_FAILED_SHARE * usage.requests, MIN_FAILED):
        yield Problem(
            kind="searches_degraded",
            severity="warning",
            message=f"{usage.degraded:,} of the {usage.requests:,} searches since "
            f"{usage.start:%H:%M} UTC were degraded: not ranked as the policy intends.",
        )


def _of_refusals(counts: Counts, now: float) -> Iterator[Problem]:
    for subject in ("searches", "feedback"):
        for kind, stored, reason in (
            ("load_shed", "shed", "The gateway was overloaded"),
            ("rate_limited", "rate_limit", "The tenant's rate limit was reached"),
        ):
            if refused := _recent(counts[stored][subject], now):
                goes_on = subject == "searches" and refused[-1].last > now - SHORT_PERIOD_S
                yield Problem(
                    kind=kind,
                    subject=subject,
                    severity="error" if goes_on else "warning",
                    message=f"{reason}, and {subject} {'were' if subject == 'searches' else 'was'} "
                    f"refused {_times(refused)} in the last hour.",
                    last_seen=moment(refused[-1].last),
                )


def _of_edits(counts: Sequence[Count], tenant: str, now: float) -> Iterator[Problem]:
    for owner, file in ((tenant, "the policy"), (EVERY_TENANT, "gateway.yaml")):
        if fault := _lasting([one for one in counts if one.tenant == owner], now):
            yield Problem(
                kind="edit_refused",
                subject=owner or file,
                severity="warning",
                message=f"An edit of {file} was refused, so its last good version runs. "
                + (fault.cause or "`check` lists the mistakes."),
                last_seen=moment(fault.last),
            )


def _of_pins_and_log(counts: Counts, now: float) -> Iterator[Problem]:
    if missed := _recent(counts["pin"][""], now):
        yield Problem(
            kind="pins_missing",
            severity="warning",
            message=f"A pinned product was not among the candidates {_times(missed)} in the last "
            f"hour. The latest: {missed[-1].cause}.",
            last_seen=moment(missed[-1].last),
        )
    if lost := counts["log"][""]:
        yield Problem(
            kind="log_dropped",
            severity="warning",
            message="Some searches of the last day could not be logged, so reports may miss them. "
            "Check the database.",
            last_seen=moment(lost[-1].last),
        )


def _of_feedback(connection: Connection, tenant: str, now: float) -> Iterator[Problem]:
    if lag := aggregation_lag(connection):
        yield Problem(kind="aggregation_behind", severity="warning", message=lag)
        return  # Feedback that is yet to be counted would look as if it were missing.
    hours = read_hours(connection, tenant, int(now // DAY_S) - FEEDBACK_DAYS)
    silence = feedback_silence(connection, tenant, hours, now)
    if silence and silence.kind == "feedback_stopped":
        yield Problem(kind="feedback_stopped", severity="warning", message=silence.message)
    week = [one for one in hours if one.hour * HOUR_S > now - 7 * DAY_S]
    answered = sum(one.answered for one in served_hours(week))
    if (unmatched := count_unmatched(connection, tenant, now)) > MIN_UNMATCHED_SHARE * answered:
        message = describe_unmatched(unmatched)
        yield Problem(kind="feedback_unmatched", severity="warning", message=message)


def _times(counts: Sequence[Count]) -> str:
    return "once" if total(counts) == 1 else f"{total(counts):,} times"
