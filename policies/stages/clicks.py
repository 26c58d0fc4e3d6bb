"""The `clicks` stage: rank by what shoppers chose, starting from the earlier stages' order.

An item's appeal is its clicks over expected clicks (COEC), the expected being those of the
tenant's average item in the same positions. It has a gamma prior, which clicks and looks update.
Clicks cannot lift an item of low relevance above that prior until many shoppers have seen or
chosen it; see `few_shoppers`.
"""

from collections.abc import Iterable
from functools import lru_cache
from itertools import repeat
from math import sqrt
from statistics import NormalDist
from typing import Annotated, Literal

import numpy as np
from pydantic import AfterValidator, Field, PositiveInt
from xxhash import xxh3_64_intdigest

from policies.items.ranking import (
    Ranking,
    filled_scores,
    reorder_keeping_scores,
)
from policies.request.search import normalised
from policies.run.click_stats import (
    FIRST_PAGE,
    ClickCounts,
    ClickScope,
    Evidence,
    Floats,
    click_ids,
    warn_of_no_clicks,
)
from policies.run.context import RunContext
from policies.run.state import LazyScores
from policies.stages.base import Stage
from policies.stages.few_shoppers import Counts, Doubts
from providers.schema import Several

# The prior weighs as much as this many clicks. Counted in clicks, it suits any click rate.
PRIOR_CLICKS = 1.5
# The weight, in clicks, of the prior that this query is clicked as often as the tenant's others.
QUERY_PRIOR_CLICKS = 15
# Models err, and shoppers click on poor results too: a score of 0 keeps this much of the prior.
PRIOR_FLOOR = 0.4
# Scores may tie or say little, so the prior also falls as rank ** -RANK_DECAY.
RANK_DECAY = 0.2

# Exploration pays off only on later searches, so it grows with a query's clicks: half at this many.
HALF_EXPLORING_CLICKS = 500
WILSON_DEVIATIONS = 1.5
MAX_DEVIATIONS = 2.0
# Exploring multiplies an estimate by at most this, which keeps irrelevant items off a good page.
MAX_OPTIMISM = 2.5
ANONYMOUS_DRAW_S = 1800

_DEVIATIONS = np.clip(
    [NormalDist().inv_cdf((step + 0.5) / 256) for step in range(256)],
    -MAX_DEVIATIONS,
    MAX_DEVIATIONS,
)


def _attribute(path: str) -> str:
    if not path.startswith("attributes.") or path.endswith("."):
        raise ValueError("name one of the request's attributes, such as attributes.category")
    return path


class Clicks(Stage):
    """Learns from feedback which items shoppers choose for each query."""

    type: Literal["clicks"]
    method: Literal["thompson", "wilson"] = "thompson"
    """Rank by a draw for each session, or by an upper confidence bound, the same for everyone."""
    exploration: Annotated[float, Field(ge=0, le=1)] = 1
    """Scales the draw's spread or the bound's width. 0 ranks by the best estimate alone."""
    depth: PositiveInt = 100
    """Reorder only the current top N; the rest follow in their order."""
    scope: Several[Annotated[str, AfterValidator(_attribute)]] | None = None
    """Request attributes that keep evidence apart, such as `attributes.category`. Default: none,
    and for a blank query `attributes.category` and `attributes.page`."""

    ltr_role = "after"

    def click_scopes(self) -> Iterable[ClickScope]:
        return [self.scope]

    def prefetch(self, context: RunContext) -> None:
        context.click_lookup(self.scope)

    async def run(self, ranking: Ranking, context: RunContext) -> Ranking:
        head, state = ranking[: self.depth], context.state
        evidence = await context.click_lookup(self.scope)(state.deadline)
        if evidence is None:
            warn_of_no_clicks(state)
        scores = filled_scores(ranking)[: self.depth]
        appeals = self._learned_appeals(head, scores, evidence, context) if evidence else None
        state.stage_scores[self.label] = LazyScores(
            head, lambda: _on_0_to_1(_priors(scores) if appeals is None else appeals)
        )
        if appeals is None:
            return ranking
        best_first = list(map(head.__getitem__, (-appeals).argsort(kind="stable").tolist()))
        return reorder_keeping_scores(head, best_first) + ranking[self.depth :]

    def _learned_appeals(
        self, items: Ranking, scores: list[float], evidence: Evidence, context: RunContext
    ) -> Floats | None:
        """None if no item has any evidence."""
        if evidence.counts_of is None:
            return None
        ids = click_ids(items)
        by_item = evidence.counts_of(ids)
        total = ClickCounts._make(np.add.reduce(by_item).tolist())
        if not any(total):
            return None
        counts, rate, priors = Counts._make(by_item.T), evidence.click_rate, _priors(scores)
        doubts = Doubts.of(items, counts, total, context.candidates)
        clicks = total.clicks
        if doubts:
            counts = doubts.credible_counts(priors, rate)
            clicks = float(counts.clicks.sum())
        expected = rate * float(counts.looks.dot(priors))
        query_rate_ratio = (QUERY_PRIOR_CLICKS + clicks) / (QUERY_PRIOR_CLICKS + expected)
        explored_clicks = evidence.has_recent_feedback * expected * query_rate_ratio
        deviations = self._deviations(ids, explored_clicks, context)
        exposure = counts.looks * (rate * query_rate_ratio) + counts.short_clicks
        appeals = _appeals(priors, counts.clicks, exposure, deviations)
        if doubts:
            doubts.hold_down(appeals, counts, lambda: _appeals(priors, 0.0, 0.0, deviations))
        return appeals

    def _deviations(self, ids: list[str], clicks: float, context: RunContext) -> Floats | float:
        """How far from its best estimate each item is ranked, in standard deviations."""
        can_learn = not (context.options.background or context.search.private)
        width = can_learn * self.exploration * clicks / (clicks + HALF_EXPLORING_CLICKS)
        if self.method == "wilson" or not width:
            return width * WILSON_DEVIATIONS
        texts = map(str.encode, ids)
        hashes = np.fromiter(map(xxh3_64_intdigest, texts, repeat(_seed(context))), np.uint64)
        return np.asarray(width * _DEVIATIONS[hashes.astype(np.uint8)])


def _priors(scores: list[float]) -> Floats:
    """Each item's prior appeal. They average 1 on the first page and fall with the rank.

    So without any clicks, the order stays as it is.
    """
    by_rank, first_page_weights = _rank_weights(len(scores))
    slope = (1 - PRIOR_FLOOR) / sqrt(scores[0] or 1.0)
    priors: Floats = (PRIOR_FLOOR + slope * np.sqrt(np.fromiter(scores, float))) * by_rank
    return priors / float(priors.dot(first_page_weights))


@lru_cache(256)
def _rank_weights(count: int) -> tuple[Floats, Floats]:
    ranks = np.arange(1.0, count + 1)
    seen = (ranks <= FIRST_PAGE) / ranks
    return ranks**-RANK_DECAY, seen / seen.sum()


def _on_0_to_1(appeals: Floats) -> list[float]:
    return list((appeals / (1 + appeals)).tolist())


def _appeals(
    priors: Floats, clicks: Floats | float, exposure: Floats | float, deviations: Floats | float
) -> Floats:
    """Wilson's score bound for a rate. At a random deviation it is close to a posterior draw.

    `exposure` is the clicks that an average item would have had.
    """
    clicks, half = PRIOR_CLICKS * priors + clicks, deviations / 2
    bound = np.square(half + np.sqrt(clicks + half * half))
    return np.asarray(np.minimum(bound, MAX_OPTIMISM * clicks) / (PRIOR_CLICKS + exposure))


def _seed(context: RunContext) -> int:
    """Seed the draws alike for all of a session's pages, or else for `ANONYMOUS_DRAW_S`."""
    user = context.search.user
    session = user.session_id or (user.id, int(context.options.now.timestamp() // ANONYMOUS_DRAW_S))
    return xxh3_64_intdigest(
        str((session, normalised(context.search.query))).encode(errors="replace")
    )
