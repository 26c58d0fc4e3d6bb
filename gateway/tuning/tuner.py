"""Searches on some of the queries, then times and grades the winner on the others."""

import asyncio
import math
import random
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

from gateway.datasets.judgments import JudgedQuery, is_sorted_by_label, shuffle_candidates
from gateway.environment.errors import UsageError
from gateway.evaluation.comparison import Comparison
from gateway.evaluation.cost import CostCap, forecast
from gateway.evaluation.offline import OfflineTenant
from gateway.evaluation.runner import QueryResult, run_queries
from gateway.reports.models import Latency
from gateway.tenants.config.settings import secret
from gateway.tuning.choice import Limits, choose, is_clearly_better
from gateway.tuning.fields import Fields
from gateway.tuning.plans import CURRENT, BasePipeline, Plan, Scoring
from gateway.tuning.policy_file import PolicyFile
from gateway.tuning.search import Search
from gateway.tuning.trials import MAX_DEGRADED_SHARE, TUNED, Simulator, Trial, with_only
from policies.config.references import unknown
from policies.ranker import RankCall, Tenant
from policies.request.search import normalised
from policies.run.state import RunState
from providers.billing.pricing import total_cost

HELD_OUT_SHARE = 0.4
MIN_QUERIES = 10
MIN_TIMED = 60
MAX_FINALISTS = 5
MAX_PAID_FINALISTS = 2
CURRENT_NAME = "current"


@dataclass(frozen=True)
class Goal:
    pipeline: str
    limits: Limits
    k: int = 10
    tolerance: float = 0.005
    providers: Collection[str] = ()
    """Default: all that the tenant may use."""
    fields: Collection[str] = ()
    max_queries: int = 1000
    complete: bool = False
    """Whether a result with no label is known to be irrelevant."""


@dataclass
class Finalist:
    """A plan that was run for real. Its results begin with the held-out queries'."""

    plan: Plan
    results: list[QueryResult]

    @property
    def p95_ms(self) -> float:
        return Latency.from_samples([result.latency_ms for result in self.results]).p95

    @property
    def cost_per_1k(self) -> float:
        cost = total_cost([result.cost_usd for result in self.results])
        return math.inf if cost is None else round(cost * 1000 / len(self.results), 6)


@dataclass
class Tuner:
    """`run` fills in the fields after `cost_cap`."""

    tenant: OfflineTenant
    goal: Goal
    cost_cap: CostCap
    base: BasePipeline = field(init=False)
    notes: list[str] = field(default_factory=list)
    searched: list[JudgedQuery] = field(default_factory=list)
    held_out: list[JudgedQuery] = field(default_factory=list)
    trials: list[Trial] = field(default_factory=list)
    tried: int = 0
    pairs: Counter[str] = field(default_factory=Counter)
    finalists: dict[Plan, Finalist] = field(default_factory=dict)
    winner: Plan | None = None
    comparison: Comparison | None = None

    def __post_init__(self) -> None:
        self.file = PolicyFile(self.tenant)

    def run(self, queries: Sequence[JudgedQuery]) -> None:
        self.searched, self.held_out = split(
            self._served_by_pipeline(queries), self.goal.max_queries
        )
        self.base = BasePipeline(
            self.file.pipelines[self.goal.pipeline],
            self.tenant.config.settings.providers,
            self.file.scope,
            max(len(one.labels) for one in (*self.searched, *self.held_out)),
        )
        if self.goal.complete:  # Otherwise a gain would have to hold without those results too.
            self.searched = [replace(one, judged=[True] * len(one.labels)) for one in self.searched]
        reference = asyncio.run(self._search())
        self.winner = self._time_finalists(reference)
        if self.winner is None:
            return
        self.comparison = self._compare(self.winner)
        difference = self.comparison.differences.get((TUNED, CURRENT_NAME))
        loss = -difference.mean if difference else 0.0
        is_worse = self.comparison.verdict(TUNED, CURRENT_NAME) == "worse"
        # On few queries even a large loss is not significant, so the tolerance limits it too.
        if (is_worse or loss > self.goal.tolerance) and self.fits(CURRENT):
            self.notes.append(
                f"The search chose {self.winner}, but it lost {loss:.4f} on the held-out queries "
                f"(--tolerance is {self.goal.tolerance:g}), so the current pipeline stays."
            )
            self.winner, self.comparison = CURRENT, self._compare(CURRENT)

    def fits(self, plan: Plan) -> bool:
        """Whether it really kept the limits, and not by leaving work undone."""
        finalist = self._finalist(plan)
        runs = zip(finalist.results, [*self.held_out, *self.searched], strict=False)
        degraded = sum(bool(result.fault and not query.request.private) for result, query in runs)
        is_sound = degraded <= MAX_DEGRADED_SHARE * len(finalist.results)
        return is_sound and self.goal.limits.allow(finalist.p95_ms, finalist.cost_per_1k)

    def _served_by_pipeline(self, queries: Sequence[JudgedQuery]) -> list[JudgedQuery]:
        """Leave out what other routes take. A pipeline that no route leads to gets every query."""
        name, route = self.goal.pipeline, self.tenant.policy.route
        usable = [query for query in queries if query.labels]
        own = [one for one in usable if route(one.request, None, RunState()) == name]
        if own and (others := len(usable) - len(own)):
            self.notes.append(f"Left out {others:,} queries that are routed to other pipelines.")
        kept = own or usable
        if not is_sorted_by_label(kept):
            return kept
        self.notes.append("The candidates were listed by label, so they were shuffled.")
        return list(map(shuffle_candidates, kept))

    async def _search(self) -> Trial:
        fields = Fields(self.searched, self.base.text, self.goal.fields)
        for name in set(self.goal.fields) - set(fields.present):
            raise UsageError(f"--field: {unknown('field', name, fields.present)}")
        if not fields.first_texts(remote=False):
            raise UsageError(
                "The candidates have no text that the queries match; "
                "name a --field, or a file of the items' fields with --candidates"
            )
        names = self._usable_providers()
        pipelines = {name: self.base.parse(Plan(Scoring(name))) for name in names}
        policy = with_only(self.tenant.policy, self.base.parse(CURRENT), self.goal.pipeline)
        all_started = {f"{TUNED}:{name}": one for name, one in pipelines.items()} | policy.pipelines
        policy = policy.model_copy(update={"pipelines": all_started})
        async with replace(self.tenant, policy=policy).running() as tenant:
            simulator = Simulator(
                tenant, self.goal.pipeline, self.base, self.searched, self.goal.k, self.cost_cap
            )
            providers = {name: tenant.services.providers[name] for name in names}
            search = Search(simulator, providers, fields, self.goal.limits)
            await self._approve(tenant, search.remote_plans())
            reference = await search.run()
            self._note_rules_by_pipeline(tenant)
        self.trials, self.tried = simulator.finished(), search.tried
        self.pairs = simulator.chain.pairs
        self._note_faults(simulator)
        return reference

    def _usable_providers(self) -> list[str]:
        providers, asked = self.tenant.config.settings.providers, self.goal.providers
        for name in set(asked) - providers.keys():
            raise UsageError(f"--provider: {unknown('provider', name, providers)}")
        usable = []
        own = [name for name, one in providers.items() if one.allows(self.tenant.name)]
        for name in asked or [name for name in own if providers[name].enabled]:
            if not (obstacle := self._obstacle(name)):
                usable.append(name)
            elif asked:
                raise UsageError(f'--provider: "{name}" cannot be tried: {obstacle}')
            else:
                self.notes.append(f"{name} was not tried: {obstacle}.")
        return usable

    def _obstacle(self, name: str) -> str | None:
        settings = self.tenant.config.settings.providers[name]
        edited = self.file.with_pipeline(TUNED, self.base.write(Plan(Scoring(name))))
        if mistakes := self.file.mistakes_in(edited):
            return mistakes[0].message
        if not settings.enabled:
            return "it is disabled"
        for _, variable in settings.secret_variables():
            if not secret(variable):
                return f"{variable} is not set"
        is_capped = self.cost_cap.max_cost is not None or self.goal.limits.cost_per_1k < math.inf
        return "it has no known price" if is_capped and not settings.known_price() else None

    async def _approve(self, tenant: Tenant, plans: Sequence[Plan]) -> None:
        """Forecast the most that could be spent: as if no plan were dropped early."""

        def calls(plan: Plan, queries: Sequence[JudgedQuery]) -> list[tuple[RankCall, str]]:
            name, pipeline = self.goal.pipeline, self.base.parse(plan)
            running = replace(tenant, policy=with_only(tenant.policy, pipeline, name))
            return [(RankCall(running, query.request), name) for query in queries]

        runs = calls(CURRENT, [*self.searched, *self.held_out])
        runs += [run for plan in plans for run in calls(plan, self.searched)]
        if plans:
            costs = [await forecast(calls(plan, self.held_out)) for plan in plans]
            known = [total_cost(cost.values()) or 0.0 for cost in costs]
            runs += calls(plans[known.index(max(known))], self.held_out) * MAX_PAID_FINALISTS
        await self.cost_cap.approve(runs)

    def _note_rules_by_pipeline(self, tenant: Tenant) -> None:
        labels = [
            rule.label
            for rule in (*tenant.policy.rules, *tenant.merchandising.rule_set.rules)
            if any(one and one.reads_pipeline for one in (rule.when, rule.where))
        ]
        if labels and self.goal.pipeline != TUNED:
            self.notes.append(
                f"These figures hold only once the rules that test `pipeline` treat {TUNED} as "
                f"they do {self.goal.pipeline}. Check {', '.join(labels)}."
            )

    def _note_faults(self, simulator: Simulator) -> None:
        worked = {trial.plan.main.provider for trial in self.trials if trial.plan.main}
        causes = {}
        for trial in (one for one in simulator.trials.values() if not one.is_sound):
            cause = trial.faults.most_common(1)[0][0]
            if trial.plan.is_current:
                causes[f"The pipeline {self.goal.pipeline} was often degraded"] = cause
            elif main := trial.plan.main:
                some = "Some plans with " if main.provider in worked else ""
                causes[f"{some}{main.provider} could not be graded"] = cause
        self.notes += [f"{subject}: {cause}" for subject, cause in causes.items()]

    def _time_finalists(self, reference: Trial) -> Plan | None:
        """Run the best plan for real and, while that breaks a limit, the next best."""
        limits, left, paid = self.goal.limits, self._eligible(), 0
        for _ in range(MAX_FINALISTS):
            if not (fitting := limits.fitting(left)):
                return None
            trial = choose(fitting, reference, self.goal.tolerance)
            is_unchanged = self.base.write(trial.plan) == self.base.write(CURRENT)
            plan = CURRENT if is_unchanged else trial.plan
            if self.fits(plan):
                return plan
            # Others will be as much slower than their estimates as this one was.
            slower = max(self._finalist(plan).p95_ms / max(trial.p95_ms, 1), 1)
            limits = replace(limits, latency_ms=self.goal.limits.latency_ms / slower)
            paid += trial.cost_per_1k > 0
            left = [
                one
                for one in left
                if one is not trial and (paid < MAX_PAID_FINALISTS or not one.cost_per_1k)
            ]
        return None

    def _eligible(self) -> list[Trial]:
        """Not to score at all is a choice only where scoring does harm: it would fit any limit."""
        current = [trial for trial in self.trials if trial.plan.is_current]
        return [
            trial
            for trial in self.trials
            if trial.plan != Plan() or any(is_clearly_better(trial, one) for one in current)
        ]

    def _finalist(self, plan: Plan) -> Finalist:
        if plan not in self.finalists:
            pipeline = self.base.parse(plan)
            providers = self.tenant.config.settings.providers
            is_remote = any(providers[name].remote for name in pipeline.providers_used())
            # A percentile needs more than a few timings, so free plans run on further queries.
            more = 0 if is_remote else max(MIN_TIMED - len(self.held_out), 0)
            queries = [*self.held_out, *self.searched[:more]]
            name = self.goal.pipeline
            tenant = replace(self.tenant, policy=with_only(self.tenant.policy, pipeline, name))

            async def run() -> list[QueryResult]:
                async with tenant.running() as running:
                    return await run_queries(running, name, queries, self.cost_cap)

            self.finalists[plan] = Finalist(plan, asyncio.run(run()))
        return self.finalists[plan]

    def _compare(self, plan: Plan) -> Comparison:
        count = len(self.held_out)
        results = {
            name: [replace(result, pipeline=name) for result in self._finalist(one).results[:count]]
            for name, one in ((CURRENT_NAME, CURRENT), (TUNED, plan))
        }
        return Comparison(self.held_out, results, self.goal.k, complete=self.goal.complete)


def split(queries: Sequence[JudgedQuery], most: int) -> tuple[list[JudgedQuery], list[JudgedQuery]]:
    """Deal the queries into those to search on and those held out. Equal texts stay together."""
    by_text: dict[str, list[JudgedQuery]] = {}
    for query in queries:
        by_text.setdefault(normalised(query.request.query), []).append(query)
    if len(by_text) < MIN_QUERIES:
        raise UsageError(
            f"Tuning needs at least {MIN_QUERIES} different judged queries, and found "
            f"{len(by_text)}; a hundred or more tell pipelines apart"
        )
    texts = random.Random(0).sample(sorted(by_text), min(len(by_text), most))
    held = round(len(texts) * HELD_OUT_SHARE)
    searched = [query for text in texts[held:] for query in by_text[text]]
    return searched, [query for text in texts[:held] for query in by_text[text]]
