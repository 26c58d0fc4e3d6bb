"""The JSON that Quepid and OpenSearch's Search Relevance Workbench export."""

from collections.abc import Callable, Iterator
from statistics import fmean
from typing import Any

import msgspec

from gateway.datasets.labels import read_number
from gateway.datasets.trec import Records
from policies.errors import BadRequest

WORKBENCH_SOURCES = {"LLM_JUDGMENT": "model", "UBI_JUDGMENT": "clicks"}

_Pairs = Iterator[tuple[str, dict[str, Any]]]
"""A query's text and one of its candidates."""


def read_export(document: dict[str, Any]) -> Records | None:
    """None if the document is no such export. Raises `BadRequest`."""
    readers: dict[str, Callable[[dict[str, Any]], _Pairs]] = {
        "query_doc_pairs": _quepid_book,
        "queries": _quepid_case,
        "judgmentRatings": _workbench,
        "hits": _workbench_response,
        "_source": lambda hit: _workbench(hit["_source"]),
    }
    key = next((key for key in readers if key in document), None)
    if key is None or "candidates" in document:
        return None
    by_query: dict[str, list[dict[str, Any]]] = {}
    try:
        for query, candidate in readers[key](document):
            by_query.setdefault(query, []).append(candidate)
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else "a value has another type"
        raise BadRequest(
            f'"{key}" is not as Quepid or the Search Relevance Workbench exports it: {cause}'
        ) from None
    return [(0, {"query": query, "candidates": found}) for query, found in by_query.items()]


def _quepid_book(book: dict[str, Any]) -> _Pairs:
    """A book has the items' fields and positions, and a rating from each of several judges."""
    pairs = book["query_doc_pairs"]
    for pair in sorted(
        pairs, key=lambda pair: (pair.get("position") is None, pair.get("position"))
    ):
        ratings = [
            read_number(one["rating"], "rating")
            for one in pair.get("judgements") or ()
            if one.get("rating") is not None and not one.get("unrateable")
        ]
        fields = pair.get("document_fields") or {}
        if isinstance(fields, str):  # Older releases keep them as JSON in a string.
            fields = msgspec.json.decode(fields)
        label = fmean(ratings) if ratings else None
        yield pair["query_text"], {"id": pair["doc_id"], "fields": fields, "label": label}


def _quepid_case(case: dict[str, Any]) -> _Pairs:
    """A whole case, its ratings alone, or those in the Rated Ranking Evaluator's layout."""
    for query in case["queries"]:
        if "placeholders" in query:
            text, gains = query["placeholders"]["$query"], query.get("relevant_documents") or {}
            ratings = [(item, one["gain"]) for item, one in gains.items()]
        elif "query_text" in query:
            text = query["query_text"]
            ratings = [(one["doc_id"], one["rating"]) for one in query.get("ratings") or ()]
        else:
            text, ratings = query["query"], list((query.get("ratings") or {}).items())
        yield from ((text, {"id": item, "label": label}) for item, label in ratings)


def _workbench_response(response: dict[str, Any]) -> _Pairs:
    lists = [hit["_source"] for hit in response["hits"]["hits"]]
    if len(lists) != 1:
        raise BadRequest(f"the response has {len(lists)} judgment lists; ask for one, by its id")
    return _workbench(lists[0])


def _workbench(judgments: dict[str, Any]) -> _Pairs:
    source = WORKBENCH_SOURCES.get(judgments.get("type", ""))
    for query in judgments["judgmentRatings"]:
        text = query["query"]
        if source == "model":  # The reference answer that the LLM was given follows a "#".
            text = text.partition("#")[0] or text
        for one in query["ratings"]:
            yield text, {"id": one["docId"], "label": one["rating"], "source": source}
