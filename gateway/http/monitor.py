"""Takes a worker's pulse, and answers a scrape for all the workers."""

import asyncio
import time
from contextlib import suppress
from pathlib import Path

import msgspec
import structlog
from sqlalchemy import select

from gateway.runtime import Gateway
from gateway.storage.errors import StorageUnavailable
from gateway.telemetry.board import Board, Posting
from gateway.telemetry.metrics import Series
from providers.billing.limits import Budget

PULSE_S = 0.25
PATIENCE_S = 2.0

log = structlog.get_logger()


class Monitor:
    def __init__(self, gateway: Gateway, board_folder: Path | None) -> None:
        """A lone worker needs no folder."""
        self._gateway = gateway
        self._board = Board(board_folder) if board_folder else None
        self._posting = asyncio.Lock()

    async def run(self) -> None:
        while True:
            due = time.monotonic() + PULSE_S
            await asyncio.sleep(PULSE_S)
            lag_s = max(time.monotonic() - due, 0)
            self._gateway.metrics.observe(("event_loop_lag_seconds",), lag_s)
            try:
                await self._post()
            except OSError as error:
                log.warning("metrics not shared with other workers", reason=error.strerror)

    async def scrape(self) -> bytes:
        postings, shared = await asyncio.gather(self._postings(), self._shared_gauges())
        return await asyncio.to_thread(_written, postings, shared)

    async def _post(self) -> None:
        if self._board:
            async with self._posting:
                await asyncio.to_thread(self._board.post, msgspec.msgpack.encode(self._own()))

    async def _postings(self) -> list[Posting]:
        """They hold every request that was answered before this call."""
        if not self._board:
            return [self._own()]
        began = time.monotonic()
        await self._post()
        while True:
            postings = await asyncio.to_thread(self._board.read)
            behind = any(one.time < began and one.is_live for one in postings)
            if not behind or time.monotonic() > began + PATIENCE_S:
                return postings
            await asyncio.sleep(PULSE_S / 4)

    def _own(self) -> Posting:
        gateway = self._gateway
        counts = gateway.metrics.counts | {
            ("request_log_dropped",): gateway.request_log.dropped,
            ("request_log_dropped_captures",): gateway.request_log.dropped_captures,
        }
        histograms = {series: row.copy() for series, row in gateway.metrics.histograms.items()}
        gauges: dict[Series, float] = {
            ("request_log_queued",): gateway.request_log.queued,
            ("config_mistakes",): len(gateway.registry.config.all_mistakes()),
            ("tasks",): len(asyncio.all_tasks()),
            ("workers",): 1,
        }
        for managed in gateway.registry.managed_providers:
            gauges["breaker_open", managed.name] = int(managed.breaker.is_open())
            gauges["provider_ready", managed.name] = int(managed.ready)
        return Posting(dict(counts), histograms, gauges)

    async def _shared_gauges(self) -> dict[Series, float]:
        gateway = self._gateway
        gauges: dict[Series, float] = {("database_up",): 0}
        if gateway.redis:
            gauges["redis_up",] = int(await gateway.redis.check())
        with suppress(StorageUnavailable, TimeoutError):
            await gateway.database.read(lambda c: c.scalar(select(1)), timeout_s=PATIENCE_S)
            gauges["database_up",] = int(gateway.database.available)
            budgets = self._budgets()
            async with asyncio.timeout(PATIENCE_S):
                for one in await gateway.ledger.spend(budgets) if budgets else ():
                    gauges["budget_cap_usd", one.scope, one.period] = one.cap_usd
                    gauges["budget_spent_usd", one.scope, one.period] = one.spent_usd
                    gauges["budget_leased_usd", one.scope, one.period] = one.leased_usd
        return gauges

    def _budgets(self) -> list[Budget]:
        tenants = self._gateway.tenants.by_name.values()
        return [budget for tenant in tenants for budget in tenant.budgets] + [
            budget
            for name, settings in self._gateway.registry.config.settings.providers.items()
            for budget in settings.budgets(name)
        ]


def _written(postings: list[Posting], shared: dict[Series, float]) -> bytes:
    from gateway.telemetry.exposition import exposition  # Only a gateway that is scraped needs it.

    return exposition(postings, shared)
