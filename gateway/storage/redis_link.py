"""The way to Redis, which no request waits on for more than a few milliseconds."""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import structlog

from gateway.environment.extras import require
from gateway.storage.errors import StorageMisconfigured

T = TypeVar("T")

NAMESPACE = "rerank-gateway"
CONNECTIONS = 16
PATIENCE_MS = 5
MAX_WAIT_MS = 20
MAX_CALL_S = 1.0
MAX_CALLS = 1024
MAX_HICCUP_S = 0.1
PROBE_INTERVAL_S = 0.5
PROBE_KEYS = (f"{NAMESPACE}:probe-a", f"{NAMESPACE}:probe-b")
"""In different slots, so that a cluster, which would answer a PING, refuses to read them."""

log = structlog.get_logger()


class RedisLink:
    """After one slow or failed call, requests leave Redis alone until a ping returns in time."""

    def __init__(self, url: str) -> None:
        require("redis", extra="fleet", purpose="Redis")
        from redis import exceptions
        from redis.asyncio import Redis

        from gateway.storage.redis_pools import pool_for

        try:
            self.pool = pool_for(url, CONNECTIONS)
        except (ValueError, TypeError):
            raise StorageMisconfigured(
                "write the Redis URL as redis://:PASSWORD@HOST:PORT/NUMBER (rediss:// for TLS), "
                "or as redis+sentinel://:PASSWORD@HOST:PORT,HOST:PORT/SERVICE/NUMBER"
            ) from None
        self._client = Redis(connection_pool=self.pool)
        self._errors = exceptions
        self._cluster_errors = (
            exceptions.AskError,
            exceptions.ClusterDownError,
            exceptions.ClusterCrossSlotError,
        )
        self._calls: set[asyncio.Task[Any]] = set()
        self._answers = 0
        self._recovery: asyncio.Task[None] | None = None
        self._trouble = ""
        self.available = True
        """False once trouble has lasted longer than a hiccup."""

    async def start(self) -> None:
        """Connect, if Redis answers, so that the first request need not."""
        await self._call(self._ping)

    async def verify(self) -> None:
        """Raises if this server can never be used, but not for an outage."""
        errors = self._errors
        try:
            async with asyncio.timeout(MAX_CALL_S):
                await self._client.mget(PROBE_KEYS)
        except errors.MasterDownError:
            return
        except self._cluster_errors:
            reason = "it is in cluster mode; give one server or primary"
        except (errors.AuthenticationError, errors.NoPermissionError):
            reason = "it refused the user or password; correct the Redis URL"
        except (errors.RedisError, OSError) as error:
            if not re.search("DB index|SELECT is not allowed|without any password", str(error)):
                return
            reason = "it has no such database number or password; correct the Redis URL"
        else:
            return
        raise StorageMisconfigured(f"cannot use Redis: {reason}")

    async def close(self) -> None:
        while self._calls and self.available:
            await asyncio.wait(self._calls)
        left = [*self._calls, *filter(None, [self._recovery])]
        for task in left:
            task.cancel()
        await asyncio.gather(*left, return_exceptions=True)
        await self.pool.disconnect()

    async def check(self) -> bool:
        """`available`, even if no request has tried Redis of late."""
        if not await self.ask(self._ping) and self.available and self._recovery:
            await asyncio.wait([self._recovery], timeout=3 * MAX_HICCUP_S)
        return self.available

    async def ask(self, command: Callable[[], Awaitable[T]]) -> T | None:
        """The command's result, or None, soon, if Redis does not give it."""
        return None if self._recovery else await self._ask(command, MAX_WAIT_MS)

    def tell(self, command: Callable[[], Awaitable[T]]) -> asyncio.Task[T | None] | None:
        """Run a command in the background, unless Redis is down or far behind."""
        return self._begin(command) if self.available and len(self._calls) < MAX_CALLS else None

    async def _ask(self, command: Callable[[], Awaitable[T]], longest_ms: int) -> T | None:
        call = self._begin(command)
        # Patience is counted in short waits during which Redis answered nobody, not by the
        # clock, so that a burst of requests or a busy event loop is not blamed on Redis.
        silent = 0
        for _ in range(longest_ms):
            answers = self._answers
            await asyncio.wait([call], timeout=0.001)
            if call.done():
                return call.result()
            silent = silent + 1 if answers == self._answers else 0
            if silent == PATIENCE_MS:
                break
        self._avoid(f"no answer within {PATIENCE_MS} ms")
        return None

    def _begin(self, command: Callable[[], Awaitable[T]]) -> asyncio.Task[T | None]:
        call = asyncio.create_task(self._call(command))
        self._calls.add(call)
        call.add_done_callback(self._calls.discard)
        return call

    async def _call(self, command: Callable[[], Awaitable[T]]) -> T | None:
        try:
            async with asyncio.timeout(MAX_CALL_S):
                result = await command()
        except self._errors.ReadOnlyError:  # After a failover, its name leads to the new primary.
            log.warning("redis_refused", reason="read-only")
            await self.pool.disconnect(inuse_connections=False)
        except self._cluster_errors as error:
            self._avoid(type(error).__name__)
        except self._errors.ResponseError as refusal:  # Such as being out of memory.
            log.warning("redis_refused", reason=type(refusal).__name__)
        except (self._errors.RedisError, OSError) as error:
            self._avoid(type(error).__name__)
        else:
            self._answers += 1
            return result
        return None

    async def _ping(self) -> bool:
        try:
            await self._client.mget(PROBE_KEYS)
        except self._errors.ResponseError as refusal:  # A server that cannot be read is down.
            self._avoid(type(refusal).__name__)
            return False
        return True

    def _avoid(self, trouble: str) -> None:
        self._trouble = trouble
        self._recovery = self._recovery or asyncio.create_task(self._recover())

    async def _recover(self) -> None:
        hiccup_ends = time.monotonic() + MAX_HICCUP_S
        while not await self._ask(self._ping, PATIENCE_MS):
            if self.available and time.monotonic() > hiccup_ends:
                log.warning("redis_unavailable", reason=self._trouble)
                self.available = False
            await asyncio.sleep(PATIENCE_MS / 1000 if self.available else PROBE_INTERVAL_S)
        if not self.available:
            log.info("redis_recovered")
        self.available, self._recovery = True, None
