"""A pipeline: stages in order, between the tenant's filters and its other rules."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated, Self

import structlog
from pydantic import Field, model_validator

from policies.config.references import Place, raise_mistakes
from policies.items.identifiers import move_matches_first
from policies.items.ranking import Ranking, finalize_scores
from policies.ltr.inputs import FeatureInputs, feature_inputs
from policies.rules.actions import apply_rules
from policies.rules.base import ActiveRule, BaseRule
from policies.rules.by_id import report_missing_pins
from policies.rules.filters import Filter, HiddenBy, apply_filters
from policies.run.context import RunContext
from policies.run.state import StageTiming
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


class Pipeline(Settings):
    deadline_ms: Milliseconds | None = None
    """Replaces the tenant's for this pipeline."""
    stages: tuple[AnyStage, ...] = ()
    """With no stages, the candidates keep their order."""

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

    def stages_before_ltr(self) -> Sequence[Stage]:
        """The stages before its `ltr` stage, or before the place where one would go."""
        roles = [stage.ltr_role for stage in self.stages]
        if "model" in roles:
            return self.stages[: roles.index("model")]
        while roles and roles[-1] == "after":
            roles.pop()
        return self.stages[: len(roles)]

    def ltr_signature(self) -> list[str]:
        """Name each of those stages with its first provider, as a capture's `FeatureLog` does."""
        stages = self.stages_before_ltr()
        return [":".join([stage.label, *stage.providers_used()][:2]) for stage in stages]

    async def ltr_inputs(self, context: RunContext) -> FeatureInputs | None:
        """What an `ltr` model saw, or would have seen, in a run that has just ended."""
        if not context.state.history:
            return None
        inputs = await feature_inputs(
            *context.state.history[len(self.stages_before_ltr())], context
        )
        return inputs if inputs and inputs.items else None

    def check_request(self, context: RunContext) -> None:
        for stage in self.stages if context.candidates else ():
            stage.check_request(context)

    async def rank(
        self, rules: Sequence[ActiveRule], context: RunContext
    ) -> tuple[Ranking, list[HiddenBy]]:
        """Rank the context's candidates. Returns those that are shown, and those hidden."""
        self.check_request(context)
        state = context.state
        # What is dropped whatever its score is never paid for, and takes no place in `depth`.
        early = [
            one for one in rules if not (isinstance(one, Filter) and one.where.reads_only_scores)
        ]
        late = [one for one in rules if isinstance(one, Filter) and one.where.reads_scores]

        ranking, hidden = await apply_filters(list(context.candidates), early, context)
        if rules:
            await report_missing_pins(rules, context)
            time_left = max(state.deadline - time.monotonic(), 0)
            state.deadline -= min(len(ranking) * _seconds_per_item(rules), time_left * 3 / 4)
        state.history = [(ranking, {})] if ranking else []
        for stage in self.stages[1:] if ranking else ():
            stage.prefetch(context)
        for stage in self.stages if ranking else ():
            await context.maybe_yield()
            with _timed_stage(stage, context):
                ranking = move_matches_first(await stage.run(ranking, context))
            state.history.append((ranking, dict(state.stage_scores)))
            if state.explanation:
                state.explanation.after_stage(stage.label, ranking)
        ranking, irrelevant = await apply_filters(ranking, late, context)
        ranking = await apply_rules(ranking, rules, context)
        finalize_scores(ranking, context.candidates)
        return ranking, hidden + irrelevant


def _seconds_per_item(rules: Sequence[ActiveRule]) -> float:
    """The time for each item to reserve for the rules that run after the stages."""
    return sum(
        rule.where.seconds_per_item
        for rule in rules
        if isinstance(rule, BaseRule)
        and rule.where
        and (rule.where.reads_scores or not isinstance(rule, Filter))
    )


@contextmanager
def _timed_stage(stage: Stage, context: RunContext) -> Iterator[None]:
    """Time a stage, and pass over it if it raises: a fault of ours must not take search down."""
    state = context.state
    started, earlier = time.monotonic(), len(state.attempts)
    try:
        yield
    except Exception:
        log.exception("stage failed", tenant=context.tenant, stage=stage.label)
        state.degraded = True
        state.warn("stage_failed", f'stage "{stage.label}" failed; see the server\'s log')
    attempts = slice(earlier, len(state.attempts))
    state.stages.append(StageTiming(stage.label, started, time.monotonic(), attempts))
