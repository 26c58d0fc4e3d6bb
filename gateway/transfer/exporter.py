"""Writes a tenant's log in the layout that `import` reads, in constant memory."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from io import TextIOWrapper
from itertools import islice
from typing import Any, BinaryIO

import msgspec
from sqlalchemy import Connection

from gateway.datasets.spreadsheets import keep_apostrophes, write_csv
from gateway.reports.search_quality.sums import is_reported
from gateway.storage.log_entries import GAP
from gateway.storage.log_reader import LoggedEvent, LoggedRequest, read_requests
from gateway.storage.pseudonyms import Pseudonyms
from gateway.transfer.layout import EVENT_TYPES, SERVING_COLUMNS, exported_hash

COLUMNS = {
    "search_id": "string",
    "time": "timestamp",
    "query": "string",
    "id": "string",
    "position": "int64",
    **dict.fromkeys(EVENT_TYPES, "int8"),
    "value": "double",
    "dwell_ms": "double",
    **dict.fromkeys(("user_id", "session_id", "locale", "request_attributes"), "string"),
    **dict.fromkeys(("item_fields", *SERVING_COLUMNS), "string"),
}
"""With their types in Parquet."""
ROW_GROUP_ROWS = 50_000

Row = tuple[Any, ...]


class Export:
    def __init__(
        self,
        tenant: str,
        start: float,
        pseudonyms: Pseudonyms,
        on_progress: Callable[[float], None],
    ) -> None:
        self._tenant, self._start, self._pseudonyms = tenant, start, pseudonyms
        self._on_progress = on_progress
        self.searches = self.rows = 0

    def read(self, connection: Connection) -> Iterator[Row]:
        """Oldest first, without the searches that nobody saw."""
        end, first = time.time(), None
        captures = read_requests(
            connection, self._tenant, start=self._start, end=end, captured=True
        )
        captured = next(captures, None)
        for search in read_requests(connection, self._tenant, start=self._start, end=end):
            while captured and (captured.time, captured.seq) < (search.time, search.seq):
                captured = next(captures, None)
            if is_reported(search):
                capture = captured.capture if captured and captured.seq == search.seq else None
                rows = list(self._rows(search, _fields_by_id(capture)))
                self.searches, self.rows = self.searches + 1, self.rows + len(rows)
                first = first or search.time
                if self.searches % 1000 == 0:
                    self._on_progress((search.time - first) / (end - first))
                yield from rows

    def _rows(self, search: LoggedRequest, fields: dict[str, str]) -> Iterator[Row]:
        before = search.request_id, datetime.fromtimestamp(search.time, UTC), search.query
        about = (
            exported_hash(self._pseudonyms, self._tenant, search.user_hash),
            exported_hash(self._pseudonyms, self._tenant, search.session_hash),
            search.locale,
            _json(search.attributes),
        )
        exposure = search.experiment
        served = search.pipeline, search.policy_version
        after = *served, exposure and exposure.name, exposure and exposure.arm
        events = defaultdict(list)
        for event in search.events:
            events[event.id].append(event)
        for position, (named, item) in enumerate(search.shown_ids, search.page_offset + 1):
            if item != GAP:
                outcome = _outcome(events.pop(named)) if named in events else _NOTHING
                yield *before, item, position, *outcome, *about, fields.get(named), *after
        if not search.has_results:
            yield *before, None, None, *_NOTHING, *about, None, *after


def _outcome(events: list[LoggedEvent]) -> Row:
    """Whether each type of event happened, the purchase's value or else the cart's, and dwell.

    An event that was sent again counts once, as in experiments.
    """
    types = {event.type for event in events}
    valued = "purchase" if "purchase" in types else "cart"
    values = [one.value for one in events if one.type == valued and one.value is not None]
    dwells = [one.dwell_ms for one in events if one.type == "click" and one.dwell_ms is not None]
    happened = (int(name in types) for name in EVENT_TYPES)
    return *happened, max(values, default=None), max(dwells, default=None)


_NOTHING = _outcome([])


def _json(value: dict[str, Any]) -> str | None:
    return msgspec.json.encode(value).decode() if value else None


def _fields_by_id(capture: bytes | None) -> dict[str, str]:
    candidates = msgspec.json.decode(capture)["candidates"] if capture else ()
    return {
        str(index if one["id"] is None else one["id"]): _json(one["fields"]) or "{}"
        for index, one in enumerate(candidates)
    }


def save_as_csv(stream: BinaryIO, rows: Iterable[Row]) -> None:
    def cell(value: object) -> object:
        if type(value) is str:
            return keep_apostrophes(value.strip())
        return value.isoformat() if type(value) is datetime else value

    # Excel reads UTF-8 only after a byte-order mark.
    text = TextIOWrapper(stream, "utf-8-sig", newline="")
    write_csv(text, list(COLUMNS), (list(map(cell, row)) for row in rows))
    text.detach()


def save_as_parquet(stream: BinaryIO, rows: Iterable[Row]) -> None:
    import pyarrow as pa
    from pyarrow.parquet import ParquetWriter

    types = COLUMNS | {"time": pa.timestamp("us", "UTC")}
    schema, rows = pa.schema(types.items()), iter(rows)
    with ParquetWriter(stream, schema) as writer:
        while group := list(islice(rows, ROW_GROUP_ROWS)):
            writer.write_batch(pa.record_batch(list(zip(*group, strict=True)), schema=schema))
