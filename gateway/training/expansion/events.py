"""Searches and clicks, from the gateway's log or from a spreadsheet."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import Connection

from gateway.clicks.reactions import shown_with_worth
from gateway.sheet_fields import BLANKS
from gateway.spreadsheets import open_sheet
from gateway.storage.log_reader import read_requests
from gateway.training.expansion.times import DateOrder, TimeColumn

REQUIRED = {
    "user": ("user_id", "customer_id", "customer", "visitor_id", "client_id", "session_id"),
    "time": ("timestamp", "datetime", "event_time", "created_at", "ts", "date"),
    "query": ("search_query", "query_text", "search_term", "search", "keywords"),
    "product": ("product_id", "clicked_product", "item_id", "item", "sku", "asin"),
}
OPTIONAL = {"locale": ("language", "lang"), "session": ("session_id",), "date": ("day",)}
NOBODY = BLANKS | {"anonymous", "guest", "(not set)"}


class Event(NamedTuple):
    """A search, or a click on one of its results. Whatever is unknown is ""."""

    user: str
    session: str
    time: float
    locale: str
    query: str
    """A click without one belongs to the search before it."""
    product: str


def events_in_log(connection: Connection, tenant: str) -> Iterator[Event]:
    for request in read_requests(connection, tenant):
        if request.shown == 0 and request.ids:  # With no results at all, it is worth learning from.
            continue
        if request.query.strip():
            shown = shown_with_worth(request) if request.events else ()
            who = request.user_hash or "", request.session_hash or ""
            for product in [item for item, worth in shown if worth] or [""]:
                yield Event(*who, request.time, request.locale or "", request.query, product)


def events_in_sheet(path: Path, date_order: DateOrder | None) -> Iterator[Event]:
    with open_sheet(path, REQUIRED, OPTIONAL) as sheet:
        times, rows = TimeColumn(sheet, date_order), []
        sessions_only = "session" in sheet.headings["user"].casefold()
        for line, cells in sheet:
            product = "" if cells["product"].casefold() in BLANKS else cells["product"]
            if cells["query"] or product:
                times.add(line, cells["time"], cells.get("date", ""))
                user, session = _known(cells["user"]), _known(cells.get("session", ""))
                who = ("", user) if sessions_only else (user, session)
                rows.append((*who, cells.get("locale", ""), cells["query"], product))
        seconds = times.seconds()
    for (user, session, locale, query, product), time in zip(rows, seconds, strict=True):
        yield Event(user, session, time, locale, query, product)


def _known(identifier: str) -> str:
    return "" if identifier.casefold() in NOBODY else identifier
