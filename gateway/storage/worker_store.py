"""A store that the workers of one replica share, with no Redis.

An entry lives in the memory of the worker whose process id ends its key. So a worker's own writes
cost nothing extra, and there is only ever one copy. The others reach it through a Unix socket.
"""

import asyncio
import os
import re
from contextlib import closing, suppress
from pathlib import Path

import msgspec
import structlog

from providers.resilience.store import BoundedMemory, Store

TIMEOUT_S = 0.25
MAX_SOCKET_PATH_BYTES = 100
_WORKER_ID = re.compile(r"[0-9a-f]{6}\Z")
_FAILURES = (OSError, msgspec.DecodeError)  # A timeout is an OSError too.

log = structlog.get_logger()


def worker_id() -> str:
    return f"{os.getpid() & 0xFFFFFF:06x}"


class _Call(msgspec.Struct, array_like=True):
    key: str
    value: bytes | None = None
    """The value to write, or None for a read."""
    ttl_s: float = 0


class WorkerStore(Store):
    """Treats a worker that is gone or silent as a miss. `folder` must be closed to other users."""

    def __init__(self, memory: BoundedMemory, folder: Path) -> None:
        super().__init__(memory)
        self._folder = folder
        self._id = worker_id()

    async def start(self) -> None:
        self._descriptor = os.open(self._folder, os.O_RDONLY)
        if len(os.fsencode(self._socket(self._id))) > MAX_SOCKET_PATH_BYTES:
            self._folder = Path(f"/proc/self/fd/{self._descriptor}")  # A short name, on Linux.
        self._server = None
        try:
            self._server = await asyncio.start_unix_server(self._answer, self._socket(self._id))
        except OSError as error:
            log.warning("page orders not shared with other workers", reason=error.strerror)

    async def close(self) -> None:
        if self._server:
            self._server.close()
        os.close(self._descriptor)

    async def get(self, key: str) -> bytes | None:
        if owner := self._other_owner(key):
            return await self._ask(owner, _Call(key))
        return await super().get(key)

    async def put(self, key: str, value: bytes, ttl_s: float) -> None:
        if owner := self._other_owner(key):
            await self._ask(owner, _Call(key, value, ttl_s))
        else:
            await super().put(key, value, ttl_s)

    def _other_owner(self, key: str) -> str | None:
        owner = key[-len(self._id) :]
        return owner if owner != self._id and _WORKER_ID.match(owner) else None

    def _socket(self, owner: str) -> str:
        return str(self._folder / f"{owner}.sock")

    async def _ask(self, owner: str, call: _Call) -> bytes | None:
        with suppress(*_FAILURES):
            async with asyncio.timeout(TIMEOUT_S):
                reader, writer = await asyncio.open_unix_connection(self._socket(owner))
                try:
                    writer.write(msgspec.msgpack.encode(call))
                    writer.write_eof()
                    return msgspec.msgpack.decode(await reader.read(), type=bytes) or None
                finally:
                    writer.transport.abort()
        return None

    async def _answer(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(*_FAILURES), closing(writer):
            call = msgspec.msgpack.decode(await reader.read(), type=_Call)
            found = None
            if call.value is None:
                found = await super().get(call.key)
            else:
                await super().put(call.key, call.value, call.ttl_s)
            if not writer.is_closing():
                writer.write(msgspec.msgpack.encode(found or b""))
