"""Records which stages and rules moved each item, for a request with `explain`."""

from collections import defaultdict

import msgspec

from policies.items.ranking import Ranking, filled_scores


class StagePosition(msgspec.Struct):
    """Where a stage left an item. Positions count from 1."""

    stage: str
    position: int
    score: float


class RuleMatch(msgspec.Struct, omit_defaults=True):
    name: str
    """A rule's name, or a curation's file and row, such as `winter.csv:12`."""
    action: str
    """As the policy writes it, such as `boost`."""
    campaign: str | None = None
    displaced: bool = False
    """True if it pinned another item, and so moved this one."""


class ItemExplanation(msgspec.Struct):
    stages: list[StagePosition] = msgspec.field(default_factory=list)
    rules: list[RuleMatch] = msgspec.field(default_factory=list)


class Explanation:
    def __init__(self) -> None:
        self.by_index: defaultdict[int, ItemExplanation] = defaultdict(ItemExplanation)
        """By each item's `index`."""

    def after_stage(self, stage: str, ranking: Ranking) -> None:
        for position, (item, score) in enumerate(zip(ranking, filled_scores(ranking), strict=True)):
            self.by_index[item.index].stages.append(StagePosition(stage, position + 1, score))
