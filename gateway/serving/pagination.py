"""Orders remembered for a while, so that later pages neither repeat nor skip."""

from collections import Counter
from collections.abc import Sequence

import msgspec
from xxhash import xxh3_64_digest

from gateway.experiments.exposure import Exposure
from policies.items.ranking import Item, Ranking, make_monotonic
from policies.ranker import RankCall, Run, Tenant, new_context
from policies.request.rank_request import RankRequest
from policies.rules.filters import HiddenBy, apply_filters
from policies.run.click_stats import click_id
from policies.run.state import RunState
from providers.resilience.store import Store

FORMAT = 3
TTL_S = 30 * 60

Slot = tuple[str, float | None, float | None, str | None]
"""An item's key, score, relevance and provider."""


class PageOrder(msgspec.Struct, array_like=True):
    query: bytes
    pipeline: str
    provider: str | None
    model: str | None
    degraded: bool
    slots: list[Slot]
    hidden: list[Slot]
    """Scored and then hidden. Without its relevance, no filter would hide such an item again."""
    served: int
    """How far down it pages have been cut."""
    exposure: Exposure | None


_pack = msgspec.msgpack.Encoder().encode
_unpack = msgspec.msgpack.Decoder(PageOrder).decode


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
        keys = _item_keys(request.candidates)
        order = PageOrder(
            _digest(request.query),
            run.context.pipeline,
            state.provider,
            state.model,
            state.degraded,
            _slots(run.ranking, keys),
            _scored(run.hidden, keys),
            _end(request, len(run.ranking)),
            exposure and exposure.inherited(),
        )
        await self._store.put(_key(run.call.tenant, request_id), _pack(order), TTL_S)

    async def cut(
        self, call: RankCall, state: RunState, request_id: str
    ) -> tuple[Run, Ranking, Exposure | None] | None:
        """Cut a page from the order that `page_of` names, if that is still known."""
        tenant, request = call.tenant, call.request
        key = _key(tenant, str(request.page_of))
        order = await self._recall(key)
        if order is None or order.query != _digest(request.query):
            unknown = "has expired, is unknown, or was returned whole and so not kept"
            reason = "was for another query" if order else unknown
            state.warn("page_expired", f"page_of: that order {reason}; this one is ranked anew")
            return None

        state.provider, state.model, state.degraded = order.provider, order.model, order.degraded
        pipeline = order.pipeline if order.pipeline in tenant.policy.pipelines else "default"
        context = new_context(call, pipeline, state)
        keys = _item_keys(request.candidates)
        places = _places(order, list(context.candidates), keys)
        filters = await tenant.active_rules(context)
        ranking, hidden = await apply_filters(
            [item for _, item in places if item], filters, context
        )
        make_monotonic(ranking)

        # What has gone from a page already served leaves a gap there. Closing it would pull an
        # unseen item onto that page, and the shopper would never meet it.
        visible = set(ranking)
        places = [
            (slot, item)
            for position, (slot, item) in enumerate(places)
            if item in visible or position < order.served
        ]
        end = _end(request, len(places))
        order.hidden = list(dict.fromkeys(order.hidden + _scored(hidden, keys)))
        order.slots, order.served = [slot for slot, _ in places], max(order.served, end)
        packed = _pack(order)
        for its_key in (key, _key(tenant, request_id)):  # This page's id names the order too.
            await self._store.put(its_key, packed, TTL_S)
        page = [item for _, item in places[request.offset : end] if item and item in visible]
        return (
            Run(call, context, ranking, hidden),
            page,
            None if request.private else order.exposure,
        )

    async def _recall(self, key: str) -> PageOrder | None:
        try:
            return _unpack(await self._store.get(key) or b"")
        except msgspec.DecodeError:
            return None


def _item_keys(candidates: Sequence[Item]) -> list[str]:
    """What each candidate is known by on a later page, by index: its id, or else its text.

    Those that repeat are numbered in the order sent, so that each finds its own slot again.
    """
    keys = [str(click_id(item)) for item in candidates]
    if len(set(keys)) < len(keys):
        seen: Counter[str] = Counter()
        for index, key in enumerate(keys):
            if seen[key]:
                keys[index] = f"{key}\0{seen[key]}"
            seen[key] += 1
    return keys


def _places(
    order: PageOrder, candidates: Ranking, keys: list[str]
) -> list[tuple[Slot, Item | None]]:
    """Each slot with its candidate, if that was sent again; then the candidates that are new."""
    by_key = dict(zip(keys, candidates, strict=True))
    places: list[tuple[Slot, Item | None]] = []
    for slot in order.slots:
        if sent := by_key.pop(slot[0], None):
            _, sent.score, sent.relevance, sent.provider = slot
        places.append((slot, sent))
    placed = {item for _, item in places}
    new = [item for item in candidates if item not in placed]
    hidden = {slot[0]: slot for slot in order.hidden}
    for item in new:
        if known := hidden.get(keys[item.index]):
            _, _, item.relevance, item.provider = known
    return [*places, *zip(_slots(new, keys), new, strict=True)]


def _slots(items: Ranking, keys: list[str]) -> list[Slot]:
    return [(keys[item.index], item.score, item.relevance, item.provider) for item in items]


def _scored(hidden: list[HiddenBy], keys: list[str]) -> list[Slot]:
    return [
        (keys[item.index], None, item.relevance, item.provider)
        for item, _ in hidden
        if item.relevance is not None
    ]


def _end(request: RankRequest, size: int) -> int:
    return min(request.offset + (request.top_n or size), size)


def _key(tenant: Tenant, request_id: str) -> str:
    return f"pages:{FORMAT}:{tenant.name}/{request_id}"


def _digest(query: str) -> bytes:
    return xxh3_64_digest(query.encode())
