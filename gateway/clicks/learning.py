"""Keeps the statistics of the tenants that use them in step with the database."""

import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from sqlalchemy import Connection, func, select

from gateway.storage.clock import DAY_S
from gateway.storage.database import Database
from gateway.storage.errors import StorageUnavailable
from gateway.storage.log_reader import Cursor
from gateway.storage.periodic import PeriodicTask
from gateway.storage.tables import erasures, feedback, requests
from policies.policy import Policy
from policies.run.click_stats import ClickStatistics, NoClicks

if TYPE_CHECKING:
    from gateway.clicks.reader import ClickLogReader
    from gateway.clicks.statistics import ClickStore

INTERVAL_S = 0.4
# A round stops after these times, so that a backlog leaves most of the processor to requests.
NEW_S = 0.5
PAST_S = 0.15
ROUND_TIMEOUT_S = 30
COMMAND_WAIT_S = 20
# An erasure is applied again for this long, since its rows may be read before they are all deleted.
ERASING_S = 10

_ENDS = select(
    *(
        select(func.coalesce(func.max(table.c.seq), 0)).scalar_subquery()
        for table in (requests, feedback)
    )
)


class ClickLearning:
    """Follows the log in one of the database's reading threads. Each worker does so by itself."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._readers: WeakKeyDictionary[ClickStore, ClickLogReader] = WeakKeyDictionary()
        self._task = PeriodicTask(self._follow, INTERVAL_S)
        self._one_round = threading.Lock()
        self._erased_at = time.time()

    async def start(self) -> None:
        self._task.start()
        self._task.wake()

    async def close(self) -> None:
        await self._task.close()

    def statistics_for(self, tenant: str, policy: Policy) -> ClickStatistics:
        """Get a tenant's statistics. They survive a reload that keeps the policy's scopes."""
        scopes = {scope for stage in policy.all_stages() for scope in stage.click_scopes()}
        if policy.log.capture:
            scopes.add(None)
        if not scopes:
            return NoClicks()
        from gateway.clicks.reader import ClickLogReader
        from gateway.clicks.statistics import ClickStore

        known = (held for held, reader in self._readers.items() if reader.tenant == tenant)
        statistics = next((held for held in known if held.scopes == scopes), ClickStore(scopes))
        reader = self._readers.setdefault(statistics, ClickLogReader(tenant))
        reader.retention_s = policy.log.retention_days * DAY_S
        return statistics

    async def catch_up(self) -> None:
        """Read the log before a command ranks. Of a long log, only the latest part is read."""
        for statistics in self._readers:
            statistics.serving = False
        deadline = time.monotonic() + COMMAND_WAIT_S
        with suppress(StorageUnavailable):
            while time.monotonic() < deadline:
                if not await self._follow():
                    return

    async def _follow(self) -> bool:
        """Read one round, and say whether more is left."""
        readers = dict(self._readers)
        if not readers or self._task.closing:
            return False
        return await self._database.read(
            lambda connection: self._round(connection, readers), timeout_s=ROUND_TIMEOUT_S
        )

    def _round(self, connection: Connection, readers: "dict[ClickStore, ClickLogReader]") -> bool:
        with self._one_round:
            end = Cursor(*connection.execute(_ENDS).one())
            behind, stop = readers, time.monotonic() + NEW_S
            while behind and time.monotonic() < stop:
                behind = {s: r for s, r in behind.items() if r.read_new(connection, s, end)}

            stop = time.monotonic() + PAST_S
            while (
                past := {s: r for s, r in readers.items() if r.has_past}
            ) and time.monotonic() < stop:
                for statistics, reader in past.items():
                    reader.read_past(connection, statistics)
            self._erase(connection, readers)
            return bool(behind or past)

    def _erase(self, connection: Connection, everyone: "Iterable[ClickStore]") -> None:
        now = time.time()
        recent = erasures.c.time > self._erased_at - ERASING_S
        erased = connection.execute(
            select(erasures.c.user_hash, erasures.c.time).where(recent)
        ).all()
        for statistics in everyone if erased else ():
            statistics.erase([row.user_hash for row in erased], max(row.time for row in erased))
        self._erased_at = now
