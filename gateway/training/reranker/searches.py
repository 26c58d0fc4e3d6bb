"""The searches that a reranker learns from, and the relevance that it is taught for each item."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import median

import numpy as np
from xxhash import xxh3_64_hexdigest

from gateway.datasets.judgments import JudgedQuery, is_sorted_by_label, shuffle_candidates
from policies.request.rank_request import RankRequest
from policies.request.search import normalised
from policies.run.context import RunOptions
from providers.base import sigmoid

ByIndex = dict[int, float]
"""A number for some of a request's candidates, by their `index`."""

TEACHER_SPREAD = 1.5
"""The standard deviation, within a search, to which a teacher's logits are scaled."""
LEAST_SCORE = 1e-7


@dataclass(eq=False)
class Search:
    request: RankRequest
    labels: ByIndex = field(default_factory=dict)
    """From judgments or clicks."""
    ideal_labels: Sequence[float] = ()
    weight: float = 1.0
    options: RunOptions = field(default_factory=RunOptions)
    taught: ByIndex = field(default_factory=dict)
    """From a teacher, between 0 and 1."""

    @cached_property
    def key(self) -> str:
        """A digest of the query, which is the same however it was typed."""
        return xxh3_64_hexdigest(normalised(self.request.query).encode(errors="replace"))


def varies(values: ByIndex) -> bool:
    """Whether they tell a better item from a worse one."""
    return len(set(values.values())) > 1


def from_judgments(queries: Sequence[JudgedQuery]) -> list[Search]:
    """An item without a label is unknown, unless the file labels only what is relevant."""
    if is_sorted_by_label(queries):
        queries = list(map(shuffle_candidates, queries))
    known = [{at: one.labels[at] for at, has in enumerate(one.judged) if has} for one in queries]
    if not any(0 in labels.values() for labels in known):
        known = [dict(enumerate(one.labels)) if any(one.judged) else {} for one in queries]
    return [
        Search(query.request, labels, query.ideal_labels)
        for query, labels in zip(queries, known, strict=True)
    ]


def teach(scores: dict[Search, ByIndex]) -> None:
    """Set each search's `taught` from a teacher's scores.

    Their logits are standardised, as one teacher gives 0.5 to 0.6 and another 0.00001 to 0.9999.
    """
    clipped = [np.clip(list(one.values()), LEAST_SCORE, 1 - LEAST_SCORE) for one in scores.values()]
    logits = [np.log(values / (1 - values)) for values in clipped]
    if not logits:
        return
    mean, spread = np.concatenate(logits).mean(), np.mean([one.var() for one in logits]) ** 0.5
    for search, values in zip(scores, logits, strict=True):
        scaled = (values - mean) * TEACHER_SPREAD / (spread or 1)
        search.taught = dict(zip(scores[search], map(sigmoid, scaled.tolist()), strict=True))


def targets_for(searches: Sequence[Search]) -> dict[Search, ByIndex]:
    """The relevance to learn, from 0 to 1: the label, the teacher's score, or the mean of both."""
    best = {one: max(one.labels.values(), default=0.0) for one in searches}
    # Not the greatest label: where labels are counts, one outlier would flatten all the others.
    usual_best = median([label for label in best.values() if label] or [1.0])
    targets = {}
    for search in searches:
        top = max(best[search], usual_best)
        targets[search] = search.taught | {
            index: (label / top + search.taught.get(index, label / top)) / 2
            for index, label in search.labels.items()
        }
    return targets
