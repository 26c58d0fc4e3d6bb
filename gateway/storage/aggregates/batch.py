"""One step of aggregation, as an aggregate sees it: changes to read, and writes to queue."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from sqlalchemy import Connection, Executable, Table, bindparam, delete, select
from xxhash import xxh3_64_intdigest

from gateway.storage.aggregates.changes import Change
from gateway.storage.aggregates.cursor import Cursor
from gateway.storage.sql import Rows, add_up, among, upsert
from gateway.storage.tables import keyed_state

Write = Callable[[Connection], object]


@dataclass
class Batch:
    """The writes run later, in order, in one short transaction with the cursor, or not at all.

    So an aggregate keeps nothing in memory between batches, and does not see its own writes.
    """

    connection: Connection
    """For reading. No other batch commits between these reads and this batch's commit."""
    changes: Sequence[Change]
    """Erasures, then changes to earlier searches, then new searches in the log's order."""
    cursor: Cursor
    """Where the log stands once this batch is in. Leave out any later rows that you read."""
    version: int
    """Higher than that of any earlier batch."""
    rows: int
    """About how many rows this batch should take on."""
    unfinished: bool = False
    """Set it to be called again even if the log has not grown."""
    writes: list[Write] = field(default_factory=list)
    shared: dict[str, Any] = field(default_factory=dict)
    """What several aggregates need, worked out by the first."""

    def add(self, table: Table, rows: Rows) -> None:
        """Add to the rows' counters, from 0 if they are new. Of `expires`, the later is kept."""
        self.writes.append(partial(add_up, table=table, rows=rows))

    def upsert(self, table: Table, rows: Rows) -> None:
        self.writes.append(partial(upsert, table=table, rows=rows))

    def delete(self, table: Table, rows: Rows) -> None:
        """Delete the rows that have these primary keys."""
        if keys := [{c.name: row[c.name] for c in table.primary_key} for row in rows]:
            each = delete(table).where(*(c == bindparam(c.name) for c in table.primary_key))
            self.writes.append(lambda connection: connection.execute(each, keys))

    def execute(self, statement: Executable) -> None:
        self.writes.append(lambda connection: connection.execute(statement))

    def read_state(self, keys: Collection[int]) -> dict[int, bytes]:
        """Read keyed state, such as what one shopper has added so far. See `state_key`."""
        chosen = among(self.connection, keyed_state.c.key, keys)
        rows = self.connection.execute(select(keyed_state.c.key, keyed_state.c.value).where(chosen))
        return dict(rows.all())

    def write_state(self, entries: Collection[tuple[int, bytes, float]]) -> None:
        """Store keyed state: a key, its value, and when it is to be deleted."""
        rows = [{"key": key, "value": value, "expires": at} for key, value, at in sorted(entries)]
        self.upsert(keyed_state, rows)

    def delete_state(self, keys: Collection[int]) -> None:
        if keys:
            self.execute(delete(keyed_state).where(among(self.connection, keyed_state.c.key, keys)))


Aggregate = Callable[[Batch], None]


def state_key(text: str) -> int:
    """Hash text to a key that fits a BIGINT. Begin the text with the aggregate's name."""
    return xxh3_64_intdigest(text.encode(errors="replace")) - 2**63
