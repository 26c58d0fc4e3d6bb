"""Queries whose candidates have been judged. The labels are kept apart from the requests."""

import random
import sys
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, compress
from typing import Any, NamedTuple

import msgspec

from gateway.datasets.files import DataFile
from gateway.datasets.judgment_files import NO_COMPANIONS, Companions, read_records
from gateway.datasets.labels import (
    TRUST,
    LabelSource,
    label_source,
    read_label,
    read_number,
    word_scale,
)
from gateway.datasets.trec import is_qrels
from policies.errors import BadRequest
from policies.items.ranking import Ranking
from policies.request.rank_request import RankRequest
from policies.request.validation import validate

REQUEST_KEYS = ("query", "candidates", "locale", "attributes", "user", "private")


@dataclass
class JudgedQuery:
    id: str
    line: int
    request: RankRequest
    labels: list[float]
    """By each candidate's `index`. An irrelevant one has 0, as has one that was not judged."""
    ideal_labels: list[float]
    """Of everything judged for the query, among the candidates or not."""
    frequency: float | None
    judged: list[bool] = field(default_factory=list)
    """By `index`, whether the candidate has a label. Default: all have."""
    sources: list[LabelSource | None] = field(default_factory=list)
    """By `index`, who gave the label, where the file says."""
    lowest_label: float = 0.0
    """What the file writes for "irrelevant". It has been taken off every label."""
    stamps: list[str] = field(default_factory=list)
    """By `index`, what `judge` noted of the label's origin."""

    def __post_init__(self) -> None:
        self.judged = self.judged or [True] * len(self.labels)
        self.sources = self.sources or [None] * len(self.labels)
        self.stamps = self.stamps or [""] * len(self.labels)

    def labels_for(self, ranking: Ranking) -> list[float]:
        return [self.labels[item.index] for item in ranking]

    def with_candidates(self, items: Ranking) -> "JudgedQuery":
        """The same query with some of its candidates, or with all of them in another order."""
        candidates = [msgspec.structs.replace(item, index=at) for at, item in enumerate(items)]
        return replace(
            self,
            request=self.request.model_copy(update={"candidates": candidates}),
            labels=self.labels_for(items),
            judged=[self.judged[item.index] for item in items],
            sources=[self.sources[item.index] for item in items],
            stamps=[self.stamps[item.index] for item in items],
        )


class _Labelled(NamedTuple):
    candidate: Any
    label: float | None
    source: LabelSource | None
    stamp: str = ""


def read_judgments(
    file: DataFile,
    fields: Collection[str] = (),
    *,
    ordered: bool = True,
    companions: Companions = NO_COMPANIONS,
    lowest_label: float | None = None,
    dates: Collection[str] = (),
    needs_labels: bool = True,
) -> list[JudgedQuery]:
    """Read judgments in any layout. A table's headings are matched with the policy's `fields`.

    `ordered` is false where the order of the candidates plays no part. `lowest_label` means
    irrelevant; by default the labels tell it. `dates` are the fields known to hold dates. Without
    `needs_labels`, queries that nobody has judged are kept, and the file may have no label at all.
    """
    records = read_records(file, fields, dates, companions, needs_labels)
    try:
        words = word_scale([label for _, record in records for label in _written_labels(record)])
    except BadRequest as error:
        raise file.error(str(error)) from None
    by_id: dict[str, JudgedQuery] = {}
    for line, record in records:
        try:
            query = _read_query(record, str(len(by_id) + 1), line, words)
            if earlier := by_id.get(query.id):
                raise BadRequest(f'id: "{query.id}" is on line {earlier.line} too; change one')
        except BadRequest as error:
            raise file.error(str(error), line) from None
        by_id[query.id] = query
    queries = list(by_id.values())
    # Words, TREC's format and labels with a source or a stamp have a scale that starts at 0.
    if lowest_label is None and not (words or is_qrels(file)) and _starts_at_one(queries):
        # Blanks beside such labels may well be how the file says "irrelevant".
        lowest_label = float(all(all(query.judged) for query in queries if query.ideal_labels))
        meaning = "irrelevant" if lowest_label else "relevant, as some candidates have none"
        advice = f"if that is wrong, add --lowest-label {1 - lowest_label:g}"
        _note(file, f"has labels from 1 up, and 1 counts as {meaning}; {advice}")
    if lowest_label:
        queries = [_lowered(query, lowest_label) for query in queries]
    if needs_labels:
        queries = _labelled(file, queries)
    if ordered and is_sorted_by_label(queries):
        _note(
            file,
            "lists every query's candidates by label, which gives the labels away to input order, "
            "to ties and to training; list them in the search engine's order",
        )
    return queries


def _note(file: DataFile, message: str) -> None:
    print(f"warning: {file.path} {message}", file=sys.stderr)


def _labelled(file: DataFile, queries: list[JudgedQuery]) -> list[JudgedQuery]:
    if not any(any(query.ideal_labels) for query in queries):
        advice = 'give relevant candidates a "label" above 0'
        raise file.error(f"nothing in the file is judged relevant; {advice}")
    kept = [query for query in queries if query.ideal_labels or not query.labels]
    if left_out := len(queries) - len(kept):
        _note(file, f"has no label for {left_out:,} of its queries, which are left out")
    return kept


def _written_labels(record: dict[str, Any]) -> list[object]:
    candidates, ideal = (
        found if isinstance(found := record.get(key), list) else []
        for key in ("candidates", "ideal_labels")
    )
    return [*ideal, *(one.get("label") for one in candidates if isinstance(one, dict))]


def _starts_at_one(queries: Sequence[JudgedQuery]) -> bool:
    labels = {label for query in queries for label in query.ideal_labels}
    is_known = any(any(one.sources) or any(one.stamps) for one in queries)
    return len(labels) > 1 and min(labels) == 1 and not is_known


def _lowered(query: JudgedQuery, lowest: float) -> JudgedQuery:
    labels, ideal = (
        [max(round(label - lowest, 9), 0.0) for label in some]
        for some in (query.labels, query.ideal_labels)
    )
    return replace(query, labels=labels, ideal_labels=ideal, lowest_label=lowest)


def _read_query(
    record: dict[str, Any], default_id: str, line: int, words: Mapping[str, float]
) -> JudgedQuery:
    sent = {key: record[key] for key in REQUEST_KEYS if key in record}
    split: list[_Labelled] = []
    if isinstance(sent.get("candidates"), list):
        split = _split_labels(sent["candidates"], words)
        sent["candidates"] = [one.candidate for one in split]
    request = validate(RankRequest, sent)
    labels, judged = [one.label or 0.0 for one in split], [one.label is not None for one in split]

    ideal = list(compress(labels, judged))
    if (written := record.get("ideal_labels")) is not None:
        if not isinstance(written, list):
            raise BadRequest("ideal_labels: should be a list of labels")
        ideal = [read_label(one, words, "ideal_labels") or 0.0 for one in written]
    best = chain(sorted(ideal, reverse=True), [0.0] * len(labels))
    if any(own > most for own, most in zip(sorted(labels, reverse=True), best, strict=False)):
        raise BadRequest("ideal_labels: should include the candidates' own labels")
    # The list may leave out what is irrelevant, which still tells where the scale starts.
    if 0 not in ideal and 0 in compress(labels, judged):
        ideal.append(0.0)

    frequency = record.get("frequency")
    if frequency is not None and (frequency := read_number(frequency, "frequency")) < 0:
        raise BadRequest("frequency: should not be negative")
    query_id = default_id if record.get("id") in (None, "") else str(record["id"])
    sources, stamps = [one.source for one in split], [one.stamp for one in split]
    return JudgedQuery(
        query_id, line, request, labels, ideal, frequency, judged, sources, stamps=stamps
    )


def _split_labels(candidates: list[Any], words: Mapping[str, float]) -> list[_Labelled]:
    """Take the labels out of the candidates, and return both, with each id once."""
    kept: dict[object, _Labelled] = {}
    for index, candidate in enumerate(candidates):
        new, key = _Labelled(candidate, None, None), None
        if isinstance(candidate, dict):
            new, key = _take_label(candidate, words, f"candidates[{index}]"), candidate.get("id")
        slot = index if key is None else str(key)
        old = kept.setdefault(slot, new)
        if new.label is None:
            continue
        if old.label is None or TRUST[new.source] > TRUST[old.source]:
            kept[slot] = new._replace(candidate=old.candidate)
        elif new.source == old.source and new.label != old.label:
            raise BadRequest(f'"{key}" is labelled both {old.label:g} and {new.label:g}; keep one')
    return list(kept.values())


def _take_label(candidate: dict[str, Any], words: Mapping[str, float], place: str) -> _Labelled:
    label = read_label(candidate.pop("label", None), words, f"{place}.label")
    if candidate.pop("judged", None) is False and not label:
        label = None
    # Any other value is the item's own field, such as its supplier.
    if (source := label_source(candidate.get("source"))) or not candidate.get("source"):
        candidate.pop("source", None)
    stamp = str(candidate.pop("label_stamp", None) or "")
    return _Labelled(candidate, label, None if label is None else source, stamp)


def is_sorted_by_label(queries: Collection[JudgedQuery]) -> bool:
    given = (list(compress(query.labels, query.judged)) for query in queries)
    for listed in ([query.labels for query in queries], given):
        mixed = [labels for labels in listed if len(set(labels)) > 1]
        too_many_for_chance = sum(map(len, mixed)) >= 30
        if too_many_for_chance and any(
            all(labels == sorted(labels, reverse=best_first) for labels in mixed)
            for best_first in (True, False)
        ):
            return True
    return False


def shuffle_candidates(query: JudgedQuery) -> JudgedQuery:
    """Shuffle a query listed by label, as that order would break ties and choose who is scored."""
    items = query.request.candidates
    return query.with_candidates(random.Random(query.line).sample(items, len(items)))
