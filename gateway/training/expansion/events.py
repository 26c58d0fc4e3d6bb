"""Searches and clicks, from the gateway's log or from a spreadsheet."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from sqlalchemy import Connection

from gateway.clicks.reactions import shown_with_worth
from gateway.datasets.files import DataFile
from gateway.datasets.sheet_fields import BLANKS
from gateway.datasets.spreadsheets import Row, Sheet, open_sheet
from gateway.datasets.times import read_times
from gateway.storage.log_reader import read_requests
from policies.items.values import DateOrder

REQUIRED = {
    "user": ("user_id", "customer_id", "customer", "visitor_id", "client_id", "session_id"),
    "time": ("timestamp", "datetime", "event_time", "created_at", "ts", "date"),
    "query": ("search_query", "query_text", "search_term", "search", "keywords"),
    "product": ("product_id", "clicked_product", "item_id", "item", "sku", "asin"),
}
OPTIONAL = {"locale": ("language", "lang"), "session": ("session_id",), "date": ("day",)}
EMPTY_CELLS = BLANKS | {"(not set)", r"\n", r"\\n", "<na>"}
ANONYMOUS_USERS = EMPTY_CELLS | {"anonymous", "guest", "0", "-1"}

_COLUMNS = "user", "session", "time", "date", "locale", "query", "product"
_TIME_OF_DAY = re.compile(r"\d\d?:")
ROUNDED = re.compile(r"\d(?:[.,]\d{1,7})?E\+(?:09|[1-9]\d)", re.IGNORECASE)


class SearchEvent(NamedTuple):
    """A search, or a click on one of its results. Whatever is unknown is ""."""

    user: str
    session: str
    time: float
    locale: str
    query: str
    """A click without one belongs to the search before it."""
    product: str


def events_in_log(connection: Connection, tenant: str) -> Iterator[SearchEvent]:
    for request in read_requests(connection, tenant):
        if request.shown == 0 and request.ids:  # Nobody saw it. One with no results is kept.
            continue
        if request.query.strip():
            shown = shown_with_worth(request) if request.events else ()
            who = request.user_hash or "", request.session_hash or ""
            for product in [item for item, worth in shown if worth] or [""]:
                yield SearchEvent(*who, request.time, request.locale or "", request.query, product)


def events_in_sheet(file: DataFile, date_order: DateOrder | None) -> Iterator[SearchEvent]:
    rows = []
    times: dict[str, int] = {}
    sheet = open_sheet(file, REQUIRED, OPTIONAL)
    sessions_only = "session" in sheet.headings["user"].casefold()
    for row in sheet:
        user, session, time, date, locale, query, product = (
            _cell(sheet, row, column) for column in _COLUMNS
        )
        if query or product:
            if date and _TIME_OF_DAY.match(time):
                time = f"{date} {time}"
            times.setdefault(time, row.line)
            who = ("", user) if sessions_only else (user, session)
            rows.append((*who, time, locale, query, product))
    seconds = read_times(sheet, times, date_order)
    for user, session, time, locale, query, product in rows:
        yield SearchEvent(user, session, seconds[time], locale, query, product)


def _cell(sheet: Sheet, row: Row, column: str) -> str:
    text = row.cells.get(column, "")
    # Refuse ids that a spreadsheet has rounded, which would merge different products or people.
    if column != "query" and ROUNDED.fullmatch(text):
        advice = "export it again, and keep the column as text in a spreadsheet"
        raise sheet.error(f'"{text}" has lost its last digits; {advice}', row.line, column)
    return (
        ""
        if text.casefold() in (ANONYMOUS_USERS if column in ("user", "session") else EMPTY_CELLS)
        else text
    )
