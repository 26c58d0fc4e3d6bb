"""The base class and helpers of the stages that rework an existing order."""

import time
from abc import abstractmethod
from collections.abc import AsyncIterator, Sequence
from typing import TypeVar

from policies.items.fields import text_to_embed
from policies.items.ranking import Ranking, append_below, filled_scores
from policies.run.context import RunContext
from policies.stages.base import Stage

T = TypeVar("T")

GRACE_S = 0.003
"""The time that a stage gets even if a provider used up the deadline. Enough for most lists."""
MAX_STRETCH = 4
HALF_SCORE_RANK = 20
"""With no scores to go by, the item this many places down counts half as much as the first."""


class OutOfTime(Exception):
    pass


class StageDeadline:
    """Raises `OutOfTime` when a stage passes the deadline, and yields to other requests."""

    def __init__(self, context: RunContext) -> None:
        self._context = context
        self._ends = max(context.state.deadline, time.monotonic() + GRACE_S)

    async def step(self) -> None:
        if time.monotonic() > self._ends:
            raise OutOfTime
        await self._context.maybe_yield()

    async def batches(self, items: Sequence[T], size: int = 500) -> AsyncIterator[Sequence[T]]:
        for start in range(0, len(items), size):
            if start:
                await self.step()
            yield items[start : start + size]

    async def texts_to_embed(self, items: Ranking, names: Sequence[str]) -> list[str]:
        return [
            text_to_embed(one, names) async for part in self.batches(items, 100) for one in part
        ]


class Reordering(Stage):
    """A stage that reorders the items that the latest provider scored. The rest stay below them."""

    @abstractmethod
    async def reorder(
        self, ranking: Ranking, context: RunContext, deadline: StageDeadline
    ) -> Ranking | None:
        """Return the new order, or None if there is nothing to go by.

        Change no item until the last `deadline.step()`, which may abandon the stage.
        """

    async def run(self, ranking: Ranking, context: RunContext) -> Ranking:
        reach = _scored_depth(ranking)
        try:
            head = await self.reorder(ranking[:reach], context, StageDeadline(context))
        except OutOfTime:
            context.state.degraded = True
            context.state.warn("out_of_time", f'stage "{self.label}" met the deadline; left out')
            return ranking
        if head is None:
            return ranking
        indices = [item.index for item in head]
        context.state.stage_scores[self.label] = dict(
            zip(indices, filled_scores(head), strict=True)
        )
        return append_below(head, ranking[reach:])


def _scored_depth(ranking: Ranking) -> int:
    providers = [item.provider for item in ranking]
    latest = next(filter(None, providers), None)
    return len(providers) - providers[::-1].index(latest)


def min_max_scale(scores: Sequence[float]) -> list[float]:
    """Scale scores so that the best is 1 and the worst 0, stretching by at most `MAX_STRETCH`.

    Providers use different parts of the scale, and a weight should mean the same after each.
    """
    best = max(scores)
    span = max(best - min(scores), best / MAX_STRETCH) or 1.0
    return [1 - (best - score) / span for score in scores]


def current_scores(ranking: Ranking) -> list[float]:
    """The scores so far, scaled so that the best is 1. Without any, they follow from the ranks."""
    if ranking[0].score is None:
        return [HALF_SCORE_RANK / (HALF_SCORE_RANK + place) for place in range(len(ranking))]
    return min_max_scale(filled_scores(ranking))
