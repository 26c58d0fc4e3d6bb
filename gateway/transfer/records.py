"""Reads JSON records: User Behavior Insights (UBI) queries and events, and Metarank's events."""

import json
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

import msgspec

from gateway.datasets.files import DataFile
from gateway.datasets.spreadsheets import heading_key
from gateway.transfer.attributes import AttributeReader
from gateway.transfer.layout import why_no_field
from gateway.transfer.paging import read_paging
from gateway.transfer.parts import (
    Event,
    Findings,
    ItemUpdate,
    Part,
    Place,
    Shown,
    Source,
    Unusable,
    read_id,
    read_item_id,
    read_past_time,
    read_person,
    read_position,
)
from policies.items.values import to_number

Record = dict[str, Any]

ACTIONS = {
    **dict.fromkeys(("click", "itemclick", "productclick", "resultclick", "clickthrough"), "click"),
    **dict.fromkeys(("cart", "addtocart", "addtobasket"), "cart"),
    **dict.fromkeys(("purchase", "buy", "order"), "purchase"),
}
SEARCH_ACTIONS = {"search", "onsearch"}
QUERY_FIELDS = ("query", "search_query", "q")
MAX_APPLICATIONS = 1000
OTHER_ACTION = "it is no impression, click, cart or purchase of a result"

_BETWEEN_RECORDS = re.compile(r"[\s,\[\]]*")


def holds_json(file: DataFile) -> bool:
    if file.is_workbook or file.is_parquet:
        return False
    first = next(filter(str.strip, file.lines()), "")
    return bool(re.match(r"\s*(\[\s*$|\[?\s*\{)", first))


class RecordReader:
    def __init__(
        self, file: DataFile, findings: Findings, attributes: AttributeReader, tenant: str
    ) -> None:
        self._file, self._findings, self._tenant = file, findings, tenant
        self._impersonal = attributes.impersonal
        self._sources: dict[str | None, int] = {}

    def parts(self) -> Iterator[Part | ItemUpdate]:
        known = False
        for line, record in _records(self._file):
            record = _object(record.get("_source") or record.get("doc")) or record
            if len(record) == 1 and ("index" in record or "create" in record):
                continue  # A bulk file's action line.
            is_ubi = "query_id" in record or "action_name" in record or "user_query" in record
            place = Place(self._source(str(record.get("application")) if is_ubi else None), line)
            known |= is_ubi or "event" in record
            try:
                yield self._ubi(record, place) if is_ubi else self._metarank(record, place)
            except Unusable as cause:
                self._findings.pass_over(str(cause), [place])
                own = record.get("id") if record.get("event") == "ranking" else None
                if search_id := read_id(record.get("query_id", own)):
                    yield Part(search_id, place)
        if not known:
            raise self._file.error(
                "the file is JSON, but holds neither UBI's nor Metarank's events"
            )

    def _source(self, application: str | None) -> int:
        """Each UBI application counts positions in its own way."""
        if application and application not in self._sources:
            application = application if len(self._sources) < MAX_APPLICATIONS else ""
        if application not in self._sources:
            source = Source(str(self._file.path), has_one_time=application is None)
            self._sources[application] = self._findings.add_source(source)
        return self._sources[application]

    def _ubi(self, record: Record, place: Place) -> Part:
        action = heading_key(str(record.get("action_name") or ""))
        is_event = action or "action_name" in record or "event_attributes" in record
        if is_event and action not in (*ACTIONS, *SEARCH_ACTIONS, "impression"):
            raise Unusable(OTHER_ACTION)
        if not (search_id := read_id(record.get("query_id"))):
            raise Unusable("it has no query_id")
        details = _object(record.get("event_attributes"))
        part = Part(
            search_id,
            place,
            read_past_time(record.get("timestamp")),
            _text(record.get("user_query")),
            read_person(record.get("user_id") or details.get("user_id")),
            read_person(record.get("session_id") or details.get("session_id")),
            read_person(record.get("client_id")),
        )
        if not action:
            part.attributes = self._impersonal(_object(record.get("query_attributes")))
            part.locale = _text(part.attributes.pop("locale", ""))
            hits = record.get("query_response_hit_ids", record.get("query_response_object_ids"))
            if isinstance(hits, list):
                part.hits = [Shown(read_item_id(one), None, place) for one in hits]
            self._add_paging(part)
        elif action in SEARCH_ACTIONS:
            part.typed = _text(record.get("message")) or part.query
        else:
            item = read_item_id(_object(details.get("object")).get("object_id"))
            ordinal = _object(details.get("position")).get("ordinal")
            position = read_position(_object(ordinal).get("index", ordinal))
            if ACTIONS.get(action) in (None, "click"):  # A cart's may be no place in the results.
                self._findings.sources[place.source].count_position(position)
            if action == "impression":
                part.shown = [Shown(item, position, place)]
            else:
                part.events = [Event(item, ACTIONS[action], part.time, place, position)]
        return part

    def _metarank(self, record: Record, place: Place) -> Part | ItemUpdate:
        kind, fields = record.get("event"), _fields(record)
        if record.get("tenant") not in (None, "default", self._tenant):
            raise Unusable("it names another tenant")
        if kind not in ("item", "metadata", "ranking", "interaction"):
            raise Unusable("it is no ranking, interaction or item")
        at = read_past_time(record.get("timestamp"))
        if kind in ("item", "metadata"):
            self._findings.add_fields(fields)
            return ItemUpdate(read_item_id(record.get("item")), at, fields)
        if not (search_id := read_id(record.get("id" if kind == "ranking" else "ranking"))):
            raise Unusable("it names no ranking")
        user, session = read_person(record.get("user")), read_person(record.get("session"))
        part = Part(search_id, place, at, user=user, session=session)
        if kind == "interaction":
            if not (action := ACTIONS.get(heading_key(str(record.get("type"))))):
                raise Unusable(OTHER_ACTION)
            part.events = [Event(read_item_id(record.get("item")), action, at, place)]
        elif isinstance(items := record.get("items"), list):
            part.query = next((_text(fields.pop(one)) for one in QUERY_FIELDS if one in fields), "")
            part.locale, part.attributes = _text(fields.pop("locale", "")), self._impersonal(fields)
            part.hits = [self._ranked(_object(one), place) for one in items]
            self._add_paging(part)
        else:
            raise Unusable("its items are no list")
        return part

    def _add_paging(self, part: Part) -> None:
        part.page_number, part.offset = read_paging(part.attributes)
        self._findings.sources[part.place.source].count_page(part)

    def _ranked(self, item: Record, place: Place) -> Shown:
        fields = _fields(item)
        score = to_number(fields.pop("relevancy", item.get("relevancy")))
        for name in list(fields):  # They come with the search, so they may tell how it went.
            if reason := why_no_field(name):
                self._findings.columns_left_out[name] = reason
                del fields[name]
        self._findings.add_fields(fields)
        return Shown(read_item_id(item.get("id")), None, place, fields or None, score)


def _records(file: DataFile) -> Iterator[tuple[int, Record]]:
    """Stream a record a line. From a line that is no whole record on, read the rest at once."""
    lines = file.lines()
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            yield number, msgspec.json.decode(line, type=dict)
        except (msgspec.DecodeError, RecursionError):
            if line.startswith('{"') and line.rstrip().endswith("}"):  # Such as one with NaN.
                yield from _spread_records(file, line, number)
            else:
                yield from _spread_records(file, "".join(chain([line], lines)), number)


def _spread_records(file: DataFile, text: str, first_line: int) -> Iterator[tuple[int, Record]]:
    """Read records that are indented, or in an array."""
    decoder = json.JSONDecoder(parse_constant=lambda _: None)
    line, counted, at = first_line, 0, 0
    while (gap := _BETWEEN_RECORDS.match(text, at)) and (start := gap.end()) < len(text):
        line, counted = line + text.count("\n", counted, start), start
        try:
            record, at = decoder.raw_decode(text, start)
            # Half of a surrogate pair, as left by cutting an emoji, cannot be stored.
            whole = json.dumps(record, ensure_ascii=False).encode(errors="replace")
            yield line, msgspec.json.decode(whole, type=dict)
        except (ValueError, RecursionError, msgspec.DecodeError) as error:
            reason = getattr(error, "msg", error)
            raise file.error(f"the record is no valid JSON object: {reason}", line) from None


def _object(value: object) -> Record:
    return value if isinstance(value, dict) else {}


def _text(value: object) -> str:
    return str(value).strip() if type(value) in (str, int, float) else ""


def _fields(record: Record) -> Record:
    listed = record.get("fields")
    pairs = map(_object, listed if isinstance(listed, list) else ())
    return {str(one["name"]): one["value"] for one in pairs if "name" in one and "value" in one}
