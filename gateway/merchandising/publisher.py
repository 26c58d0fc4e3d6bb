"""Publishes, lists, compares and rolls back a tenant's versions."""

import asyncio
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial

import msgspec
from msgspec import Struct

from gateway.merchandising.content import EMPTY, Content, Version
from gateway.merchandising.difference import Counts, Difference, compare
from gateway.merchandising.follower import READ_TIMEOUT_S, Follower
from gateway.storage import publications
from gateway.storage.database import Database
from gateway.storage.errors import StorageUnavailable
from policies.ranker import Tenant


class UnknownVersion(Exception):
    def __init__(self, number: int) -> None:
        super().__init__(f"There is no version {number}; /v1/merchandising/versions lists them.")


class Changes(Struct):
    """How many rows differ from the version before."""

    curations: Counts
    rules: Counts


class VersionEntry(Struct):
    version: int
    at: datetime
    editor: str
    note: str
    changes: Changes


class VersionDifference(Struct, rename={"from_": "from"}):
    from_: int
    to: int
    curations: Difference
    rules: Difference


@dataclass(frozen=True)
class Publisher:
    database: Database
    follower: Follower

    async def read(self, tenant: Tenant, number: int | None = None) -> tuple[int, bytes]:
        """A version's number and packed content. By default the latest, or in an outage the one
        that is in force."""
        held = self.follower.held(tenant.name)
        if number == 0:
            return 0, EMPTY.packed
        try:
            read = partial(publications.read_version, tenant=tenant.name, version=number)
            stored = await self.database.read(read, timeout_s=READ_TIMEOUT_S)
        except StorageUnavailable:
            if tenant.awaits_merchandising or not held.head or number not in (None, held.number):
                raise
            return held.number, held.packed
        if stored is None and number is not None:
            raise UnknownVersion(number)
        return (stored[0].version, stored[1]) if stored else (0, EMPTY.packed)

    async def content(self, tenant: Tenant, number: int) -> Content:
        if number == (held := self.follower.held(tenant.name)).number:
            return held.content
        _, packed = await self.read(tenant, number)
        return await asyncio.to_thread(Content.unpack, packed)

    async def history(self, tenant: Tenant, before: int | None, limit: int) -> list[VersionEntry]:
        read = partial(publications.history, tenant=tenant.name, before=before, limit=limit)
        return [
            VersionEntry(
                entry.version,
                datetime.fromtimestamp(entry.time, UTC),
                entry.editor,
                entry.note,
                msgspec.json.decode(entry.changes, type=Changes),
            )
            for entry in await self.database.read(read)
        ]

    async def difference(
        self, tenant: Tenant, start: int | None, end: int | None, limit: int
    ) -> VersionDifference:
        """By default between the latest version and the one before it."""
        end, after = await self.read(tenant, end)
        start, before = await self.read(tenant, max(end - 1, 0) if start is None else start)
        old, new = [await asyncio.to_thread(Content.unpack, one) for one in (before, after)]
        return VersionDifference(start, end, *await asyncio.to_thread(compare, old, new, limit))

    async def publish(
        self, tenant: Tenant, base: int, content: Content, editor: str, note: str
    ) -> int:
        """Store the next version, and put it in force here. Raises `StaleBase`."""
        await self.database.read(partial(publications.check_base, tenant=tenant.name, base=base))
        differences = await asyncio.to_thread(compare, await self.content(tenant, base), content, 0)
        # Built first, so that nothing is stored that a worker could not load.
        merchandising = await asyncio.to_thread(content.compile, base + 1)
        packed = await asyncio.to_thread(content.pack)
        append = partial(
            publications.append,
            tenant=tenant.name,
            base=base,
            editor=editor,
            note=note,
            size=len(content.curations) + len(content.rules),
            changes=msgspec.json.encode(Changes(*(one.counts for one in differences))).decode(),
            content=packed,
        )
        began = time.time()
        head = await self.database.run(append, timeout_s=READ_TIMEOUT_S)
        await self.follower.adopt(head, Version(head, packed, content, merchandising), began)
        return head.version

    async def roll_back(
        self, tenant: Tenant, number: int, base: int | None, editor: str, note: str | None
    ) -> int:
        """Publish a version's content anew. With no `base`, on top of whatever is the latest."""
        content = await self.content(tenant, number)
        if base is None:
            latest = await self.history(tenant, None, 1)
            base = latest[0].version if latest else 0
        note = note or f"Rollback to version {number}"
        return await self.publish(tenant, base, content, editor, note)
