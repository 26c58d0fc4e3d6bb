"""A temporary database in which files of any size are checked and sorted before any is imported."""

import sqlite3
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby, islice
from operator import itemgetter
from typing import Any

import msgspec

from gateway.transfer.parts import ItemUpdate, Part
from gateway.transfer.searches import Assembler, Search

MAX_PARTS = 20_000
"""Of one search id, this many parts are put together at a time."""
PROGRESS_EVERY = 1000

_SCHEMA = """
    PRAGMA journal_mode = OFF;
    PRAGMA temp_store = FILE;
    PRAGMA cache_size = -32000;
    CREATE TABLE parts (search_id TEXT, time REAL, part BLOB);
    CREATE TABLE searches (time REAL, search BLOB);
    CREATE TABLE updates (id TEXT, time REAL, fields BLOB);
    CREATE TABLE items (id TEXT, time REAL, fields BLOB, PRIMARY KEY (id, time));
    CREATE TABLE sign_ins (client TEXT, user TEXT, PRIMARY KEY (client, user)) WITHOUT ROWID;
"""
_encode = msgspec.json.Encoder().encode
_decode_part = msgspec.json.Decoder(Part).decode
_decode_search = msgspec.json.Decoder(Search).decode


class Staging:
    def __init__(self) -> None:
        # With no name, SQLite unlinks its file at once, so not even a crash leaves raw ids behind.
        self._db = sqlite3.connect("")
        self._db.executescript(_SCHEMA)
        self._parts = self._updates = 0
        self.count = 0
        """The searches that were put together."""
        self.unusable = 0
        """The search ids of which no row could be used."""

    def close(self) -> None:
        self._db.close()

    def add(self, parts: Iterable[Part | ItemUpdate], on_progress: Callable[[], None]) -> None:
        for number, one in enumerate(parts):
            if isinstance(one, Part):
                row = one.search_id, one.time, _encode(one)
                self._db.execute("INSERT INTO parts VALUES (?, ?, ?)", row)
                self._parts += 1
                if one.client and one.user:
                    sign_in = one.client, one.user
                    self._db.execute("INSERT OR IGNORE INTO sign_ins VALUES (?, ?)", sign_in)
            else:
                row = one.id, one.time, _encode(one.fields)
                self._db.execute("INSERT INTO updates VALUES (?, ?, ?)", row)
                self._updates += 1
            if number % PROGRESS_EVERY == 0:
                on_progress()

    def assemble(self, assembler: Assembler, on_progress: Callable[[float], None]) -> None:
        rows = self._db.execute("SELECT search_id, part FROM parts ORDER BY 1, time, rowid")
        done = 0
        for number, (_, group) in enumerate(groupby(rows, itemgetter(0))):
            before = self.count
            while parts := [_decode_part(part) for _, part in islice(group, MAX_PARTS)]:
                done += len(parts)
                for search in assembler.searches(parts):
                    row = search.time, _encode(search)
                    self._db.execute("INSERT INTO searches VALUES (?, ?)", row)
                    self.count += 1
            self.unusable += self.count == before
            if number % PROGRESS_EVERY == 0:
                on_progress(done / self._parts)
        self._db.execute("DROP TABLE parts")
        self._accumulate_updates()

    def searches(self) -> Iterator[Search]:
        """In order of time, with the fields that their items had then."""
        for (stored,) in self._db.execute("SELECT search FROM searches ORDER BY time, rowid"):
            search = _decode_search(stored)
            if search.client and not search.user:
                search.user = self._user_of(search)
            for item in filter(None, search.page or ()) if self._updates else ():
                item.fields = self._fields_at(item.id, search.time) | (item.fields or {})
            yield search

    def _user_of(self, search: Search) -> str:
        """Who made a search that names only its client, so that erasing them finds it."""
        signed_in = "SELECT user FROM sign_ins WHERE client = ? LIMIT 2"
        users: list[str] = [user for (user,) in self._db.execute(signed_in, (search.client,))]
        if len(users) == 1:
            return users[0]
        # On a shared device it is anonymous, and is erased with the user of its session.
        return "" if users and search.session else search.client

    def _accumulate_updates(self) -> None:
        """An update may name only the fields that changed."""
        rows = self._db.execute("SELECT id, time, fields FROM updates ORDER BY 1, 2, rowid")
        for item, updates in groupby(rows, itemgetter(0)):
            fields: dict[str, Any] = {}
            for _, time, changed in updates:
                fields |= msgspec.json.decode(changed)
                row = item, time, _encode(fields)
                self._db.execute("INSERT OR REPLACE INTO items VALUES (?, ?, ?)", row)

    def _fields_at(self, item: str, time: float) -> dict[str, Any]:
        latest = "SELECT fields FROM items WHERE id = ? AND time <= ? ORDER BY time DESC LIMIT 1"
        row = self._db.execute(latest, (item, time)).fetchone()
        return msgspec.json.decode(row[0], type=dict) if row else {}
