"""The `clicks` stage: rank by what shoppers chose, starting from the earlier stages' order.

An item's appeal is its clicks over expected clicks (COEC), the expected being those of the
tenant's average item in the same positions. It has a gamma prior, which clicks and looks update.
Clicks cannot lift an item of low relevance above that prior until many shoppers have seen or
chosen it.

On arrays this small, `np.count_nonzero` and Python's `sum` cost less than `.any()` and `.sum()`.
"""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from math import sqrt
from operator import mul
from statistics import NormalDist
from typing import Annotated, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import AfterValidator, Field, PositiveInt
from xxhash import xxh3_64_intdigest

from policies.items.ranking import (
    MAX_RELEVANCE_RATIO,
    NUDGE,
    ItemId,
    Ranking,
    filled_scores,
    is_scored,
    reorder_keeping_scores,
)
from policies.request.search import normalised
from policies.run.click_stats import (
    FIRST_PAGE,
    ClickScope,
    Evidence,
    Floats,
    click_ids,
    warn_of_no_clicks,
)
from policies.run.context import RunContext
from policies.stages.base import Stage
from providers.base import NOISE_FLOOR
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
        context.services.clicks.prefetch(context.search, self.scope)

    async def run(self, ranking: Ranking, context: RunContext) -> Ranking:
        head, state, statistics = ranking[: self.depth], context.state, context.services.clicks
        ids = click_ids(head)
        evidence = await statistics.evidence(context.search, ids, self.scope, state.deadline)
        if evidence is None:
            warn_of_no_clicks(state)
        appeals = _priors(filled_scores(ranking)[: self.depth])
        if evidence and np.count_nonzero(evidence.counts):
            learned = self._learned_appeals(head, ids, np.array(appeals), evidence, context)
            appeals, order = learned.tolist(), (-learned).argsort(kind="stable").tolist()
            best_first = reorder_keeping_scores(head, [head[place] for place in order])
            ranking = best_first + ranking[self.depth :]
        state.stage_scores[self.label] = {
            item.index: appeal / (1 + appeal) for item, appeal in zip(head, appeals, strict=True)
        }
        return ranking

    def _learned_appeals(
        self,
        items: Ranking,
        ids: list[ItemId],
        priors: Floats,
        evidence: Evidence,
        context: RunContext,
    ) -> Floats:
        rate, relevances = evidence.click_rate, np.array([one.relevance or 0.0 for one in items])
        doubtful = relevances < (LOW_RELEVANCE if is_scored(context.candidates) else 0)
        counts = _Counts(*evidence.counts.T)
        doubtful_clicked = np.logical_and(doubtful, counts.clicks)
        counts = _credible_counts(counts, priors, doubtful_clicked, rate)
        expected = rate * sum((counts.looks * priors).tolist())
        clicks = sum(counts.clicks.tolist())
        query_rate_ratio = (QUERY_PRIOR_CLICKS + clicks) / (QUERY_PRIOR_CLICKS + expected)
        explored_clicks = evidence.has_recent_feedback * expected * query_rate_ratio
        deviations = self._deviations(ids, explored_clicks, context)
        exposure = counts.looks * (rate * query_rate_ratio) + counts.short_clicks
        appeals = _appeals(priors, counts.clicks, exposure, deviations)
        if np.count_nonzero(doubtful_clicked):
            first_page_looks = counts.looks - counts.deep_looks
            trust = np.maximum(_trust(counts.shoppers), _trust(first_page_looks, MANY_LOOKS))
            rise = np.maximum(appeals - _appeals(priors, 0.0, 0.0, deviations), 0)
            appeals -= (doubtful_clicked & (counts.clicks > 0)) * (1 - trust) * rise
        if np.count_nonzero(doubtful[FIRST_PAGE:]):
            _keep_unproven_off_first_page(appeals, relevances, counts.shoppers)
        return appeals

    def _deviations(self, ids: list[ItemId], clicks: float, context: RunContext) -> Floats | float:
        """How far from its best estimate each item is ranked, in standard deviations."""
        can_learn = not (context.options.background or context.search.private)
        width = can_learn * self.exploration * clicks / (clicks + HALF_EXPLORING_CLICKS)
        if self.method == "wilson" or not width:
            return width * WILSON_DEVIATIONS
        seed = _seed(context)
        draws = [xxh3_64_intdigest(str(one).encode("utf-8", "replace"), seed) & 255 for one in ids]
        return np.asarray(width * _DEVIATIONS.take(draws))


class _Counts(NamedTuple):
    """The fields of `ClickCounts`, each for all items."""

    looks: Floats
    clicks: Floats
    short_clicks: Floats
    shoppers: Floats
    deep_looks: Floats
    deep_clicks: Floats


def _priors(scores: Sequence[float]) -> list[float]:
    """Each item's prior appeal. They average 1 on the first page and fall with the rank.

    So without any clicks, the order stays as it is.
    """
    by_rank, first_page_weights = _rank_weights(len(scores))
    slope = (1 - PRIOR_FLOOR) / sqrt(scores[0] or 1.0)
    each = zip(map(sqrt, scores), by_rank, strict=True)
    priors = [(PRIOR_FLOOR + slope * root) * weight for root, weight in each]
    average = sum(map(mul, priors, first_page_weights))
    return [prior / average for prior in priors]


@lru_cache(256)
def _rank_weights(count: int) -> tuple[list[float], list[float]]:
    ranks = np.arange(1.0, count + 1)
    seen = 1 / ranks[:FIRST_PAGE]
    return (ranks**-RANK_DECAY).tolist(), (seen / seen.sum()).tolist()


def _trust(count: Floats, many: float = MANY_SHOPPERS) -> Floats:
    """The weight, from 0 to 1, of evidence from this many shoppers.

    It rises slowly at first, so that one shopper past `FEW_SHOPPERS` changes little.
    """
    return np.square(np.interp(count, (FEW_SHOPPERS, many), (0.0, 1.0)))


def _credible_counts(
    counts: _Counts, priors: Floats, doubtful_clicked: NDArray[np.bool_], click_rate: float
) -> _Counts:
    """Discount the counts that a few shoppers could have faked.

    So few people look below the first page that one click there would outweigh the prior. Such
    clicks count only once many have come or were expected. So do the looks, or good items would
    sink.
    """
    looks, clicks, short, shoppers, deep_looks, deep_clicks = counts
    if np.count_nonzero(deep_looks) or np.count_nonzero(deep_clicks):
        trust = _trust(np.maximum(shoppers, deep_looks * click_rate * priors))
        looks = np.maximum(looks - (1 - trust) * deep_looks, 0)
        clicks = np.maximum(clicks - (1 - trust) * deep_clicks, 0)
        deep_looks, deep_clicks = trust * deep_looks, trust * deep_clicks
    # A doubtful item's carts and purchases count as plain clicks.
    if np.count_nonzero(doubtful_clicked):
        bought = doubtful_clicked & (counts.clicks > shoppers)
        extra = 1 - shoppers / np.where(bought, counts.clicks, 1)
        clicks = clicks * (1 - bought * (1 - _trust(shoppers)) * extra)
    if np.count_nonzero(short):
        short = short - (1 - _trust(short)) * np.maximum(short - looks * click_rate, 0)
    return _Counts(looks, clicks, short, shoppers, deep_looks, deep_clicks)


def _keep_unproven_off_first_page(appeals: Floats, relevances: Floats, shoppers: Floats) -> None:
    """Hold down the items that have low relevance and that few shoppers chose, if a page of others
    is far more relevant. The list must be longer than a page."""
    limits = np.maximum(MAX_RELEVANCE_RATIO * relevances, NOISE_FLOOR)  # As `passing_limit` has it.
    is_outranked = limits < np.sort(relevances)[-FIRST_PAGE]
    unproven = is_outranked & (relevances < LOW_RELEVANCE) & (shoppers < SHOPPERS_FOR_FIRST_PAGE)
    unproven[:FIRST_PAGE] = False
    ceiling = np.sort(appeals[~unproven])[-FIRST_PAGE] * (1 - NUDGE)
    np.minimum(appeals, ceiling, out=appeals, where=unproven)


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
