"""Tells the layout of judgments, and joins them with the files of their queries and items."""

import re
import sys
from collections.abc import Collection, Iterator, Mapping
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import msgspec

from gateway.datasets.files import DataFile
from gateway.datasets.judgment_exports import read_export
from gateway.datasets.judgment_sheets import QUERY_HEADINGS, read_catalogue, read_sheet
from gateway.datasets.labels import TRUST, label_source
from gateway.datasets.spreadsheets import MissingColumns, heading_key, open_sheet
from gateway.datasets.trec import (
    Records,
    filled_lines,
    is_qrels,
    read_qrels,
    read_run,
    tagged_topics,
)
from policies.errors import BadRequest
from policies.request.json_body import read_object
from policies.request.search import normalised, normalised_locale

ID_KEYS = ("id", "_id", "doc_id", "docid", "docId", "docno", "product_id", "item_id")
TOPIC_ID_KEYS = ("query_id", "qid", "id", "_id", "topic")
TOPIC_KEYS = ("query", *QUERY_HEADINGS, "text", "title")
LABEL_KEYS = ("label", "source", "judged", "label_stamp")
LOCALE_KEYS = ("locale", "productlocale")


class Companions(NamedTuple):
    """The files that give what a file of bare labels lacks."""

    topics: DataFile | None = None
    """Each query's text, by its id."""
    run: DataFile | None = None
    """Each query's candidates, in the search engine's order."""
    candidates: DataFile | None = None
    """The items' fields: by id, or for each query in the search engine's order."""


NO_COMPANIONS = Companions()


def read_records(
    file: DataFile,
    fields: Collection[str],
    dates: Collection[str],
    companions: Companions,
    needs_labels: bool = True,
) -> Records:
    records = (
        read_qrels(file) if is_qrels(file) else _read_queries(file, fields, dates, needs_labels)
    )
    if companions.topics:
        topics = _read_topics(companions.topics)
        for _, record in records:
            if text := topics.get(str(record.get("id"))):
                record["query"] = text
    if companions.run:
        records = _with_results(records, read_run(companions.run), companions.run)
    if companions.candidates:
        records = _with_candidates(records, companions, fields, dates)
    for line, record in records:
        if "query" not in record and record.get("id") is not None:
            advice = "--topics lacks it" if companions.topics else "name the --topics file"
            raise file.error(f'query "{record["id"]}" has no text; {advice}', line)
    return records


def _read_queries(
    file: DataFile, fields: Collection[str], dates: Collection[str], needs_labels: bool
) -> Records:
    if not is_json(file):
        try:
            return list(read_sheet(file, fields, dates))
        except MissingColumns:
            if not needs_labels and (results := _results_in(file, fields, dates)):
                return results
            if file.is_workbook or not re.search(r"\.(nd)?jsonl?\b", str(file.path).lower()[-12:]):
                raise
    records = list(json_objects(file))
    try:
        return (len(records) == 1 and read_export(records[0][1])) or records
    except BadRequest as error:
        raise file.error(str(error)) from None


def is_json(file: DataFile) -> bool:
    start = "" if file.is_workbook else "".join(text for _, text in islice(filled_lines(file), 2))
    return bool(re.match(r"\[?\s*\{", start))


def json_objects(file: DataFile) -> Iterator[tuple[int, dict[str, Any]]]:
    """Read JSON Lines, or one document that is an object or a list of them."""
    for count, (line, text) in enumerate(filled_lines(file)):
        try:
            yield line, read_object(text.encode(errors="replace"))
        except BadRequest as error:
            if not count and (whole := _whole_document(file)):
                yield from ((0, one) for one in whole)
                return
            cause = str(error).replace("The body", "The line").rstrip(".")
            raise file.error(f"{cause}. Write one JSON object on each line.", line) from None


def _whole_document(file: DataFile) -> list[dict[str, Any]]:
    try:
        found = msgspec.json.decode("".join(file.lines()))
    except (msgspec.DecodeError, RecursionError):
        return []
    objects = found if isinstance(found, list) else [found]
    return objects if all(isinstance(one, dict) for one in objects) else []


def _first(record: dict[str, Any], keys: Collection[str]) -> str | None:
    return next((str(record[key]) for key in keys if record.get(key) is not None), None)


def _read_topics(file: DataFile) -> Mapping[Any, str | None]:
    if is_json(file):
        objects = (one for _, one in json_objects(file))
        return {_first(one, TOPIC_ID_KEYS): _first(one, TOPIC_KEYS) for one in objects}
    try:
        sheet = open_sheet(file, {"query_id": TOPIC_ID_KEYS, "query": TOPIC_KEYS}, {})
    except MissingColumns:
        if file.is_workbook:
            raise
        return tagged_topics("".join(file.lines())) or dict(_ids_and_texts(file, r"[\s:,;]"))
    return {cells["query_id"]: cells["query"] for _, cells in sheet}


def _ids_and_texts(file: DataFile, separator: str) -> Iterator[tuple[str, str]]:
    """Read lines of an id and a text with no header, as MS MARCO's files have."""
    for line, text in filled_lines(file):
        if not text.strip(",;"):
            continue
        key, *rest = re.split("\t" if "\t" in text else separator, text, maxsplit=1)
        if not rest:
            raise file.error("give a header with an id column, or an id, a tab and a text", line)
        yield _unquoted(key.strip()), _unquoted(rest[0].strip())


def _unquoted(text: str) -> str:
    """Undo a spreadsheet's quoting. A text that only starts with a quotation stays as it is."""
    is_quoted = re.fullmatch(r'"[^"]*(""[^"]*)*"', text)
    return text[1:-1].replace('""', '"') if is_quoted else text


def _candidates(record: dict[str, Any]) -> list[dict[str, Any]]:
    listed = record.get("candidates")
    return [one for one in listed if isinstance(one, dict)] if isinstance(listed, list) else []


def _with_results(judged: Records, results: Records, file: DataFile) -> Records:
    """Make each query's results its candidates. What else was judged goes to the ideal ranking."""
    by_id = {str(one["id"]): one for _, one in results if one.get("id") is not None}
    by_text: dict[str, list[dict[str, Any]]] = {}
    for _, one in reversed(results):
        if "query" in one:
            by_text.setdefault(normalised(str(one["query"])), []).append(one)
    joined: Records = []
    for line, record in judged:
        # By text where both have it, as two tools may number the same queries differently.
        if by_text and "query" in record:
            same = by_text.get(normalised(str(record["query"])), [])
            found = max(same, key=partial(_likeness, record), default=None)
        else:
            found = by_id.get(str(record.get("id")))
        if found:
            known = _by_item(record)
            ideal = [one["label"] for one, *_ in known.values() if one.get("label") is not None]
            # An item that was judged twice stays twice, to be merged or refused as in any file.
            candidates = [
                _merged(opinion, _without(one, LABEL_KEYS)) | {"score": one.get("score")}
                for one in _candidates(found)
                for opinion in known.get(str(one.get("id")), [{}])
            ]
            given = {key: value for key, value in record.items() if value is not None}
            joined.append(
                (line, found | {"ideal_labels": ideal} | given | {"candidates": candidates})
            )
    _check_matches(file, len(joined), len(judged), "judged queries", "are left out")
    return joined


def _likeness(record: dict[str, Any], other: dict[str, Any]) -> tuple[int, bool, bool]:
    same_id = str(record.get("id")) == str(other.get("id"))
    return _locale_fit(record, other), record["query"] == other["query"], same_id


def _locale_fit(record: dict[str, Any], other: dict[str, Any]) -> int:
    """2 if a query and another, or an item's fields, have one locale, and 1 for one language."""
    named = (value for key, value in other.items() if heading_key(key) in LOCALE_KEYS)
    own, theirs = (
        normalised_locale(str(one or "")) for one in (record.get("locale"), next(named, None))
    )
    return (own == theirs) + (own.partition("-")[0] == theirs.partition("-")[0])


def _by_item(record: dict[str, Any]) -> dict[object, list[dict[str, Any]]]:
    """Each item's judgments, starting with the one that counts."""

    def trust(one: dict[str, Any]) -> tuple[bool, int]:
        return one.get("label") not in (None, ""), TRUST[label_source(one.get("source"))]

    found: dict[object, list[dict[str, Any]]] = {}
    for at, one in enumerate(sorted(_candidates(record), key=trust, reverse=True)):
        found.setdefault(at if one.get("id") is None else str(one["id"]), []).append(one)
    return found


def _with_candidates(
    records: Records, companions: Companions, fields: Collection[str], dates: Collection[str]
) -> Records:
    file = companions.candidates
    assert file
    wanted = {str(one.get("id")) for _, record in records for one in _candidates(record)}
    # A catalogue may have an item once for each locale. Each comes after what names its locale.
    items: dict[str, list[tuple[dict[str, Any], dict[str, Any]]]] = {}
    if results := _results_in(file, fields, dates):
        if not companions.run:
            return _with_results(records, results, file)
        for _, record in results:
            for one in _candidates(record):
                items.setdefault(str(one.get("id")), []).append((record, one))
    else:
        for key, its_fields in _read_items(file, wanted, fields, dates):
            items.setdefault(key, []).append((its_fields, {"fields": its_fields}))
    for _, record in records:
        for one in _candidates(record):
            *others, (_, item) = versions = items.get(str(one.get("id")), [({}, {})])
            if others:
                _, item = max(versions[::-1], key=lambda pair: _locale_fit(record, pair[0]))
            one.update(_merged(_without(item, (*LABEL_KEYS, "score")), one))
    _check_matches(file, len(wanted & items.keys()), len(wanted), "items", "have no fields")
    return records


def _merged(base: dict[str, Any], preferred: dict[str, Any]) -> dict[str, Any]:
    """One candidate from two files' records of it, with the fields of both. Blanks give way."""
    merged = base | {key: one for key, one in preferred.items() if one not in (None, "", {})}
    if isinstance(base.get("fields"), dict) and isinstance(preferred.get("fields"), dict):
        merged["fields"] = _merged(base["fields"], preferred["fields"])
    return merged


def _without(record: dict[str, Any], keys: Collection[str]) -> dict[str, Any]:
    return {key: value for key, value in record.items() if key not in keys}


def _results_in(file: DataFile, fields: Collection[str], dates: Collection[str]) -> Records:
    """The file's queries with their candidates. Empty if it is a plain list of items."""
    if is_json(file):
        return list(json_objects(file)) if "candidates" in next(json_objects(file))[1] else []
    try:
        return list(read_sheet(file, fields, dates, labelled=False))
    except MissingColumns:
        return []


def _read_items(
    file: DataFile, wanted: Collection[str], fields: Collection[str], dates: Collection[str]
) -> list[tuple[str, dict[str, Any]]]:
    """The wanted items' ids and fields."""
    if is_json(file):
        objects = ((_first(one, ID_KEYS), one) for _, one in json_objects(file))
        return [(key, _fields_of(one)) for key, one in objects if key and key in wanted]
    try:
        return list(read_catalogue(file, wanted, fields, dates))
    except MissingColumns:
        if file.is_workbook:
            raise
        return [(key, {"text": text}) for key, text in _ids_and_texts(file, "\t") if key in wanted]


def _fields_of(item: dict[str, Any]) -> dict[str, Any]:
    """An item's fields, be it flat, a candidate, a search hit or a document for Anserini."""
    for key in ("_source", "fields"):
        if isinstance(item.get(key), dict):
            return dict(item[key])
    names = {"contents": "text"}
    return {names.get(key, key): value for key, value in item.items() if key not in ID_KEYS}


def _check_matches(file: DataFile, found: int, wanted: int, kind: str, fate: str) -> None:
    if not found:
        raise file.error(f"it has none of the {wanted:,} {kind}; both files need the same ids")
    if found < wanted:
        lack = f"lacks {wanted - found:,} of the {wanted:,} {kind}, which {fate}"
        print(f"warning: {file.path} {lack}", file=sys.stderr)
