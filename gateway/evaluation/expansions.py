"""Expansions, graded by DCG for head, middle and tail queries."""

from collections.abc import Sequence
from itertools import compress
from statistics import fmean
from typing import Any

from gateway.datasets.judgments import JudgedQuery
from gateway.environment.errors import UsageError
from gateway.reports.measures import SEGMENTS, assign_segments, dcg, ndcg
from policies.expansion.model import ExpansionModel
from policies.expansion.spelling import stored_form
from policies.items.ranking import Item

EXPANSION_FIELDS = ("expansion", "text")
"""The fields in which a judged candidate may have its expansion."""


def grade_expansions(
    model: ExpansionModel, queries: Sequence[JudgedQuery], k: int
) -> dict[str, Any]:
    """Return what `eval --expansions --json` prints. An unjudged expansion gains nothing."""
    grades, learned, unjudged = [], [], []
    for query in queries:
        request = query.request
        judged = compress(request.candidates, query.judged)
        labels = {_text(item, query): query.labels[item.index] for item in judged}
        found = model.find(request.query, request.locale)
        given = [one.query for one in found.expansions[:k]]
        gains = [labels.get(text, 0.0) for text in given]
        grades.append((dcg(gains), ndcg(gains, query.ideal_labels, k), bool(given)))
        learned.append(found.frequency if found.spelling == stored_form(request.query) else 0)
        unjudged += [
            {"query": request.query, "expansion": one} for one in given if one not in labels
        ]

    stated = [query.frequency or 0.0 for query in queries]
    frequencies = stated if any(stated) else learned
    segments = assign_segments(frequencies) if any(frequencies) else ["tail"] * len(queries)
    parts = {
        name: [grade for grade, its in zip(grades, segments, strict=True) if its == name]
        for name in SEGMENTS
    }
    return {
        "k": k,
        **_means(grades),
        "segments": {name: _means(part) for name, part in parts.items() if part},
        "unjudged": unjudged,
    }


def _means(grades: Sequence[Sequence[float]]) -> dict[str, float]:
    means = map(fmean, zip(*grades, strict=True))
    return {"queries": len(grades), **dict(zip(("dcg", "ndcg", "expanded"), means, strict=True))}


def _text(item: Item, query: JudgedQuery) -> str:
    for name in EXPANSION_FIELDS:
        if (text := item.fields.get(name)) is not None:
            return stored_form(str(text))
    raise UsageError(
        f'The query on line {query.line} has a candidate with no "expansion"; '
        "give the columns query, expansion and label, and fill them on every row"
    )
