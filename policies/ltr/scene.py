"""All that a model may know of one search. Serving and training describe it in the same way."""

from collections.abc import Mapping
from typing import NamedTuple

import msgspec

from policies.clicks import Evidence, click_id
from policies.context import Context
from policies.ranking import Ranking
from policies.search import Search

FORMAT = 1
MOST_RANKED = 300


class Observed(msgspec.Struct, gc=False):
    """What cannot be worked out later from the request, and so is stored with a captured one."""

    order: list[int]
    """The `index` of each item that a model would rank, as the earlier stages left them.
    The other lists follow it."""
    scores: dict[str, list[float]]
    """By stage."""
    clicks: list[Evidence]
    click_rate: float
    time: float
    models: dict[str, str] = msgspec.field(default_factory=dict)
    """By `score` stage, the model that answered. Empty in captures of 0.1.0."""


class Stored(msgspec.Struct):
    """The `features` of a captured request."""

    format: int
    stages: list[str]
    """The earlier stages and their first providers. Scores of other stages mean other things."""
    observed: Observed


class Scene(NamedTuple):
    search: Search
    items: Ranking
    observed: Observed


def scene_of(
    ranking: Ranking, stage_scores: Mapping[str, Mapping[int, float]], context: Context
) -> Scene:
    """It holds the items that every earlier stage has scored, so a stage's `depth` carries on."""
    for scores in stage_scores.values():
        ranking = [item for item in ranking if item.index in scores]
    items, statistics = ranking[:MOST_RANKED], context.services.clicks
    order = [item.index for item in items]
    observed = Observed(
        order,
        {stage: [scores[index] for index in order] for stage, scores in stage_scores.items()},
        statistics.evidence(context.search, list(map(click_id, items))),
        statistics.click_rate,
        context.now.timestamp(),
        {stage: model for stage, model in context.stage_models.items() if stage in stage_scores},
    )
    return Scene(context.search, items, observed)
