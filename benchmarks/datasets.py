"""Judgments, in any file that `eval` reads, as plain records that can be sent as requests."""

from pathlib import Path

from gateway.datasets.files import DataFile
from gateway.datasets.judgments import read_judgments
from gateway.reports import measures


def read_queries(path, limit=None, encoding="utf-8"):
    return [
        {
            "id": query.id,
            "query": query.request.query,
            "ideal_labels": query.ideal_labels,
            "candidates": list(map(_candidate, query.request.candidates, query.labels)),
        }
        for query in read_judgments(DataFile.read(Path(path), encoding))[:limit]
    ]


def _candidate(item, label):
    score = {} if item.first_score is None else {"score": item.first_score}
    whole = int(label) if label.is_integer() else label
    return {"id": item.id, "fields": item.fields, "label": whole, **score}


def texts_of(query, field):
    return [str(candidate["fields"].get(field) or "") for candidate in query["candidates"]]


def order_by(scores):
    """Positions from the highest score down. Ties keep their order."""
    return sorted(range(len(scores)), key=lambda position: -scores[position])


def ndcg(query, order, depth=10):
    """`order` lists the candidates' positions."""
    labels = [candidate["label"] for candidate in query["candidates"]]
    returned = [labels[position] for position in order[:depth]]
    return measures.ndcg(returned, query.get("ideal_labels", labels), depth)


def mean_ndcg(queries, orders):
    return sum(ndcg(*each) for each in zip(queries, orders, strict=True)) / len(queries)
