"""Running one side of an experiment: timed, and the variant within the experiment's budget."""

import time
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from gateway.experiments.comparison import DEPTH
from gateway.experiments.notes import Work
from gateway.experiments.trial import Trial
from gateway.ranking.request import RankRequest
from gateway.ranking.run import Occasion, Run, run_pipeline
from gateway.storage.sql import storable
from gateway.storage.units import period_around
from gateway.tenants.tenant import Tenant
from policies.context import Report
from policies.errors import BadRequest
from policies.experiments import Experiment
from providers.allowances import Budget
from providers.pricing import total_cost


class Timed(NamedTuple):
    run: Run
    work: Work


async def run_timed(
    tenant: Tenant, request: RankRequest, pipeline: str, occasion: Occasion, report: Report
) -> Timed:
    began = time.monotonic()
    run = await run_pipeline(tenant, request, pipeline, occasion, report)
    return Timed(run, _work(report, began))


def top_of(run: Run) -> list[str]:
    """The first ids of its page, as the log would hold them."""
    return [storable(str(item.id)) for item in run.page[:DEPTH]]


def _work(report: Report, began: float) -> Work:
    latency_ms = round((time.monotonic() - began) * 1000, 2)
    return Work(
        latency_ms, report.cost_usd, report.degraded, report.cache_hits, report.cache_misses
    )


def count_shared_calls(work: Work, own: Report, other: Report) -> None:
    """Of two sides that ask a provider the same, one pays and the other finds the scores cached.

    Alone, each would have paid. This adds that to the cost of the side that did not.
    """
    free = {one.provider for _, one in own.attempts if one.outcome == "cached"}
    free -= {one.provider for _, one in own.attempts if one.cost_usd != 0}
    costs = [work.cost_usd, *(one.cost_usd for _, one in other.attempts if one.provider in free)]
    work.cost_usd = total_cost(costs)


class Challenge(NamedTuple):
    """How the variant fared."""

    run: Run | None
    """None if the request has none of the fields that it reads."""
    work: Work
    report: Report
    over_budget: bool


@dataclass(slots=True)
class Contest:
    """An experiment in service, for one version of its tenant."""

    experiment: Experiment
    trial: Trial
    _paused_until: float = field(default=0, init=False)

    @property
    def is_paused(self) -> bool:
        return time.time() < self._paused_until

    async def run_variant(
        self, tenant: Tenant, request: RankRequest, occasion: Occasion
    ) -> Challenge:
        scope, caps = f"experiment:{tenant.name}/{self.trial.name}", self.experiment.budget_usd
        if caps:
            occasion = replace(occasion, budgets=[*occasion.budgets, Budget(scope, caps)])
        report, began = Report(), time.monotonic()
        try:
            run = await run_pipeline(tenant, request, self.trial.variant, occasion, report)
        except BadRequest:
            run, report.degraded = None, True
        refusals = {one.limit_of for _, one in report.attempts if one.outcome == "budget"}
        if scope in refusals:
            # No cap is renewed sooner. Trying again earlier would enrol control users alone.
            self._paused_until = period_around("hour", time.time())[1]
        # A live variant that meets the tenant's or a provider's cap does what it would if shipped.
        ours = caps and refusals & {scope, None}  # None: the ledger could not tell whose.
        over_budget = bool(ours or (refusals and occasion.background))
        return Challenge(run, _work(report, began), report, over_budget)
