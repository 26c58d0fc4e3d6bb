"""The search: providers and texts first, by successive halving, then what needs no new score."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product

from gateway.tuning.choice import (
    Limits,
    cautious_gain,
    frontier,
    is_cheaper,
    is_clearly_better,
    reference_among,
)
from gateway.tuning.fields import Fields
from gateway.tuning.plans import CURRENT, SHORTLIST, Plan, Scoring
from gateway.tuning.trials import Simulator, Trial
from policies.stages.blend import FIRST_STAGE
from providers.resilience.managed import ManagedProvider

MIN_ROUND = 12
DEPTHS = (10, 15, 20, 25, 30, 40, 50, 70, 100, 150, 200, 300, 500)
LISTWISE_DEPTHS = (20, 10)
"""For a remote provider that is paid anew for each list."""
MAX_REMOTE_TEXTS = 4
MAX_SHORTLISTS = 4
MAX_BLENDED = 4
BLEND_WEIGHTS = (0.15, 0.3)


class Search:
    def __init__(
        self,
        simulator: Simulator,
        providers: Mapping[str, ManagedProvider],
        fields: Fields,
        limits: Limits,
    ) -> None:
        self._simulator, self._providers = simulator, providers
        self._fields, self._limits = fields, limits
        self._blends_dropped = 0
        self._most = max(len(query.labels) for query in simulator.queries)

    @property
    def tried(self) -> int:
        return len(self._simulator.trials) + self._blends_dropped

    def remote_plans(self) -> list[Plan]:
        """The plans that cost as much as the search can spend on remote providers."""
        plans = [one for one in self._first_plans() if self._provider(one).remote]
        listwise = {self._provider(one): one for one in plans[::-1] if self._is_paid_by_list(one)}
        cascades = (_at_depth(*pair) for pair in product(listwise.values(), LISTWISE_DEPTHS))
        return [*plans, *cascades]

    async def run(self) -> Trial:
        """Fill the simulator's trials. Returns the one that others are to be measured against."""
        simulator, fields = self._simulator, self._fields
        await simulator.run([CURRENT, Plan()], "The current pipeline")
        current = simulator.trials[CURRENT]
        plain = await self._race(self._first_plans(), "Providers")

        local = self._best_of_each([one for one in plain if not self._provider(one.plan).remote])
        # Fields are tried on the best model, and on `lexical`, which takes no time.
        models = [one for one in local if self._is_model(one.plan)]
        for trial in [*models[:1], *(one for one in local if one not in models)]:
            name = self._provider(trial.plan).name
            texts = fields.wider_texts(remote=simulator.base.may_call_remote(name))
            wider = [Plan(Scoring(name, text)) for text in texts]
            plain += await self._race(wider, "Fields")
        shorter = [
            Plan(main._replace(text=text))
            for trial in self._best_of_each(plain)
            if (main := trial.plan.main) and main.provider in {_name(one.plan) for one in models}
            for text in fields.shorter_texts(main.text)
        ]
        plain += await self._race(shorter, "Token limits")

        reference = reference_among(plain, current)
        plain.sort(key=lambda trial: -cautious_gain(trial, reference))
        await simulator.run(self._depths_and_cascades(plain), "Depths and cascades")
        await self._try_blends(plain, reference)
        return reference

    def _first_plans(self) -> Iterator[Plan]:
        fields = self._fields
        for name, managed in self._providers.items():
            texts = fields.first_texts(remote=self._simulator.base.may_call_remote(name))
            if managed.remote and texts:
                texts += [*fields.shorter_texts(texts[0])[-2:-1], *fields.wider_texts(remote=True)]
            depth = LISTWISE_DEPTHS[0] if managed.provider.orders_only else None
            for text in list(dict.fromkeys(texts))[:MAX_REMOTE_TEXTS]:
                yield Plan(Scoring(name, text, depth))

    async def _race(self, plans: Iterable[Plan], step: str) -> list[Trial]:
        """Try them on a quarter of the queries, a half, and all, dropping the worse half each time.

        One on the frontier stays, as it may be the best within the limits, or a good shortlist.
        """
        total = len(self._simulator.queries)
        plans = [plan for plan in plans if plan not in self._simulator.trials]
        for count in (total // 4, total // 2):
            if count >= MIN_ROUND or count == total // 2 >= MIN_ROUND // 2:
                trials = await self._simulator.run(plans, step, count)
                better = sorted(trials, key=lambda one: -one.mean)[: math.ceil(len(trials) / 2)]
                plans = [trial.plan for trial in (*better, *frontier(trials))]
        return await self._simulator.run(plans, step)

    def _best_of_each(self, trials: Sequence[Trial]) -> list[Trial]:
        """Each provider's best trial, the best first."""
        best: dict[str, Trial] = {}
        for trial in sorted(trials, key=lambda one: -one.mean):
            best.setdefault(_name(trial.plan), trial)
        return list(best.values())

    def _depths_and_cascades(self, plain: Sequence[Trial]) -> Iterator[Plan]:
        """`plain` are the trials of one stage, the best first."""
        local = [trial for trial in plain if not self._provider(trial.plan).remote]
        for main in {one.plan: one for one in [*plain[:2], *self._best_of_each(plain)]}.values():
            if self._is_paid_by_list(main.plan):
                if main in self._best_of_each(plain):
                    first = local[0].plan.main if local else None
                    for depth in LISTWISE_DEPTHS:
                        yield replace(_at_depth(main.plan, depth), shortlist=first)
                continue
            if not self._is_model(main.plan):
                continue
            depths = [depth for depth in DEPTHS if depth < 0.9 * self._most]
            yield from (_at_depth(main.plan, depth) for depth in depths)
            if main in plain[:2] or main is (local or plain)[0]:
                quicker = [one for one in local if one.p95_ms < 0.6 * main.p95_ms]
                for shortlist in self._shortlists(quicker or local, main):
                    for depth in depths:
                        if depth <= (shortlist.depth or self._most) * 0.6:
                            yield replace(_at_depth(main.plan, depth), shortlist=shortlist)

    def _shortlists(self, trials: Sequence[Trial], main: Trial) -> Iterator[Scoring]:
        cheaper = [trial for trial in trials if is_cheaper(trial, main)]
        chosen = {one.plan: one for one in [*self._best_of_each(cheaper), *frontier(cheaper)[::-1]]}
        for trial in list(chosen.values())[:MAX_SHORTLISTS]:
            assert trial.plan.main
            yield trial.plan.main
            # One that takes most of the time allowed leaves more if it reads less of the list.
            if trial.p95_ms > self._limits.latency_ms / 2:
                lower = [depth for depth in DEPTHS if depth < 0.9 * self._most][-2:]
                yield from (trial.plan.main._replace(depth=depth) for depth in lower)

    async def _try_blends(self, plain: Sequence[Trial], reference: Trial) -> None:
        """Blend the leaders with other signals, and keep each blend that earns its place."""
        simulator = self._simulator
        trials = [one for one in simulator.finished() if one.plan.main]
        trials = [one for one in trials if not self._provider(one.plan).provider.orders_only]
        trials.sort(key=lambda trial: -cautious_gain(trial, reference))
        leaders = [*trials[:1], *self._limits.fitting(trials)[:MAX_BLENDED]]
        local = self._best_of_each([one for one in plain if not self._provider(one.plan).remote])
        for leader in {one.plan: one for one in leaders}.values():
            for trial in await simulator.run(self._blends(leader, local), "Blends"):
                assert trial.plan.blend
                # A field such as price has no reason to tell relevance, so it needs more proof.
                is_field = trial.plan.blend[0].startswith("item.")
                if cautious_gain(trial, leader) <= 0 or (
                    is_field and not is_clearly_better(trial, leader)
                ):
                    del simulator.trials[trial.plan]
                    self._blends_dropped += 1

    def _blends(self, leader: Trial, others: Sequence[Trial]) -> Iterator[Plan]:
        plan = leader.plan
        for weight in BLEND_WEIGHTS:
            yield replace(plan, blend=(FIRST_STAGE, weight))
            if plan.shortlist:
                yield replace(plan, blend=(SHORTLIST, weight))
            elif plan.main and not plan.main.depth:
                for other in (one for one in others if _name(one.plan) != _name(plan)):
                    # A list in another order would be paid for again.
                    if not self._is_paid_by_list(plan):
                        yield replace(plan, shortlist=other.plan.main, blend=(SHORTLIST, weight))
        for name, sign in product(self._fields.numeric, (1, -1)):
            yield replace(plan, blend=(f"item.{name}", sign * BLEND_WEIGHTS[0]))

    def _provider(self, plan: Plan) -> ManagedProvider:
        return self._providers[_name(plan)]

    def _is_model(self, plan: Plan) -> bool:
        """False for `lexical`, which is so quick that reading less saves nothing."""
        return self._provider(plan).settings.type != "lexical"

    def _is_paid_by_list(self, plan: Plan) -> bool:
        managed = self._provider(plan)
        return managed.remote and managed.provider.listwise


def _name(plan: Plan) -> str:
    assert plan.main
    return plan.main.provider


def _at_depth(plan: Plan, depth: int) -> Plan:
    assert plan.main
    return replace(plan, main=plan.main._replace(depth=depth))
