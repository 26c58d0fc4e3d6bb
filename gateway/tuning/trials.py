"""Runs plans on the search's queries, through the stages that would serve them."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean

from pydantic import ValidationError

from gateway.datasets.judgments import JudgedQuery
from gateway.environment.terminal import with_progress
from gateway.evaluation.cost import CostCap
from gateway.evaluation.coverage import labelled_ndcg
from gateway.evaluation.runner import run_query
from gateway.reports.measures import ndcg
from gateway.reports.models import Latency
from gateway.tuning.plans import BasePipeline, Plan
from gateway.tuning.recording import RecordingChain, Usage
from policies.pipeline import Pipeline
from policies.policy import DEFAULT, Policy
from policies.ranker import Tenant
from providers.billing.pricing import total_cost

TUNED = "tuned"
SEARCH_DEADLINE_MS = 600_000
MAX_DEGRADED_SHARE = 0.1


@dataclass(eq=False)
class Trial:
    """A plan's figures on the first queries of the search, one for each."""

    plan: Plan
    ndcg: list[float] = field(default_factory=list)
    labelled_ndcg: list[float] = field(default_factory=list)
    """Without the results that have no label."""
    latency_ms: list[float] = field(default_factory=list)
    cost_usd: list[float | None] = field(default_factory=list)
    faults: Counter[str] = field(default_factory=Counter)

    @property
    def mean(self) -> float:
        return fmean(self.ndcg)

    @property
    def p95_ms(self) -> float:
        return Latency.from_samples(self.latency_ms).p95

    @property
    def cost_per_1k(self) -> float:
        """Infinite if a price is unknown."""
        cost = total_cost(self.cost_usd)
        return math.inf if cost is None else round(cost * 1000 / len(self.cost_usd), 6)

    @property
    def is_sound(self) -> bool:
        return self.faults.total() <= MAX_DEGRADED_SHARE * len(self.ndcg)


def with_only(policy: Policy, pipeline: Pipeline, name: str) -> Policy:
    """The policy with one pipeline, so that only its providers start.

    Every plan runs under the name of the pipeline that is being tuned, as rules can test the name.
    """
    pipelines = {DEFAULT: Pipeline(), name: pipeline}
    return policy.model_copy(update={"pipelines": pipelines, "routes": (), "experiments": ()})


class Simulator:
    def __init__(
        self,
        tenant: Tenant,
        name: str,
        base: BasePipeline,
        queries: Sequence[JudgedQuery],
        k: int,
        cost_cap: CostCap,
    ) -> None:
        self.chain = RecordingChain(tenant.services.scorer)
        self._tenant = replace(tenant, services=replace(tenant.services, scorer=self.chain))
        self._name = name
        self.base, self.queries, self._k, self._cost_cap = base, queries, k, cost_cap
        self.trials: dict[Plan, Trial] = {}

    def finished(self) -> list[Trial]:
        """The trials that ran on every query, and as planned."""
        count = len(self.queries)
        return [one for one in self.trials.values() if len(one.ndcg) == count and one.is_sound]

    async def run(self, plans: Iterable[Plan], step: str, count: int | None = None) -> list[Trial]:
        """Bring each plan's trial to `count` queries. Returns those that are sound."""
        trials = []
        for plan in with_progress(list(dict.fromkeys(plans)), step):
            try:
                pipeline = self.base.parse(plan)
            except ValidationError:
                continue
            trial = self.trials.setdefault(plan, Trial(plan))
            await self._extend(trial, pipeline, count)
            trials.append(trial)
        return [trial for trial in trials if trial.is_sound]

    async def _extend(self, trial: Trial, pipeline: Pipeline, count: int | None) -> None:
        unhurried = pipeline.model_copy(update={"deadline_ms": SEARCH_DEADLINE_MS})
        tenant = replace(self._tenant, policy=with_only(self._tenant.policy, unhurried, self._name))
        for query in self.queries[len(trial.ndcg) : count]:
            usage = self.chain.usage = Usage()
            result = await run_query(tenant, self._name, query, CostCap(None))
            self._cost_cap.charge(total_cost(usage.paid))
            labels = query.labels_for(result.ranking)
            trial.ndcg.append(ndcg(labels, query.ideal_labels, self._k))
            trial.labelled_ndcg.append(labelled_ndcg(query, result.ranking, self._k))
            outside_ms = max(result.latency_ms - usage.elapsed_s * 1000, 0)
            trial.latency_ms.append(outside_ms + usage.seconds * 1000)
            trial.cost_usd.append(usage.cost_usd)
            # No plan can send a private request to a vendor, so that fault is not the plan's.
            if result.fault and not query.request.private:
                trial.faults[result.fault] += 1
