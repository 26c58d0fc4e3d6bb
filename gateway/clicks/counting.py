"""The aggregate that counts impressions and reactions for each scope, query and item.

Giving it a search again changes nothing. So a new scope is filled by going through the tenant's
earlier searches, latest first, while new feedback counts at once.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from operator import mul

import msgspec
from sqlalchemy import select, update

from gateway.clicks.counts import CLICKED, COLUMNS, DEEP_CLICKED, QueryCounts, ScopeSummary, decay
from gateway.clicks.impressions import newly_counted
from gateway.clicks.interval_set import IntervalSet
from gateway.clicks.keys import logged_query_key
from gateway.clicks.position_bias import PositionBias
from gateway.clicks.scopes import CountedScope, read_scopes
from gateway.clicks.shoppers import (
    Event,
    Events,
    ShopperEvents,
    amounts,
    impressions_of,
    outweighs,
    reactions_of,
)
from gateway.storage.aggregates.batch import Batch, state_key
from gateway.storage.aggregates.changes import read_searches
from gateway.storage.clock import SteadyClock
from gateway.storage.log_reader import LoggedRequest
from gateway.storage.sql import among
from gateway.storage.tables import click_counts, click_scopes, requests

MAX_SCOPES_FILLING = 20
"""In one batch, which they share equally."""
# The position bias is fitted anew, on the latest searches, when the clicks have grown by this
# share or this many have come.
REFIT_GROWTH = 0.1
REFIT_CLICKS = 20_000
REFIT_SEARCHES = 20_000
REFIT_PAGE_ROWS = 500

_clock = SteadyClock()


class ScopeState(msgspec.Struct, array_like=True):
    summary: ScopeSummary = msgspec.field(default_factory=ScopeSummary)
    counted: IntervalSet = msgspec.field(default_factory=IntervalSet)
    """The searches whose impressions are in the counts."""
    totals: list[float] = msgspec.field(default_factory=lambda: [0.0] * COLUMNS)
    as_of: float = 0.0
    clicks: int = 0
    clicks_fitted: int = 0
    last_answered: int = 0


@dataclass(slots=True)
class _Update:
    """What one search adds, or with `erased`, whose events are to be taken back."""

    search: LoggedRequest
    scope: CountedScope
    impressions: Events = field(default_factory=dict)
    reactions: Events = field(default_factory=dict)
    erased: bool = False
    query: int = field(init=False)
    shopper: int | None = field(init=False)
    """The key of its `ShopperEvents`. A search with no shopper needs one only for reactions."""

    def __post_init__(self) -> None:
        self.query = logged_query_key(self.search, self.scope.scope)
        who = self.search.shopper or (self.search.events and self.search.seq)
        self.shopper = state_key(f"clicks {self.query} {who}") if who else None


def count_clicks(batch: Batch) -> None:
    now = _clock()
    erased: defaultdict[str, list[LoggedRequest]] = defaultdict(list)
    changed: defaultdict[str, list[LoggedRequest]] = defaultdict(list)
    for before, after in batch.changes:
        if after:
            changed[after.tenant].append(after)
        elif before:
            erased[before.tenant].append(before)
    tenants = {tenant for tenant, searches in changed.items() if any(s.events for s in searches)}
    scopes = read_scopes(batch.connection, tenants | erased.keys())
    earlier = _read_unread(batch, [scope for scope in scopes if scope.unread])
    stored = batch.read_state([scope.key for scope in scopes])

    states, updates = {}, []
    counted: list[tuple[CountedScope, int]] = []
    known: dict[int, LoggedRequest] = {}
    for scope in scopes:
        state = states[scope] = _decode_state(stored.get(scope.key), now)
        updates += [_Update(search, scope, erased=True) for search in erased[scope.tenant]]
        if scope.wanted_until > now:
            searches = [*changed[scope.tenant], *earlier.get(scope.key, ())]
            known |= {search.seq: search for search in searches}
            answered = _reactions(scope, state, searches, now)
            updates += answered.values()
            seqs = newly_counted(batch.connection, scope.tenant, answered, state.counted)
            counted += [(scope, seq) for seq in seqs]
    updates += _impressions(batch, counted, known, now)
    if updates:
        _Tally(batch, updates, states, now).write()
        _write_scopes(batch, {update.scope: states[update.scope] for update in updates})


def _decode_state(stored: bytes | None, now: float) -> ScopeState:
    state = msgspec.msgpack.decode(stored, type=ScopeState) if stored else ScopeState()
    state.totals, state.as_of = [one * decay(state.as_of, now) for one in state.totals], now
    return state


def _read_unread(batch: Batch, scopes: Sequence[CountedScope]) -> dict[int, list[LoggedRequest]]:
    """Read the next of the searches that were logged before each scope was wanted."""
    found, rows = {}, max(batch.rows // min(len(scopes) or 1, MAX_SCOPES_FILLING), 1)
    for scope in scopes[:MAX_SCOPES_FILLING]:
        searches = _read(batch, _latest_seqs(batch, scope.tenant, scope.unread, rows))
        found[scope.key] = searches
        unread = searches[0].seq - 1 if len(searches) == rows else 0
        own = click_scopes.c.key == scope.key
        batch.execute(update(click_scopes).where(own).values(unread=unread))
        batch.unfinished |= unread > 0
    batch.unfinished |= len(scopes) > MAX_SCOPES_FILLING
    return found


def _latest_seqs(batch: Batch, tenant: str, last: int, rows: int) -> Sequence[int]:
    """The numbers of the tenant's latest searches up to `last`, oldest first."""
    own = select(requests.c.seq).where(requests.c.tenant == tenant, requests.c.seq <= last)
    return batch.connection.scalars(own.order_by(requests.c.seq.desc()).limit(rows)).all()[::-1]


def _read(batch: Batch, seqs: Sequence[int]) -> list[LoggedRequest]:
    chosen = among(batch.connection, requests.c.seq, seqs)
    return read_searches(batch.connection, chosen, batch.cursor) if seqs else []


def _reactions(
    scope: CountedScope, state: ScopeState, searches: Iterable[LoggedRequest], now: float
) -> dict[int, _Update]:
    """By the numbers of the searches that have any."""
    updates = {
        search.seq: _Update(search, scope, reactions=reactions)
        for search in searches
        if search.events and search.expires > now and (reactions := reactions_of(search, now))
    }
    for one in updates.values():
        state.clicks += len(one.reactions)
        state.last_answered = max(state.last_answered, one.search.seq)
        at = min(one.search.time, now)
        state.summary.last_feedback_at = max(state.summary.last_feedback_at, at)
    return updates


def _impressions(
    batch: Batch,
    counted: Sequence[tuple[CountedScope, int]],
    known: dict[int, LoggedRequest],
    now: float,
) -> list[_Update]:
    """Searches that are not `known` are read at once for all tenants, as statements are dear."""
    unknown = list({seq for _, seq in counted} - known.keys())
    searches = known | {search.seq: search for search in _read(batch, unknown)}
    return [
        _Update(search, scope, impressions=impressions_of(search, now))
        for scope, seq in counted
        if (search := searches.get(seq)) and search.expires > now
    ]


class _Tally:
    """Applies updates to the rows of their queries and shoppers, and to their scopes' totals."""

    def __init__(
        self,
        batch: Batch,
        updates: Sequence[_Update],
        states: dict[CountedScope, ScopeState],
        now: float,
    ) -> None:
        self._batch, self._now = batch, now
        queries = {one.query: one.scope.tenant for one in updates}
        wanted = select(click_counts.c.key, click_counts.c.value, click_counts.c.expires)
        rows = batch.connection.execute(
            wanted.where(among(batch.connection, click_counts.c.key, queries))
        ).all()
        stored = {key: value for key, value, _ in rows}
        self._tenants = queries
        self._expires = defaultdict(float, {key: expires for key, _, expires in rows})
        self._queries = {key: QueryCounts(stored.get(key), now) for key in queries}
        shoppers = {one.shopper for one in updates if one.shopper is not None}
        stored = batch.read_state(shoppers)
        self._shoppers = {key: ShopperEvents.decode(stored.get(key), now) for key in shoppers}
        for one in updates:
            self._apply(one, states[one.scope].totals)

    def _apply(self, one: _Update, totals: list[float]) -> None:
        counts = self._queries[one.query]
        own = ShopperEvents({}, {}) if one.shopper is None else self._shoppers[one.shopper]

        def add(item: str, event: Event, sign: int) -> None:
            weight = sign * decay(event[1], self._now)
            for column, amount in amounts(event):
                counts.add(item, column, weight * amount)
                totals[column] += weight * amount

        for kept, events in zip(own, (one.impressions, one.reactions), strict=True):
            while one.erased and kept:
                add(*kept.popitem(), -1)
            for item, event in events.items():
                if (earlier := kept.get(item)) is None or outweighs(event, earlier):
                    if earlier:
                        add(item, earlier, -1)
                    add(item, event, 1)
                    kept[item] = event
        if not one.erased:
            self._expires[one.query] = max(self._expires[one.query], one.search.expires)

    def write(self) -> None:
        batch, shoppers = self._batch, self._shoppers.items()
        rows = [
            _row(batch, key, self._tenants[key], counts.encode(), self._expires[key])
            for key, counts in sorted(self._queries.items())
        ]
        batch.upsert(click_counts, rows)
        encode = msgspec.msgpack.encode
        batch.write_state([(key, encode(own), own.expires) for key, own in shoppers if any(own)])
        batch.delete_state([key for key, own in shoppers if not any(own)])


def _write_scopes(batch: Batch, states: dict[CountedScope, ScopeState]) -> None:
    for scope, state in states.items():
        summary, totals = state.summary, state.totals
        if state.clicks - state.clicks_fitted > min(
            REFIT_GROWTH * state.clicks_fitted, REFIT_CLICKS
        ):
            seqs = _latest_seqs(batch, scope.tenant, state.last_answered, REFIT_SEARCHES)
            latest = (
                search
                for first in range(0, len(seqs), REFIT_PAGE_ROWS)
                for search in _read(batch, seqs[first : first + REFIT_PAGE_ROWS])
            )
            summary.bias = PositionBias.from_log(latest, scope.scope).by_band.tolist()
            state.clicks_fitted = state.clicks
        looks = sum(map(mul, totals, summary.bias))
        clicks = max(totals[CLICKED] + totals[DEEP_CLICKED], 0)
        summary.click_rate = clicks / looks if looks > 1e-9 else 0.0
    encode, each = msgspec.msgpack.encode, states.items()
    batch.write_state([(scope.key, encode(state), scope.expires) for scope, state in each])
    batch.upsert(
        click_counts,
        [_row(batch, one.key, one.tenant, encode(own.summary), one.expires) for one, own in each],
    )


def _row(batch: Batch, key: int, tenant: str, value: bytes, expires: float) -> dict[str, object]:
    return {
        "key": key,
        "tenant": tenant,
        "value": value,
        "version": batch.version,
        "expires": expires,
    }
