"""Gives each tenant's stages their click counts, and asks for those to be counted."""

import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial
from weakref import WeakSet

import msgspec

from gateway.clicks.cache import CountsCache, RowLookup
from gateway.clicks.counts import ScopeSummary, read_counts
from gateway.clicks.keys import query_key, scope_key
from gateway.clicks.scopes import want_scopes
from gateway.storage.clock import DAY_S, HOUR_S
from gateway.storage.database import Database
from gateway.storage.periodic import PeriodicTask
from policies.policy import Policy
from policies.request.search import SearchRequest
from policies.run.click_stats import ClickScope, ClickStatistics, Evidence, EvidenceLookup, NoClicks

# Long enough for a shop that uploads its feedback every night.
SILENT_AFTER_S = 1.5 * DAY_S
MAX_WAIT_S = 0.25
"""For a row that is not cached. A command waits for as long as its deadline allows."""
RENEW_S = HOUR_S

_decode_summary = msgspec.msgpack.Decoder(ScopeSummary).decode
_NO_SUMMARY = ScopeSummary()


@dataclass(eq=False)
class TenantClicks:
    tenant: str
    scopes: Collection[ClickScope]
    retention_s: float
    cache: CountsCache
    serving: bool
    """False in a command, whose rankings no shopper answers."""

    def look_up(self, search: SearchRequest, scope: ClickScope) -> EvidenceLookup:
        tenant, cache = self.tenant, self.cache
        query = query_key(tenant, scope, search.locale, search.query, search.attributes)
        rows = [cache.look_up(tenant, scope_key(tenant, scope)), cache.look_up(tenant, query)]
        return partial(self._evidence, rows)

    async def _evidence(self, lookups: Sequence[RowLookup], deadline: float) -> Evidence | None:
        wait_s = deadline - time.monotonic()
        rows = await self.cache.wait(lookups, min(wait_s, MAX_WAIT_S) if self.serving else wait_s)
        if rows is None:
            return None
        (of_scope, of_query), now = rows, time.time()
        summary = _decode_summary(of_scope) if of_scope else _NO_SUMMARY
        return Evidence(
            partial(read_counts, of_query, summary.bias, now) if of_query else None,
            summary.click_rate,
            self.serving and now - summary.last_feedback_at < SILENT_AFTER_S,
        )


class ClickLearning:
    def __init__(self, database: Database, cache_bytes: int, *, serving: bool = True) -> None:
        self._database = database
        self._serving = serving
        self.cache = CountsCache(database, cache_bytes)
        self._in_use: WeakSet[TenantClicks] = WeakSet()
        self._new: list[TenantClicks] = []
        self._renewed_at = time.monotonic()
        self._task = PeriodicTask(self.ask_for_counts, interval_s=5)

    async def start(self) -> None:
        await self.cache.start()
        self._task.start()
        self._task.wake()

    async def close(self) -> None:
        await self._task.close()
        await self.cache.close()

    def statistics_for(self, tenant: str, policy: Policy) -> ClickStatistics:
        scopes = {scope for stage in policy.all_stages() for scope in stage.click_scopes()}
        if policy.log.capture:
            scopes.add(None)
        if not scopes:
            return NoClicks()
        retention_s = policy.log.retention_days * DAY_S
        statistics = TenantClicks(tenant, scopes, retention_s, self.cache, self._serving)
        self._in_use.add(statistics)
        self._new.append(statistics)
        self._task.wake()
        return statistics

    async def ask_for_counts(self) -> None:
        """Have the scopes of new policies counted, and now and then renew all that are in use."""
        now, new = time.monotonic(), list(self._new)
        renewing = now - self._renewed_at > RENEW_S
        if asking := list(self._in_use) if renewing else new:
            wanted = {
                (one.tenant, scope): one.retention_s for one in asking for scope in one.scopes
            }
            await self._database.run(partial(want_scopes, wanted=wanted))
        self._new = [one for one in self._new if one not in new]
        self._renewed_at = now if renewing else self._renewed_at
