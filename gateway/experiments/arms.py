"""Runs one arm of an experiment and measures its cost. The variant keeps to its own budget."""

import time
from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple

from msgspec.structs import replace

from gateway.experiments.exposure import TOP_DEPTH, Arm, Exposure, ExposureDetail, RunCost
from gateway.experiments.version import ExperimentVersion
from gateway.storage.clock import period_around
from gateway.storage.sql import storable
from policies.errors import BadRequest
from policies.experiments import Experiment
from policies.ranker import RankCall, Run, run_pipeline
from policies.run.state import RunState
from providers.billing.limits import Budget, experiment_scope
from providers.billing.pricing import total_cost

DESCRIBE_EVERY_S = 60.0
DESCRIBE_FOR_S = 0.1
"""Requests that end at about the same time may reach the log in any order."""


@dataclass(slots=True)
class ArmRun:
    """One pipeline's run for one request, timed from when this is made."""

    pipeline: str
    state: RunState = field(default_factory=RunState)
    began: float = field(default_factory=time.monotonic)
    cost: RunCost | None = None
    """None until it has ended."""

    async def run(self, call: RankCall) -> tuple[Run, RunCost]:
        return await run_pipeline(call, self.pipeline, self.state), self._end()

    def failed(self, *, abandoned: bool = False) -> RunCost:
        self.state.degraded = True
        return self._end(abandoned=abandoned)

    def _end(self, *, abandoned: bool = False) -> RunCost:
        state, latency_ms = self.state, round((time.monotonic() - self.began) * 1000, 2)
        cache = state.cache_hits, state.cache_misses
        self.cost = RunCost(latency_ms, state.cost_usd, state.degraded, *cache, abandoned)
        return self.cost


def top_ids(run: Run) -> list[str]:
    """The first ids of its page, as the log would hold them."""
    return [storable(str(item.id)) for item in run.page[:TOP_DEPTH]]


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
    over_budget: bool


@dataclass(slots=True)
class ActiveExperiment:
    """An experiment in service, for one version of its tenant."""

    experiment: Experiment
    version: ExperimentVersion
    is_ready: bool = True
    """False until its models in folders have loaded, since their contents decide its version."""
    _paused_until: float = field(default=0, init=False)
    _described_at: float = field(default=-inf, init=False)

    @property
    def is_paused(self) -> bool:
        return time.time() < self._paused_until

    def exposure(self, routed: str, arm: Arm | None) -> Exposure:
        version, several = self.version, len(self.experiment.control) > 1
        detail = ExposureDetail(shadow=version.mode == "shadow", routed=routed if several else "")
        return Exposure(version.name, version.digest, arm, detail)

    def describe(self, exposure: Exposure) -> None:
        """Now and then, have an exposure carry the experiment's settings into the log."""
        if (now := time.monotonic()) - self._described_at > DESCRIBE_EVERY_S:
            self._described_at = now
        if now - self._described_at < DESCRIBE_FOR_S:
            exposure.detail.settings = self.version

    def variant_of(self, routed: str) -> ArmRun:
        return ArmRun(self.experiment.pairs[routed])

    async def run_variant(self, variant: ArmRun, call: RankCall) -> VariantResult:
        scope = experiment_scope(call.tenant.name, self.version.name)
        if caps := self.experiment.budget_usd:
            budgets = [*call.options.budgets, Budget(scope, caps)]
            call = replace(call, options=replace(call.options, budgets=budgets))
        try:
            run, cost = await variant.run(call)
        except BadRequest:
            run, cost = None, variant.failed()
        refusals = {one.limit_of for _, one in variant.state.attempts if one.outcome == "budget"}
        if scope in refusals:
            # Pause until the next hour, the soonest that a cap is renewed. Meanwhile only the
            # control could be served, which would unbalance the arms.
            self._paused_until = period_around("hour", time.time())[1]
        # Only the experiment's own cap leaves a live request out. Under the tenant's or a
        # provider's cap the variant degrades as it would if it were shipped, so that counts.
        ours = caps and refusals & {scope, None}  # None: the ledger could not tell whose.
        over_budget = bool(ours or (refusals and call.options.background))
        return VariantResult(run, cost, over_budget)
