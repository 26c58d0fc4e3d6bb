"""Orders remembered for a while, so that later pages neither repeat nor skip."""

import msgspec
from xxhash import xxh3_64_digest

from gateway.experiments.exposure import Exposure
from gateway.serving.page_order import PageOrder, continue_order, first_order, page_end
from policies.items.ranking import Ranking
from policies.ranker import RankCall, Run, Tenant, new_context
from policies.run.state import RunState
from providers.resilience.store import Store

FORMAT = 4
TTL_S = 30 * 60


class Paging(msgspec.Struct, array_like=True):
    query: bytes
    pipeline: str
    provider: str | None
    model: str | None
    degraded: bool
    exposure: Exposure | None
    order: PageOrder


_pack = msgspec.msgpack.Encoder().encode
_unpack = msgspec.msgpack.Decoder(Paging).decode


class PageOrders:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def remember(self, request_id: str, run: Run, exposure: Exposure | None) -> None:
        """Keep a first page's order, if the caller may come back for more."""
        request, state = run.call.request, run.state
        # A full first page counts, since the caller may send further candidates for the second.
        is_full = request.top_n and request.top_n <= len(request.candidates)
        if not (run.call.options.pageable and (request.offset or is_full)):
            return
        paging = Paging(
            _digest(request.query),
            run.context.pipeline,
            state.provider,
            state.model,
            state.degraded,
            exposure and exposure.inherited(),
            first_order(run),
        )
        await self._store.put(_key(run.call.tenant, request_id), _pack(paging), TTL_S)

    async def cut(
        self, call: RankCall, state: RunState, request_id: str
    ) -> tuple[Run, Ranking, Exposure | None] | None:
        """Cut a page from the order that `page_of` names, if that is still known."""
        tenant, request = call.tenant, call.request
        key = _key(tenant, str(request.page_of))
        first = await self._recall(key)
        if first is None or first.query != _digest(request.query):
            unknown = "has expired, is unknown, or was returned whole and so not kept"
            reason = "was for another query" if first else unknown
            state.warn("page_expired", f"page_of: that order {reason}; this one is ranked anew")
            return None

        state.provider, state.model, state.degraded = first.provider, first.model, first.degraded
        pipeline = first.pipeline if first.pipeline in tenant.policy.pipelines else "default"
        context = new_context(call, pipeline, state)
        rules = await tenant.active_rules(context)
        places, hidden = await continue_order(first.order, rules, context)
        end = page_end(request, len(places))
        first.order.served = max(first.order.served, end)
        packed = _pack(first)
        for its_key in (key, _key(tenant, request_id)):  # This page's id names the order too.
            await self._store.put(its_key, packed, TTL_S)
        return (
            Run(call, context, list(filter(None, places)), hidden, rules),
            list(filter(None, places[request.offset : end])),
            None if request.private else first.exposure,
        )

    async def _recall(self, key: str) -> Paging | None:
        try:
            return _unpack(await self._store.get(key) or b"")
        except msgspec.DecodeError:
            return None


def _key(tenant: Tenant, request_id: str) -> str:
    return f"pages:{FORMAT}:{tenant.name}/{request_id}"


def _digest(query: str) -> bytes:
    return xxh3_64_digest(query.encode())
