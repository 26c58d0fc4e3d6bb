"""Trains a cross-encoder for a pipeline's first `score` stage, and grades it as it would serve."""

import asyncio
import tempfile
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple, cast

from gateway.environment.errors import UsageError
from gateway.environment.terminal import with_progress
from gateway.evaluation.cost import CostCap
from gateway.evaluation.offline import OfflineTenant
from gateway.training.reranker.base_model import BaseModel, choose_base
from gateway.training.reranker.folder import trained_queries
from gateway.training.reranker.grading import (
    MIN_QUERIES,
    HeldOut,
    Orders,
    count_queries,
    hold_out,
)
from gateway.training.reranker.rankings import Journal, Ranked, rank, running
from gateway.training.reranker.searches import ByIndex, Search, targets_for, teach, varies
from gateway.training.reranker.steps import Pair, PairList
from policies.config.references import unknown
from policies.stages.base import Stage
from policies.stages.score import Score
from providers.local.artifact_cache import graphs_in
from providers.local.cross_encoder import LocalSettings
from providers.local.model import public_name

TEACHER, CURRENT, GRADED = "(teacher)", "(current)", "(graded)"
NOTHING_TO_LEARN = "none of its items is known to be better than another"
EPOCHS = 2
MANY_PAIRS = 10_000
"""With more than this, one epoch is the default."""
MAX_FAILURES_IN_A_ROW = 5


class Trained(NamedTuple):
    report: dict[str, Any]
    """What `--json` prints."""
    queries: set[str]
    """The `Search.key` of every query that the model has seen."""


@dataclass
class Trainer:
    tenant: OfflineTenant
    pipeline: str
    cost_cap: CostCap
    base: str | None = None
    teacher: str | None = None
    epochs: int | None = None
    _left_out: Counter[str] = field(default_factory=Counter)
    _pipeline_faults: Counter[str] = field(default_factory=Counter)

    def __post_init__(self) -> None:
        self._stages: Sequence[Stage] = self.tenant.policy.pipelines[self.pipeline].stages
        scoring = [at for at, stage in enumerate(self._stages) if stage.relevance_provider()]
        if not scoring:
            raise UsageError(
                f'Pipeline "{self.pipeline}" has no score stage to say which fields to read; '
                "add one, or name another --pipeline."
            )
        self._position = scoring[0]
        self._stage = cast(Score, self._stages[self._position])
        usable = self.tenant.providers()
        if isinstance(named := usable.get(self.base or ""), LocalSettings):
            self.base = named.model
        if self.teacher is not None and self.teacher not in usable:
            raise UsageError(f"--teacher: {unknown('provider', self.teacher, usable)}")

    def train(self, searches: Sequence[Search], advice: str, folder: Path) -> Trained:
        """Save a model in `folder`. `advice` says how to get more searches, if they are too few."""
        base = asyncio.run(choose_base(self.tenant, self._stage, self.base, searches))
        self._left_out += base.left_out
        for search, inputs in base.inputs.items():
            search.labels = {at: label for at, label in search.labels.items() if at in inputs}
        usable = [
            one
            for one, inputs in base.inputs.items()
            if varies(one.labels) or (self.teacher and len(inputs) > 1)
        ]
        self._left_out[NOTHING_TO_LEARN] += len(base.inputs) - len(usable)
        self._require_enough(usable, advice)

        held_out = hold_out(usable, self._seen_queries(base))
        current = asyncio.run(self._ask_providers(usable, held_out.searches))
        usable = [one for one in usable if varies(one.labels) or varies(one.taught)]
        held_out.keep(usable)
        self._require_enough(held_out.searches, advice)

        orders = {"base": self._grade(base.source, held_out.searches)}
        fitting, orders["trained"] = self._fit(base, usable, held_out, folder)
        if current:
            orders["pipeline"] = {one: ranked.orders[-1] for one, ranked in current.items()}
        if current and self._stages[self._position + 1 :]:
            orders["stage"] = {
                one: ranked.orders[self._position] for one, ranked in current.items()
            }
        report = {
            "base": public_name(base.source),
            "teacher": self.teacher,
            "pipeline": self.pipeline,
            "stage": self._stage.label,
            "fields": list(base.fields),
            "queries": count_queries(usable),
            **fitting,
            "left_out": dict((+self._left_out).most_common()),
            "pipeline_faults": dict(self._pipeline_faults.most_common()),
            "cost_usd": round(self.cost_cap.spent, 9),
            **held_out.results(orders, pipeline_teaches=self.teacher in self._stage.providers[:1]),
        }
        return Trained(report, {one.key for one in usable} | trained_queries(base.files.folder))

    def _require_enough(self, searches: Collection[Search], advice: str) -> None:
        if (found := count_queries(searches)) < MIN_QUERIES:
            reasons = (f"\nLeft out {n:,}: {why}" for why, n in (+self._left_out).most_common(5))
            raise UsageError(
                f"Training needs at least {MIN_QUERIES} different queries that have better and "
                f"worse items, and found {found}; {advice}.{''.join(reasons)}"
            )

    def _seen_queries(self, base: BaseModel) -> set[str]:
        """The queries that the base, or a model of the pipeline, was trained on."""
        providers = self.tenant.config.settings.providers
        used = (providers[name] for stage in self._stages for name in stage.providers_used())
        folders = [Path(path).expanduser() for one in used if (path := one.model_path())]
        return set().union(*map(trained_queries, [base.files.folder, *folders]))

    async def _ask_providers(
        self, searches: Sequence[Search], held_out: Sequence[Search]
    ) -> dict[Search, Ranked]:
        """Do all that may cost money: ask the teacher, and return the pipeline's rankings."""
        pipelines = {CURRENT: self._stages}
        if self.teacher:
            unbiased = {"depth": None, "identifier_fields": (), "name": None}
            pipelines[TEACHER] = [self._stage_for(self.teacher).model_copy(update=unbiased)]
        async with running(self.tenant, pipelines, {}) as tenant:
            if self.teacher and (failure := tenant.services.providers[self.teacher].start_failure):
                raise UsageError(f'--teacher: "{self.teacher}" could not start: {failure}')
            journals = {name: Journal(tenant, name, self.tenant.data) for name in pipelines}
            teacher = journals.get(TEACHER)
            await self.cost_cap.approve(
                [
                    *(teacher.unpaid(searches) if teacher else ()),
                    *journals[CURRENT].unpaid(held_out),
                ]
            )
            if teacher:
                teach(await self._teacher_scores(teacher, searches))
            current = {}
            for search in with_progress(held_out, "Grading the pipeline"):
                if isinstance(ranked := await journals[CURRENT].rank(search, self.cost_cap), str):
                    self._pipeline_faults[ranked] += 1
                else:
                    current[search] = ranked
            return current

    async def _teacher_scores(
        self, teacher: Journal, searches: Sequence[Search]
    ) -> dict[Search, ByIndex]:
        scores, failures = {}, 0
        for search in with_progress(searches, f"Asking {self.teacher}"):
            if isinstance(ranked := await teacher.rank(search, self.cost_cap), Ranked):
                given, failures = next(iter(ranked.scores.values()), {}), 0
                if varies(given):
                    scores[search] = given
                elif not varies(search.labels):
                    self._left_out[NOTHING_TO_LEARN] += 1
                continue
            self._left_out[f"the teacher gave no scores ({ranked})"] += not varies(search.labels)
            if (failures := failures + (not search.request.private)) >= MAX_FAILURES_IN_A_ROW:
                raise UsageError(
                    f"Stopped, as the teacher failed {failures} times in a row ({ranked}). "
                    "Its scores so far are kept: run the command again to go on."
                )
        return scores

    def _fit(
        self, base: BaseModel, searches: Sequence[Search], held_out: HeldOut, folder: Path
    ) -> tuple[dict[str, Any], Orders]:
        """Fit and grade a model for each fold, and save their mean. Returns how, and the orders."""
        from gateway.training.reranker.fitting import Learner

        lists, usual_weight = {}, fmean(one.weight for one in searches)
        for search, targets in targets_for(searches).items():
            inputs = base.inputs[search]
            pairs = [Pair(inputs[at], target) for at, target in targets.items() if at in inputs]
            lists[search] = PairList(pairs, search.weight / usual_weight)
        count = sum(len(one.pairs) for one in lists.values())
        epochs = self.epochs or (EPOCHS if count <= MANY_PAIRS else 1)
        learner, fits = Learner(base.files), []
        orders: Orders = {}
        for number, fold in enumerate(held_out.folds, 1):
            unseen = {search.key for search in fold}
            training = [one for search, one in lists.items() if search.key not in unseen]
            fits.append(learner.fit(training, epochs, f"Training {number}/{len(held_out.folds)}"))
            learner.save(fits[-1:], folder)
            with tempfile.TemporaryDirectory() as scratch, graphs_in(Path(scratch)):
                orders |= self._grade(str(folder), fold)
        learner.save(fits, folder)
        return {"pairs": count, "epochs": epochs, "device": learner.device.type}, orders

    def _grade(self, model: str, searches: Sequence[Search]) -> Orders:
        """Rank with the pipeline up to its first score stage, with this model in that stage."""
        stages = [*self._stages[: self._position], self._stage_for(GRADED)]

        async def rank_all() -> Orders:
            orders: Orders = {}
            async with running(self.tenant, {GRADED: stages}, {GRADED: model}) as tenant:
                for search in with_progress(searches, "Grading"):
                    if isinstance(ranked := await rank(tenant, GRADED, search), str):
                        fault = ranked
                    else:
                        orders[search] = ranked.orders[-1]
            if not orders:
                raise UsageError(f"The model ranked none of the held-out queries: {fault}")
            return orders

        return asyncio.run(rank_all())

    def _stage_for(self, provider: str) -> Score:
        return self._stage.model_copy(update={"providers": (provider,)})
