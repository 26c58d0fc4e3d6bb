"""A pipeline: stages in order, between the tenant's filters and its other rules."""

import time
from collections.abc import Iterator, Sequence
from typing import Annotated, NamedTuple, Self

import structlog
from pydantic import Field, model_validator

from policies.context import Context, StageRun
from policies.identifiers import matches_first
from policies.language.references import Place, raise_mistakes
from policies.ranking import Ranking, finalize_scores
from policies.rules.filters import Hidden, filtered
from policies.rules.moves import moved
from policies.rules.schema import BaseRule, Filter, applicable
from policies.stages.base import Stage
from policies.stages.blend import Blend
from policies.stages.clicks import Clicks
from policies.stages.diversify import Diversify
from policies.stages.fuse import Fuse
from policies.stages.ltr import Ltr
from policies.stages.personalize import Personalize
from policies.stages.score import Score
from providers.schema import Milliseconds, Settings

log = structlog.get_logger()

AnyStage = Annotated[
    Blend | Clicks | Diversify | Fuse | Ltr | Personalize | Score,
    Field(discriminator="type"),
]


class Ranked(NamedTuple):
    ranking: Ranking
    hidden: list[Hidden]


class Pipeline(Settings):
    deadline_ms: Milliseconds | None = None
    """Replaces the tenant's for this pipeline."""
    stages: tuple[AnyStage, ...] = ()
    """None means input order."""

    @model_validator(mode="after")
    def _stages_fit_together(self) -> Self:
        raise_mistakes(self._mistakes())
        return self

    def _mistakes(self) -> Iterator[tuple[Place, str]]:
        earlier: list[str] = []
        for position, stage in enumerate(self.stages):
            if stage.name in earlier:
                yield ("stages", position, "name"), "an earlier stage has this name; choose another"
            for place, message in stage.mistakes(earlier):
                yield ("stages", position, *place), message
            earlier.append(stage.label)

    def providers_used(self) -> set[str]:
        return {name for stage in self.stages for name in stage.providers_used()}

    def check_request(self, context: Context) -> None:
        for stage in self.stages if context.candidates else ():
            stage.check_request(context)

    async def rank(self, rules: Sequence[BaseRule], context: Context) -> Ranked:
        """Rank the context's candidates."""
        self.check_request(context)
        rules = await applicable(rules, context)
        filters = [rule for rule in rules if isinstance(rule, Filter)]
        # What is dropped whatever its score is never paid for, and takes no place in `depth`.
        early = [rule for rule in filters if not rule.where.reads_only_scores]
        late = [rule for rule in filters if rule.where.reads_scores]

        ranking, hidden = await filtered(list(context.candidates), early, context)
        if rules:
            time_left = max(context.deadline - time.monotonic(), 0)
            context.deadline -= min(len(ranking) * _seconds_an_item(rules), time_left * 3 / 4)
        context.trail = [(ranking, {})] if ranking else []
        for stage in self.stages if ranking else ():
            ranking = await _run(stage, ranking, context)
            context.trail.append((ranking, dict(context.stage_scores)))
        ranking, irrelevant = await filtered(ranking, late, context)
        ranking = await moved(ranking, rules, context)
        finalize_scores(ranking, context.candidates)
        return Ranked(ranking, hidden + irrelevant)


def _seconds_an_item(rules: Sequence[BaseRule]) -> float:
    """What must be kept for the rules that run after the stages."""
    return sum(
        rule.where.seconds_an_item
        for rule in rules
        if rule.where and (rule.where.reads_scores or not isinstance(rule, Filter))
    )


async def _run(stage: Stage, ranking: Ranking, context: Context) -> Ranking:
    await context.breathe()
    started, earlier = time.monotonic(), len(context.report.attempts)
    try:
        ranking = matches_first(await stage.run(ranking, context))
    except Exception:  # A fault of ours must not take the shop's search down.
        log.exception("stage failed", tenant=context.tenant, stage=stage.label)
        context.report.degraded = True
        context.report.warn("stage_failed", f'stage "{stage.label}" failed; see the server\'s log')
    attempts = slice(earlier, len(context.report.attempts))
    context.report.stages.append(StageRun(stage.label, started, time.monotonic(), attempts))
    if context.explanation:
        context.explanation.after_stage(stage.label, ranking)
    return ranking
