"""Runs one arm of an experiment and measures its cost. The variant keeps to its own budget."""

import time
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from gateway.experiments.exposure import TOP_DEPTH, RunCost
from gateway.experiments.version import ExperimentVersion
from gateway.storage.clock import period_around
from gateway.storage.sql import storable
from policies.errors import BadRequest
from policies.experiments import Experiment
from policies.ranker import RankCall, Run, run_pipeline
from policies.run.state import RunState
from providers.billing.limits import Budget, experiment_scope
from providers.billing.pricing import total_cost


async def run_timed(call: RankCall, pipeline: str, state: RunState) -> tuple[Run, RunCost]:
    began = time.monotonic()
    run = await run_pipeline(call, pipeline, state)
    return run, _cost(state, began)


def top_ids(run: Run) -> list[str]:
    """The first ids of its page, as the log would hold them."""
    return [storable(str(item.id)) for item in run.page[:TOP_DEPTH]]


def _cost(state: RunState, began: float) -> RunCost:
    latency_ms = round((time.monotonic() - began) * 1000, 2)
    return RunCost(latency_ms, state.cost_usd, state.degraded, state.cache_hits, state.cache_misses)


def count_shared_calls(cost: RunCost, own: RunState, other: RunState) -> None:
    """Add to an arm's cost the calls that the other arm paid for on behalf of both.

    When both ask a provider the same, one pays and the other finds the scores cached. Shipped
    alone, either would pay.
    """
    free = {one.provider for _, one in own.attempts if one.outcome == "cached"}
    free -= {one.provider for _, one in own.attempts if one.cost_usd != 0}
    costs = [cost.cost_usd, *(one.cost_usd for _, one in other.attempts if one.provider in free)]
    cost.cost_usd = total_cost(costs)


class VariantResult(NamedTuple):
    """How the variant fared."""

    run: Run | None
    """None if the request has none of the fields that it reads."""
    cost: RunCost
    state: RunState
    over_budget: bool


@dataclass(slots=True)
class ActiveExperiment:
    """An experiment in service, for one version of its tenant."""

    experiment: Experiment
    version: ExperimentVersion
    _paused_until: float = field(default=0, init=False)

    @property
    def is_paused(self) -> bool:
        return time.time() < self._paused_until

    async def run_variant(self, call: RankCall) -> VariantResult:
        scope = experiment_scope(call.tenant.name, self.version.name)
        if caps := self.experiment.budget_usd:
            budgets = [*call.options.budgets, Budget(scope, caps)]
            call = replace(call, options=replace(call.options, budgets=budgets))
        state, began = RunState(), time.monotonic()
        try:
            run = await run_pipeline(call, self.version.variant, state)
        except BadRequest:
            run, state.degraded = None, True
        refusals = {one.limit_of for _, one in state.attempts if one.outcome == "budget"}
        if scope in refusals:
            # Pause until the next hour, the soonest that a cap is renewed. Meanwhile only the
            # control could be served, which would unbalance the arms.
            self._paused_until = period_around("hour", time.time())[1]
        # Only the experiment's own cap leaves a live request out. Under the tenant's or a
        # provider's cap the variant degrades as it would if it were shipped, so that counts.
        ours = caps and refusals & {scope, None}  # None: the ledger could not tell whose.
        over_budget = bool(ours or (refusals and call.options.background))
        return VariantResult(run, _cost(state, began), state, over_budget)
