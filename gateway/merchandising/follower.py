"""Keeps each tenant's latest published version in force in this worker.

One query every half second asks for what any tenant has published since the last. Each version is
then loaded by a task of its own, so that a large one delays no other tenant's.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial

import structlog

from gateway.merchandising.content import EMPTY, Version
from gateway.merchandising.snapshots import Snapshots
from gateway.storage.database import Database
from gateway.storage.errors import StorageUnavailable
from gateway.storage.publications import Head, heads_since, read_version
from gateway.tenants.registry import TenantRegistry
from policies.ranker import Tenant

POLL_S = 0.5
READ_TIMEOUT_S = 30
LARGE_SIZE = 20_000
"""Versions with more curations and rules than this are loaded one at a time."""

log = structlog.get_logger()


class Follower:
    def __init__(self, database: Database, snapshots: Snapshots | None, *, follows: bool) -> None:
        """Unless it `follows`, as in a command, it loads once and writes no snapshot."""
        self._database = database
        self._snapshots = snapshots
        self._follows = follows
        self._registry: TenantRegistry | None = None
        self._heads: dict[str, Head] | None = None
        """Each tenant's latest version. None until the database has first answered."""
        self._last: Head | None = None
        self._held: dict[str, Version] = {}
        self._without_snapshot: set[str] = set()
        self._due: set[str] = set()
        self._loading: dict[str, asyncio.Task[None]] = {}
        self._locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._small, self._large = asyncio.Semaphore(4), asyncio.Semaphore(1)
        self._polling: asyncio.Task[None] | None = None

    async def start(self, registry: TenantRegistry) -> None:
        """Returns once every tenant has its version, from the database or else from a snapshot."""
        self._registry = registry
        if self._database.available:
            with suppress(StorageUnavailable):
                await self._poll()
        if self._heads is None:
            self._due.update(registry.tenants.by_name)
        self._start_loading()
        await asyncio.gather(*self._loading.values())
        if self._follows:
            self._polling = asyncio.create_task(self._keep_polling())

    async def close(self) -> None:
        for task in filter(None, [self._polling, *self._loading.values()]):
            task.cancel()

    def held(self, tenant: str) -> Version:
        return self._held.get(tenant, EMPTY)

    def apply_to(self, tenant: Tenant) -> Tenant:
        """The tenant with what is published. The registry passes each new policy through here."""
        name = tenant.name
        if self._registry is None:  # Nothing is served until `start` has returned.
            return tenant
        is_known = name in self._held or (self._heads is not None and name not in self._heads)
        if not is_known and name in self._without_snapshot:  # Without editors, it is served.
            is_known = not tenant.policy.editor_keys_env
        elif not is_known and name not in self._loading:
            self._due.add(name)
        published = self.held(name).merchandising
        if tenant.merchandising is published and tenant.awaits_merchandising != is_known:
            return tenant
        return replace(tenant, merchandising=published, awaits_merchandising=not is_known)

    async def adopt(self, head: Head, version: Version, read_at: float) -> None:
        """Put in force what this worker has just published, without waiting for the next poll."""
        async with self._locks[head.tenant]:
            if self.held(head.tenant).number < version.number:
                self._hold(head.tenant, version)
                await self._write(lambda snapshots: snapshots.write(head, version.packed, read_at))

    async def _keep_polling(self) -> None:
        while True:
            await asyncio.sleep(POLL_S)
            try:
                await self._poll()
            except StorageUnavailable:
                pass  # The database logs each outage once.
            except Exception:
                log.exception("looking for published versions failed")
            self._start_loading()

    async def _poll(self) -> None:
        read_at = time.time()
        heads, are_all = await self._database.read(partial(heads_since, last=self._last))
        if not heads and self._heads is not None and not (are_all and self._heads):
            return
        latest = {head.tenant: head for head in heads}
        # Before anything is loaded, so that no crash leaves a tenant looking as if it had nothing.
        await self._write(
            lambda snapshots: snapshots.list_tenants(latest, read_at, are_all=are_all)
        )
        self._due.update(latest)
        if are_all or self._heads is None:
            self._due.update(self._held, self._awaiting())
            self._heads = {}
        self._heads |= latest
        self._last = heads[-1] if heads else None

    def _awaiting(self) -> Iterable[str]:
        return [one.name for one in self._in_service().values() if one.awaits_merchandising]

    def _in_service(self) -> dict[str, Tenant]:
        return self._registry.tenants.by_name if self._registry else {}

    def _start_loading(self) -> None:
        for name in self._due.difference(self._loading):
            self._due.remove(name)
            if name in self._in_service():
                self._loading[name] = asyncio.create_task(self._load(name))
            else:
                self._held.pop(name, None)

    async def _load(self, name: str) -> None:
        try:
            async with self._locks[name]:
                await (self._load_snapshot if self._heads is None else self._load_latest)(name)
        except StorageUnavailable:
            self._due.add(name)
        except Exception:
            log.exception("the published version cannot be loaded", tenant=name)
        finally:
            self._refresh(name)
            del self._loading[name]

    async def _load_latest(self, name: str) -> None:
        known, held = (self._heads or {}).get(name), self.held(name)
        if known == held.head:
            return
        async with self._large if known and known.size > LARGE_SIZE else self._small:
            read_at, read = time.time(), partial(read_version, tenant=name)
            if not (stored := await self._database.read(read, timeout_s=READ_TIMEOUT_S)):
                self._hold(name, EMPTY)
            elif stored[0] != held.head:
                await self._write(lambda snapshots: snapshots.write(*stored, read_at))
                self._hold(name, await asyncio.to_thread(Version.load, *stored))

    async def _load_snapshot(self, name: str) -> None:
        def read(snapshots: Snapshots) -> Version | None:
            stored = snapshots.read(name)
            return Version.load(*stored) if stored else EMPTY if snapshots.is_complete() else None

        async with self._small:
            version = await asyncio.to_thread(read, self._snapshots) if self._snapshots else None
        if version is None:
            self._without_snapshot.add(name)
            if (tenant := self._in_service().get(name)) and tenant.policy.editor_keys_env:
                log.error("searches are refused until the database answers", tenant=name)
        else:
            self._held[name] = version
            if version.number:
                log.warning("using a snapshot", tenant=name, version=str(version.number))

    def _hold(self, name: str, version: Version) -> None:
        self._held[name] = version
        self._refresh(name)
        # As text, since the log takes lines that differ only in their numbers for a flood.
        log.info("published version loaded", tenant=name, version=str(version.number))

    def _refresh(self, name: str) -> None:
        tenant = self._in_service().get(name)
        if self._registry and tenant and self.apply_to(tenant) is not tenant:
            self._registry.put(tenant, self._registry.tenants.keys_env[name])

    async def _write(self, write: Callable[[Snapshots], None]) -> None:
        if self._snapshots and self._follows:
            try:
                await asyncio.to_thread(write, self._snapshots)
            except OSError as error:
                log.warning("cannot write a snapshot under --data", reason=str(error))
