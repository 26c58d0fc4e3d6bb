"""The `fuse` stage: reciprocal rank fusion of several retrievers' lists."""

import math
from typing import Annotated, Literal

from pydantic import Field

from policies.items.ranking import Ranking, append_below, sort_by_score
from policies.run.context import RunContext
from policies.stages.reordering import Reordering, StageDeadline


class Fuse(Reordering):
    """Ranks by the sum of weight / (k + rank) over each candidate's `ranks`."""

    type: Literal["fuse"]
    k: Annotated[float, Field(ge=0, le=1e6)] = 60
    """Low favours the top of any one list; high favours being in many."""
    weights: dict[str, Annotated[float, Field(ge=0, le=1e6)]] = Field({})
    """By retriever; any other counts 1."""

    async def reorder(
        self, ranking: Ranking, context: RunContext, deadline: StageDeadline
    ) -> Ranking | None:
        retrievers = {name for item in context.candidates for name in item.ranks or ()}
        if not retrievers:
            self.warn_of_missing("ranks", context)
            return None
        for name in self.weights:
            if name not in retrievers:
                self.warn_of_missing(f"ranks.{name}", context)

        k, weights = self.k, {name: self.weights.get(name, 1.0) for name in retrievers}
        first_everywhere = math.fsum([weight / (k + 1) for weight in weights.values()]) or 1.0
        scores: list[float] = []
        async for batch in deadline.batches(ranking):
            # An exact sum, so that ties do not depend on the order of a candidate's keys.
            scores += [
                math.fsum([weights[name] / (k + rank) for name, rank in item.ranks.items()])
                / first_everywhere
                for item in batch
                if item.ranks
            ]
        listed = [item for item in ranking if item.ranks]
        return append_below(
            sort_by_score(listed, scores), [item for item in ranking if not item.ranks]
        )
