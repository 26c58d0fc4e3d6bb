"""The inputs to feature extraction for one search, alike in serving and in training."""

from collections.abc import Mapping
from typing import NamedTuple

import msgspec

from policies.items.ranking import Ranking
from policies.request.search import SearchRequest
from policies.run.click_stats import ClickCounts, click_ids
from policies.run.context import RunContext

FORMAT = 1
MAX_RANKED = 300


class LoggedSignals(msgspec.Struct, gc=False):
    """What cannot be worked out later from the request, and so is stored with a captured one."""

    order: list[int]
    """The `index` of each item that a model would rank, as the earlier stages left them.
    The other lists follow it."""
    scores: dict[str, list[float]]
    """By stage."""
    clicks: list[ClickCounts]
    click_rate: float
    time: float
    models: dict[str, str] = msgspec.field(default_factory=dict)
    """By `score` stage, the model that answered. Empty in captures of 0.1.0."""


class FeatureLog(msgspec.Struct):
    """The `features` of a captured request."""

    format: int
    stages: list[str]
    """The earlier stages and their first providers. Scores of other stages mean other things."""
    observed: LoggedSignals


class FeatureInputs(NamedTuple):
    search: SearchRequest
    items: Ranking
    observed: LoggedSignals


async def feature_inputs(
    ranking: Ranking, stage_scores: Mapping[str, Mapping[int, float]], context: RunContext
) -> FeatureInputs | None:
    """Gather the inputs for the items that every earlier stage scored, so `depth` carries on.

    None if the click counts cannot be read in time.
    """
    for scores in stage_scores.values():
        ranking = [item for item in ranking if item.index in scores]
    items = ranking[:MAX_RANKED]
    if not (evidence := await context.click_lookup(None)(context.state.deadline)):
        return None
    order = [item.index for item in items]
    observed = LoggedSignals(
        order,
        {stage: [scores[index] for index in order] for stage, scores in stage_scores.items()},
        evidence.by_item(click_ids(items)),
        evidence.click_rate,
        context.options.now.timestamp(),
        {
            stage: model
            for stage, model in context.state.stage_models.items()
            if stage in stage_scores
        },
    )
    return FeatureInputs(context.search, items, observed)
