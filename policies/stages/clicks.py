"""The `clicks` stage: rank by what shoppers chose, starting from the earlier stages' order.

An item's appeal is its clicks as a multiple of those that the tenant's average item would have
had in the same positions. It has a gamma prior, which clicks and looks update.
"""

from collections.abc import Sequence
from math import sqrt
from statistics import NormalDist
from typing import Annotated, Literal

from pydantic import Field, PositiveInt
from xxhash import xxh3_64_intdigest

from policies.clicks import Evidence
from policies.context import Context
from policies.ranking import Ranking, filled_scores, rearranged
from policies.search import normalised
from policies.stages.base import Stage

# The prior weighs as much as this many clicks. Counted in clicks, it suits any click rate.
PRIOR_CLICKS = 1.5
# The same, for the belief that this query is clicked as often as the tenant's others.
QUERY_PRIOR_CLICKS = 15
# Models err, and shoppers click on poor results too: a score of 0 keeps this much of the prior.
PRIOR_FLOOR = 0.4
# Scores may tie or say little, so the prior also falls as rank ** -RANK_DECAY.
RANK_DECAY = 0.2
FIRST_PAGE = 10

# What exploring teaches pays off on later searches, so a query earns it: half at this many clicks.
HALF_EXPLORING_CLICKS = 500
WILSON_DEVIATIONS = 1.5
MOST_DEVIATIONS = 2.0
# Exploring multiplies an estimate by at most this, which keeps irrelevant items off a good page.
MOST_OPTIMISM = 2.5
ANONYMOUS_DRAW_S = 1800

_DEVIATIONS = [
    max(-MOST_DEVIATIONS, min(MOST_DEVIATIONS, NormalDist().inv_cdf((step + 0.5) / 256)))
    for step in range(256)
]


class Clicks(Stage):
    """Learns from feedback which items shoppers choose for each query."""

    type: Literal["clicks"]
    method: Literal["thompson", "wilson"] = "thompson"
    """Rank by a draw for each session, or by an upper confidence bound, the same for everyone."""
    exploration: Annotated[float, Field(ge=0, le=1)] = 1
    """Scales the draw's spread or the bound's width. 0 ranks by the best estimate alone."""
    depth: PositiveInt = 100
    """Reorder only the current top N; the rest follow in their order."""

    async def run(self, ranking: Ranking, context: Context) -> Ranking:
        head, statistics = ranking[: self.depth], context.services.clicks
        evidence = statistics.evidence(context.search, [item.id for item in head])
        rate = statistics.click_rate
        priors = _priors(filled_scores(ranking)[: self.depth])
        due = rate * sum(one.looks * prior for one, prior in zip(evidence, priors, strict=True))
        keenness = (QUERY_PRIOR_CLICKS + sum(one.clicks for one in evidence)) / (
            QUERY_PRIOR_CLICKS + due
        )
        appeals = [
            _appeal(one, prior, rate * keenness, deviations)
            for one, prior, deviations in zip(
                evidence, priors, self._deviations(head, due * keenness, context), strict=True
            )
        ]
        context.stage_scores[self.label] = {
            item.index: appeal / (1 + appeal) for item, appeal in zip(head, appeals, strict=True)
        }
        order = sorted(range(len(head)), key=appeals.__getitem__, reverse=True)
        return rearranged(head, [head[place] for place in order]) + ranking[self.depth :]

    def _deviations(self, items: Ranking, clicks: float, context: Context) -> list[float]:
        """How far from its best estimate each item is ranked, in standard deviations."""
        teaches = context.services.clicks.hearing and not (
            context.background or context.search.private
        )
        width = teaches * self.exploration * clicks / (clicks + HALF_EXPLORING_CLICKS)
        if self.method == "wilson" or not width:
            return [width * WILSON_DEVIATIONS] * len(items)
        seed = _seed(context)
        draws = (xxh3_64_intdigest(_bytes(item.id), seed) for item in items)
        return [width * _DEVIATIONS[draw % len(_DEVIATIONS)] for draw in draws]


def _priors(scores: Sequence[float]) -> list[float]:
    """They average 1 on the first page, and only fall, so that no evidence means no change."""
    best = scores[0] or 1.0
    priors = [
        (PRIOR_FLOOR + (1 - PRIOR_FLOOR) * sqrt(score / best)) * rank**-RANK_DECAY
        for rank, score in enumerate(scores, 1)
    ]
    seen = [(prior, 1 / rank) for rank, prior in enumerate(priors[:FIRST_PAGE], 1)]
    average = sum(prior * weight for prior, weight in seen) / sum(weight for _, weight in seen)
    return [prior / average for prior in priors]


def _appeal(evidence: Evidence, prior: float, click_rate: float, deviations: float) -> float:
    """Wilson's score bound for a rate. At a random deviation it is close to a posterior draw."""
    clicks = PRIOR_CLICKS * prior + evidence.clicks
    due = PRIOR_CLICKS + evidence.looks * click_rate + evidence.short_clicks
    half = deviations / 2
    return min((half + sqrt(clicks + half * half)) ** 2, MOST_OPTIMISM * clicks) / due


def _seed(context: Context) -> int:
    """One for all of a session's pages. Without a session, it lasts for a while."""
    user = context.search.user
    session = user.session_id or (user.id, int(context.now.timestamp() // ANONYMOUS_DRAW_S))
    return xxh3_64_intdigest(_bytes((session, normalised(context.search.query))))


def _bytes(value: object) -> bytes:
    return str(value).encode(errors="replace")
