"""Labelled queries in JSON Lines, and nDCG@10 over them.

One query a line: {"id", "query", "candidates": [{"id", "fields", "label"}]}, with "ideal_labels"
where more documents were judged than are listed.
"""

import json
import math
from itertools import islice
from pathlib import Path


def read_queries(path, limit=None):
    with Path(path).open(encoding="utf-8") as lines:
        return [json.loads(line) for line in islice(filter(str.strip, lines), limit)]


def texts_of(query, field):
    return [str(candidate["fields"].get(field) or "") for candidate in query["candidates"]]


def order_by(scores):
    """Positions from the highest score down. Ties keep their order."""
    return sorted(range(len(scores)), key=lambda position: -scores[position])


def ndcg(query, order, depth=10):
    """nDCG with linear gain, as in trec_eval. `order` lists the candidates' positions."""
    labels = [candidate["label"] for candidate in query["candidates"]]
    ideal = _dcg(sorted(query.get("ideal_labels", labels), reverse=True)[:depth])
    return _dcg([labels[position] for position in order[:depth]]) / ideal if ideal else 0.0


def mean_ndcg(queries, orders):
    return sum(ndcg(*each) for each in zip(queries, orders, strict=True)) / len(queries)


def _dcg(gains):
    return sum(gain / math.log2(rank + 2) for rank, gain in enumerate(gains))
