"""Calls Redis behind a circuit breaker, so that no request waits more than a few milliseconds."""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import structlog

from gateway.environment.extras import require
from gateway.storage.errors import StorageMisconfigured
from providers.resilience.calls import cancel_and_wait

T = TypeVar("T")

NAMESPACE = "rerank-gateway"
CONNECTIONS = 16
TIMEOUT_MS = 5
MAX_WAIT_MS = 20
MAX_CALL_S = 1.0
MAX_CALLS = 1024
OUTAGE_AFTER_S = 0.1
PROBE_INTERVAL_S = 0.5
PROBE_KEYS = (f"{NAMESPACE}:probe-a", f"{NAMESPACE}:probe-b")
"""In different slots, so that a cluster, which would answer a PING, refuses to read them."""

log = structlog.get_logger()


class RedisLink:
    """One slow or failed call opens the breaker, and a ping that returns in time closes it."""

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
        self._failure = ""
        self.available = True
        """False once the breaker has been open for `OUTAGE_AFTER_S`."""

    async def start(self) -> None:
        """Connect, if Redis answers, so that the first request need not."""
        await self._execute(self._ping)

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
        await cancel_and_wait([*self._calls, *filter(None, [self._recovery])])
        await self.pool.disconnect()

    async def check(self) -> bool:
        """Ping Redis, and say whether it is available."""
        if not await self.call(self._ping) and self.available and self._recovery:
            await asyncio.wait([self._recovery], timeout=3 * OUTAGE_AFTER_S)
        return self.available

    async def call(self, command: Callable[[], Awaitable[T]]) -> T | None:
        """Run a command. The result is None if Redis is down, slow or refuses."""
        return None if self._recovery else await self._wait_for(command, MAX_WAIT_MS)

    def call_nowait(self, command: Callable[[], Awaitable[T]]) -> asyncio.Task[T | None] | None:
        """Run a command in the background, unless Redis is down or far behind."""
        return self._spawn(command) if self.available and len(self._calls) < MAX_CALLS else None

    async def _wait_for(self, command: Callable[[], Awaitable[T]], max_wait_ms: int) -> T | None:
        call = self._spawn(command)
        # The timeout counts 1 ms waits in which Redis answered nobody. By the clock, a burst of
        # requests or a busy event loop would open the breaker while Redis is healthy.
        silent = 0
        for _ in range(max_wait_ms):
            answers = self._answers
            await asyncio.wait([call], timeout=0.001)
            if call.done():
                return call.result()
            silent = silent + 1 if answers == self._answers else 0
            if silent == TIMEOUT_MS:
                break
        self._open_breaker(f"no answer within {TIMEOUT_MS} ms")
        return None

    def _spawn(self, command: Callable[[], Awaitable[T]]) -> asyncio.Task[T | None]:
        call = asyncio.create_task(self._execute(command))
        self._calls.add(call)
        call.add_done_callback(self._calls.discard)
        return call

    async def _execute(self, command: Callable[[], Awaitable[T]]) -> T | None:
        try:
            async with asyncio.timeout(MAX_CALL_S):
                result = await command()
        except self._errors.ReadOnlyError:  # After a failover, its name leads to the new primary.
            log.warning("redis_refused", reason="read-only")
            await self.pool.disconnect(inuse_connections=False)
        except self._cluster_errors as error:
            self._open_breaker(type(error).__name__)
        except self._errors.ResponseError as refusal:  # Such as being out of memory.
            log.warning("redis_refused", reason=type(refusal).__name__)
        except (self._errors.RedisError, OSError) as error:
            self._open_breaker(type(error).__name__)
        else:
            self._answers += 1
            return result
        return None

    async def _ping(self) -> bool:
        try:
            await self._client.mget(PROBE_KEYS)
        except self._errors.ResponseError as refusal:  # A server that cannot be read is down.
            self._open_breaker(type(refusal).__name__)
            return False
        return True

    def _open_breaker(self, failure: str) -> None:
        self._failure = failure
        self._recovery = self._recovery or asyncio.create_task(self._recover())

    async def _recover(self) -> None:
        outage_at = time.monotonic() + OUTAGE_AFTER_S
        while not await self._wait_for(self._ping, TIMEOUT_MS):
            if self.available and time.monotonic() > outage_at:
                log.warning("redis_unavailable", reason=self._failure)
                self.available = False
            await asyncio.sleep(TIMEOUT_MS / 1000 if self.available else PROBE_INTERVAL_S)
        if not self.available:
            log.info("redis_recovered")
        self.available, self._recovery = True, None
