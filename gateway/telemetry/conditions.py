"""Stores what only a serving worker knows: its policies' versions, and what it could not apply."""

import time
from collections import defaultdict
from functools import partial

from sqlalchemy import Connection, func, select

from gateway.storage.database import Database
from gateway.storage.periodic import PeriodicTask
from gateway.storage.request_log import RequestLog
from gateway.storage.sql import among, insert_new, lock, read_all
from gateway.storage.tables import policy_versions
from gateway.telemetry.outcomes import EVERY_TENANT, Kind, OutcomeCounter
from gateway.tenants.registry import TenantRegistry

INTERVAL_S = 1.0


class ConditionRecorder:
    """A fault is counted as `failed` at each look while it lasts, and once as `ok` when it ends."""

    def __init__(
        self,
        database: Database,
        outcomes: OutcomeCounter,
        registry: TenantRegistry,
        request_log: RequestLog,
    ) -> None:
        self._database = database
        self._outcomes = outcomes
        self._registry = registry
        self._request_log = request_log
        self._faults: dict[tuple[str, Kind, str], str | None] = {}
        self._dropped = 0
        self._versions: dict[str, str] = {}
        self._unsaved: list[tuple[str, str, float]] = []
        self._task = PeriodicTask(self._record, INTERVAL_S)

    async def start(self) -> None:
        self._task.start()
        self._task.wake()

    async def close(self) -> None:
        await self._task.close()

    async def _record(self) -> None:
        self._count_faults()
        if lost := self._request_log.dropped - self._dropped:
            self._outcomes.count(EVERY_TENANT, "log", "", "dropped", times=lost)
            self._dropped += lost
        for name, tenant in self._registry.tenants.by_name.items():
            if self._versions.get(name) != tenant.policy.version:
                self._versions[name] = tenant.policy.version
                self._unsaved.append((name, tenant.policy.version, time.time()))
        if self._unsaved:
            await self._database.run(partial(_store_versions, versions=list(self._unsaved)))
            self._unsaved.clear()

    def _count_faults(self) -> None:
        # The mistakes in gateway.yaml may name other tenants, so their text is not stored.
        faults: dict[tuple[str, Kind, str], str | None] = {
            (owner or EVERY_TENANT, "edit", ""): str(found[0]) if owner else None
            for owner, found in self._registry.config.mistakes.items()
            if found
        }
        for provider in self._registry.managed_providers:
            if provider.start_failure:
                faults[EVERY_TENANT, "start", provider.name] = provider.start_failure
        for names in self._faults.keys() - faults.keys():
            self._outcomes.count(*names, "ok")
        for names, cause in faults.items():
            self._outcomes.count(*names, "failed", cause)
        self._faults = faults


def _store_versions(connection: Connection, versions: list[tuple[str, str, float]]) -> None:
    """Pass over a version that another worker has already put live.

    An edit of a shared file brings one for every tenant, so all are read and written at once.
    """
    lock(connection, policy_versions.name)
    stored = _read_since(connection, {one[0] for one in versions}, min(one[2] for one in versions))
    rows = []
    for tenant, version, at in versions:
        own = stored[tenant]
        _, earlier = max((one for one in own if one[0] <= at), default=(0.0, None))
        if version not in (earlier, *(later for since, later in own if since > at)):
            own.append((at, version))
            rows.append({"tenant": tenant, "time": at, "version": version})
    insert_new(connection, policy_versions, rows)


def _read_since(
    connection: Connection, tenants: set[str], start: float
) -> defaultdict[str, list[tuple[float, str]]]:
    """Each tenant's times and versions, from the one that was live at `start`."""
    c, other = policy_versions.c, policy_versions.alias().c
    live = select(func.max(other.time)).where(other.tenant == c.tenant, other.time <= start)
    since = select(c.tenant, c.time, c.version).where(
        among(connection, c.tenant, tenants), c.time >= func.coalesce(live.scalar_subquery(), 0)
    )
    found = defaultdict(list)
    for tenant, at, version in read_all(connection, since, tuple[str, float, str]):
        found[tenant].append((at, version))
    return found
