"""The `clicks` stage: rank by what shoppers chose, starting from the earlier stages' order.

An item's appeal is its clicks over expected clicks (COEC), the expected being those of the
tenant's average item in the same positions. It has a gamma prior, which clicks and looks update.
Clicks cannot lift an item of low relevance above that prior until many shoppers have seen or
chosen it.
"""

from collections.abc import Iterable, Sequence
from itertools import compress, repeat
from math import sqrt
from statistics import NormalDist
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, PositiveInt
from xxhash import xxh3_64_intdigest

from policies.items.ranking import (
    NUDGE,
    ItemId,
    Ranking,
    filled_scores,
    is_scored,
    passing_limit,
    reorder_keeping_scores,
)
from policies.request.search import normalised
from policies.run.click_stats import (
    FIRST_PAGE,
    ClickCounts,
    ClickScope,
    Evidence,
    click_id,
    warn_of_no_clicks,
)
from policies.run.context import RunContext
from policies.stages.base import Stage
from providers.schema import Several

# The prior weighs as much as this many clicks. Counted in clicks, it suits any click rate.
PRIOR_CLICKS = 1.5
# The weight, in clicks, of the prior that this query is clicked as often as the tenant's others.
QUERY_PRIOR_CLICKS = 15
# Models err, and shoppers click on poor results too: a score of 0 keeps this much of the prior.
PRIOR_FLOOR = 0.4
# Scores may tie or say little, so the prior also falls as rank ** -RANK_DECAY.
RANK_DECAY = 0.2

# Evidence that a few shoppers could have made up counts for nothing up to the first of these
# numbers of shoppers, and in full from the second.
FEW_SHOPPERS = 5
MANY_SHOPPERS = 20
# A shopper gives at most one look, and most a fraction, so this many looks need many shoppers.
MANY_LOOKS = 10
LOW_RELEVANCE = 0.01
SHOPPERS_FOR_FIRST_PAGE = 10

# Exploration pays off only on later searches, so it grows with a query's clicks: half at this many.
HALF_EXPLORING_CLICKS = 500
WILSON_DEVIATIONS = 1.5
MAX_DEVIATIONS = 2.0
# Exploring multiplies an estimate by at most this, which keeps irrelevant items off a good page.
MAX_OPTIMISM = 2.5
ANONYMOUS_DRAW_S = 1800

_DEVIATIONS = [
    max(-MAX_DEVIATIONS, min(MAX_DEVIATIONS, NormalDist().inv_cdf((step + 0.5) / 256)))
    for step in range(256)
]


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

    async def run(self, ranking: Ranking, context: RunContext) -> Ranking:
        head, state = ranking[: self.depth], context.state
        ids = list(map(click_id, head))
        read = await context.services.clicks.evidence(
            context.search, ids, self.scope, state.deadline
        )
        if read is None:
            warn_of_no_clicks(state)
        found, rate, has_recent_feedback = read or Evidence([ClickCounts()] * len(ids))
        priors = _priors(filled_scores(ranking)[: self.depth])
        scored = is_scored(context.candidates)
        is_doubtful = [scored and (item.relevance or 0.0) < LOW_RELEVANCE for item in head]
        evidence = list(map(_credible_counts, found, priors, is_doubtful, repeat(rate)))
        expected = rate * sum(
            one.looks * prior for one, prior in zip(evidence, priors, strict=True)
        )
        query_rate_ratio = (QUERY_PRIOR_CLICKS + sum(one.clicks for one in evidence)) / (
            QUERY_PRIOR_CLICKS + expected
        )
        deviations = self._deviations(
            ids, has_recent_feedback * expected * query_rate_ratio, context
        )
        appeals = list(map(_appeal, evidence, priors, repeat(rate * query_rate_ratio), deviations))
        for place in compress(range(len(head)), is_doubtful):
            if (one := evidence[place]).clicks:
                trust = max(_trust(one.shoppers), _trust(one.looks - one.deep_looks, MANY_LOOKS))
                unseen = _appeal(ClickCounts(), priors[place], rate, deviations[place])
                appeals[place] -= (1 - trust) * max(appeals[place] - unseen, 0)
        _keep_off_first_page(appeals, _unproven_places(head, evidence))
        context.state.stage_scores[self.label] = {
            item.index: appeal / (1 + appeal) for item, appeal in zip(head, appeals, strict=True)
        }
        order = sorted(range(len(head)), key=appeals.__getitem__, reverse=True)
        return (
            reorder_keeping_scores(head, [head[place] for place in order]) + ranking[self.depth :]
        )

    def _deviations(self, ids: list[ItemId], clicks: float, context: RunContext) -> list[float]:
        """How far from its best estimate each item is ranked, in standard deviations."""
        can_learn = not (context.options.background or context.search.private)
        width = can_learn * self.exploration * clicks / (clicks + HALF_EXPLORING_CLICKS)
        if self.method == "wilson" or not width:
            return [width * WILSON_DEVIATIONS] * len(ids)
        seed = _seed(context)
        draws = (xxh3_64_intdigest(_bytes(one), seed) for one in ids)
        return [width * _DEVIATIONS[draw % len(_DEVIATIONS)] for draw in draws]


def _priors(scores: Sequence[float]) -> list[float]:
    """Each item's prior appeal. They average 1 on the first page and fall with the rank.

    So without any clicks, the order stays as it is.
    """
    best = scores[0] or 1.0
    priors = [
        (PRIOR_FLOOR + (1 - PRIOR_FLOOR) * sqrt(score / best)) * rank**-RANK_DECAY
        for rank, score in enumerate(scores, 1)
    ]
    seen = [(prior, 1 / rank) for rank, prior in enumerate(priors[:FIRST_PAGE], 1)]
    average = sum(prior * weight for prior, weight in seen) / sum(weight for _, weight in seen)
    return [prior / average for prior in priors]


def _trust(count: float, many: float = MANY_SHOPPERS) -> float:
    """The weight, from 0 to 1, of evidence from this many shoppers.

    It rises slowly at first, so that one shopper past `FEW_SHOPPERS` changes little.
    """
    if count <= FEW_SHOPPERS:
        return 0.0
    return min((count - FEW_SHOPPERS) / (many - FEW_SHOPPERS), 1.0) ** 2


def _credible_counts(
    evidence: ClickCounts, prior: float, doubtful: bool, click_rate: float
) -> ClickCounts:
    """Discount the counts that a few shoppers could have faked.

    So few people look below the first page that one click there would outweigh the prior. Such
    clicks count only once many have come or were expected. So do the looks, or good items would
    sink.
    """
    looks, clicks, short, shoppers, deep_looks, deep_clicks = evidence
    if not (deep_looks or deep_clicks or short or doubtful):
        return evidence
    trust = _trust(max(shoppers, deep_looks * click_rate * prior))
    looks = max(looks - (1 - trust) * deep_looks, 0)
    clicks = max(clicks - (1 - trust) * deep_clicks, 0)
    if doubtful and evidence.clicks > shoppers:  # Its carts and purchases count as plain clicks.
        clicks *= 1 - (1 - _trust(shoppers)) * (1 - shoppers / evidence.clicks)
    short -= (1 - _trust(short)) * max(short - looks * click_rate, 0)
    return ClickCounts(looks, clicks, short, shoppers, trust * deep_looks, trust * deep_clicks)


def _unproven_places(items: Ranking, evidence: Sequence[ClickCounts]) -> set[int]:
    """The places of the items that clicks must not lift onto the first page.

    They have low relevance, few shoppers chose them, and a page of others is far more relevant.
    """
    relevances = [item.relevance or 0.0 for item in items]
    tenth_best = sorted(relevances, reverse=True)[:FIRST_PAGE][-1]
    return {
        place
        for place, relevance in enumerate(relevances[FIRST_PAGE:], FIRST_PAGE)
        if relevance < LOW_RELEVANCE
        and passing_limit(relevance) < tenth_best
        and evidence[place].shoppers < SHOPPERS_FOR_FIRST_PAGE
    }


def _keep_off_first_page(appeals: list[float], places: set[int]) -> None:
    if places:
        others = [appeal for place, appeal in enumerate(appeals) if place not in places]
        ceiling = sorted(others)[-FIRST_PAGE] * (1 - NUDGE)
        for place in places:
            appeals[place] = min(appeals[place], ceiling)


def _appeal(evidence: ClickCounts, prior: float, click_rate: float, deviations: float) -> float:
    """Wilson's score bound for a rate. At a random deviation it is close to a posterior draw."""
    clicks = PRIOR_CLICKS * prior + evidence.clicks
    expected = PRIOR_CLICKS + evidence.looks * click_rate + evidence.short_clicks
    half = deviations / 2
    return min((half + sqrt(clicks + half * half)) ** 2, MAX_OPTIMISM * clicks) / expected


def _seed(context: RunContext) -> int:
    """Seed the draws alike for all of a session's pages, or else for `ANONYMOUS_DRAW_S`."""
    user = context.search.user
    session = user.session_id or (user.id, int(context.options.now.timestamp() // ANONYMOUS_DRAW_S))
    return xxh3_64_intdigest(_bytes((session, normalised(context.search.query))))


def _bytes(value: object) -> bytes:
    return str(value).encode(errors="replace")
