"""Queries whose candidates have been judged. The labels are kept apart from the requests."""

import re
import sys
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

import msgspec

from gateway.datasets.files import DataFile
from gateway.datasets.judgment_sheets import LABEL_WORDS, read_sheet
from gateway.datasets.spreadsheets import heading_key
from policies.errors import BadRequest
from policies.items.ranking import Ranking
from policies.request.json_body import read_object
from policies.request.rank_request import RankRequest
from policies.request.validation import validate

REQUEST_KEYS = ("query", "candidates", "locale", "attributes", "user", "private")
MAX_NUMBER = 1e15


@dataclass
class JudgedQuery:
    id: str
    line: int
    request: RankRequest
    labels: list[float]
    """By each candidate's `index`. One that was not judged has 0."""
    ideal_labels: list[float]
    """Of everything judged for the query, among the candidates or not."""
    frequency: float | None

    def labels_for(self, ranking: Ranking) -> list[float]:
        return [self.labels[item.index] for item in ranking]


def read_judgments(
    file: DataFile, fields: Collection[str] = (), *, ordered: bool = True
) -> list[JudgedQuery]:
    """Read JSON Lines or a table, whose headings are matched with the policy's `fields`.

    `ordered` is false where the order of the candidates plays no part.
    """
    queries: dict[str, JudgedQuery] = {}
    for line, record in _read_records(file, fields):
        try:
            query = _read_query(record, str(len(queries) + 1), line)
            if earlier := queries.get(query.id):
                raise BadRequest(f'id: "{query.id}" is on line {earlier.line} too; change one')
        except BadRequest as error:
            raise file.error(str(error), line) from None
        queries[query.id] = query
    if not any(any(query.ideal_labels) for query in queries.values()):
        advice = 'give relevant candidates a "label" above 0'
        raise file.error(f"nothing in the file is judged relevant; {advice}")
    if ordered and is_sorted_by_label(queries.values()):
        print(
            f"warning: {file.path} lists every query's candidates by label, which gives the labels "
            "away to input order, to ties and to training; list them in the search engine's order",
            file=sys.stderr,
        )
    return list(queries.values())


def _read_records(file: DataFile, fields: Collection[str]) -> Iterator[tuple[int, dict[str, Any]]]:
    if file.is_workbook or not _is_json(file):
        yield from read_sheet(file, fields)
        return
    for number, line in enumerate(file.lines(), 1):
        if body := line.strip().encode(errors="replace"):
            try:
                yield number, read_object(body)
            except BadRequest as error:
                cause = str(error).replace("The body", "The line").rstrip(".")
                message = f"{cause}. Write each query as one JSON object on one line."
                raise file.error(message, number) from None


def _is_json(file: DataFile) -> bool:
    if file.path and re.search(r"\.(jsonl?|ndjson)(\.(gz|bz2|xz|zip))?$", file.path.name.lower()):
        return True
    return "".join(islice(file.lines(), 10)).lstrip().startswith("{")


def _read_query(record: dict[str, Any], default_id: str, line: int) -> JudgedQuery:
    sent = {key: record[key] for key in REQUEST_KEYS if key in record}
    labels: list[float] = []
    if isinstance(sent.get("candidates"), list):
        sent["candidates"], labels = _split_labels(sent["candidates"])
    request = validate(RankRequest, sent)

    ideal = record.get("ideal_labels")
    if ideal is not None and not isinstance(ideal, list):
        raise BadRequest("ideal_labels: should be a list of labels")
    ideal = labels if ideal is None else [_label(one, "ideal_labels") for one in ideal]
    best = chain(sorted(ideal, reverse=True), [0.0] * len(labels))
    if any(own > most for own, most in zip(sorted(labels, reverse=True), best, strict=False)):
        raise BadRequest("ideal_labels: should include the candidates' own labels")

    frequency = record.get("frequency")
    if frequency is not None and (frequency := _number(frequency, "frequency")) < 0:
        raise BadRequest("frequency: should not be negative")
    query_id = default_id if record.get("id") in (None, "") else str(record["id"])
    return JudgedQuery(query_id, line, request, labels, ideal, frequency)


def _split_labels(candidates: list[Any]) -> tuple[list[Any], list[float]]:
    """Take the labels out of the candidates, and return both, with each id once."""
    kept: dict[object, tuple[Any, float]] = {}
    for index, candidate in enumerate(candidates):
        label, key = 0.0, None
        if isinstance(candidate, dict):
            label = _label(candidate.pop("label", None), f"candidates[{index}].label")
            candidate.pop("judged", None)
            key = candidate.get("id")
        earlier = kept.setdefault(index if key is None else str(key), (candidate, label))[1]
        if earlier != label:
            raise BadRequest(f'"{key}" is labelled both {earlier:g} and {label:g}; keep one')
    return [candidate for candidate, _ in kept.values()], [label for _, label in kept.values()]


def _label(value: object, place: str) -> float:
    if isinstance(value, str) and heading_key(value) in LABEL_WORDS:
        return LABEL_WORDS[heading_key(value)]
    if value is None or isinstance(value, bool):
        return float(bool(value))
    return max(_number(value, place), 0.0)  # As in trec_eval, a negative label gains nothing.


def _number(value: object, place: str) -> float:
    try:
        number = msgspec.convert(value, float, strict=False)
        if abs(number) < MAX_NUMBER:
            return number
    except (msgspec.ValidationError, OverflowError):
        pass
    raise BadRequest(f"{place}: should be a number, not {str(value)[:40]!r}")


def is_sorted_by_label(queries: Collection[JudgedQuery]) -> bool:
    mixed = [query.labels for query in queries if len(set(query.labels)) > 1]
    too_many_for_chance = sum(map(len, mixed)) >= 30
    return too_many_for_chance and any(
        all(labels == sorted(labels, reverse=best_first) for labels in mixed)
        for best_first in (True, False)
    )
