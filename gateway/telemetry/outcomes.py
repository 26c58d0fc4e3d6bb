"""Counts what bears on the health of search, and stores it for the whole fleet.

As with usage, each worker writes totals to rows of its own. So private requests count too, and so
do tenants that keep no log.
"""

import asyncio
import secrets
import time
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from gateway.storage.clock import DAY_S, HOUR_S
from gateway.storage.database import Database
from gateway.storage.periodic import PeriodicTask
from gateway.storage.sql import storable, upsert
from gateway.storage.tables import outcomes
from policies.run.state import RunState

Kind = Literal["provider", "budget", "shed", "rate_limit", "error", "pin", "edit", "start", "log"]
EVERY_TENANT = ""
"""Stands for the tenant in what concerns them all."""

SAVE_INTERVAL_S = 2.0
SHORT_PERIOD_S = 300
KEPT_S = {SHORT_PERIOD_S: DAY_S, HOUR_S: 400 * DAY_S}
"""Each count goes into a period of each of these lengths, which is kept for this long."""
MAX_CAUSE_LENGTH = 500


@dataclass(slots=True)
class _Count:
    times: int = 0
    seconds: float = 0.0
    last: float = 0.0
    cause: str | None = None


class OutcomeCounter:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._new: dict[tuple[str, Kind, str, str], _Count] = {}
        self._rows: dict[tuple[object, ...], dict[str, Any]] = {}
        self._unsaved: set[tuple[object, ...]] = set()
        self._saving = asyncio.Lock()
        self._saver = PeriodicTask(self.flush, SAVE_INTERVAL_S)

    async def start(self) -> None:
        self._saver.start()

    async def close(self) -> None:
        await self._saver.close()

    def count(
        self,
        tenant: str,
        kind: Kind,
        subject: str,
        outcome: str,
        cause: str | None = None,
        seconds: float = 0.0,
        times: int = 1,
    ) -> None:
        """All but `cause` must come from the configuration or the code, never from a request."""
        if (count := self._new.get((tenant, kind, subject, outcome))) is None:
            count = self._new[tenant, kind, subject, outcome] = _Count()
        count.times += times
        count.seconds += seconds
        count.last, count.cause = time.time(), cause

    def count_run(self, tenant: str, state: RunState) -> None:
        for _, one in state.attempts:
            self.count(tenant, "provider", one.provider, one.outcome, one.detail, one.seconds)
            if one.outcome == "budget":
                self.count(tenant, "budget", one.limit_of or "", "refused", one.detail)
        if state.missing_pins:
            first = next((one.message for one in state.warnings if one.code == "pin_missing"), None)
            self.count(tenant, "pin", "", "missing", first)

    async def flush(self) -> None:
        """Store what has been counted. Raises `StorageUnavailable`, and then keeps it."""
        async with self._saving:
            self._add_new()
            if self._unsaved:
                rows = [self._rows[key] for key in self._unsaved]
                await self._database.run(partial(upsert, table=outcomes, rows=rows))
                self._unsaved.clear()
                now = time.time()
                self._rows = {
                    key: row
                    for key, row in self._rows.items()
                    if now < row["starts"] + row["period_s"]
                }

    def _add_new(self) -> None:
        new, self._new = self._new, {}
        for names, count in new.items():
            for period_s, kept_s in KEPT_S.items():
                starts = int(count.last // period_s) * period_s
                row = self._rows.get(key := (period_s, starts, *names)) or {
                    "id": secrets.randbits(63),
                    **dict(zip(("tenant", "kind", "subject", "outcome"), names, strict=True)),
                    "period_s": period_s,
                    "starts": starts,
                    "times": 0,
                    "latency_us": 0,
                    "expires": starts + kept_s,
                }
                # A new dict, since a write that timed out may still be reading the old one.
                self._rows[key] = row | {
                    "times": row["times"] + count.times,
                    "latency_us": row["latency_us"] + round(count.seconds * 1e6),
                    "last": count.last,
                    "cause": count.cause and storable(count.cause[:MAX_CAUSE_LENGTH]),
                }
                self._unsaved.add(key)
