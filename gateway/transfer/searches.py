"""Puts the parts that share a search id together. One id may stand for several searches."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import msgspec

from gateway.storage.clock import HOUR_S
from gateway.storage.log_entries import GAP, MAX_IDS, MAX_QUERY_LENGTH
from gateway.transfer.parts import Event, Findings, Part, Place, Shown
from policies.request.search import normalised

MAX_SEARCH_S = HOUR_S
"""Rows that show items later than this belong to another search."""
SAME_TIME_S = 60
"""A spreadsheet may have dropped the seconds."""
MAX_OPEN = 50
"""A part is compared with this many of its id's latest searches."""


class Search(msgspec.Struct, array_like=True):
    search_id: str
    place: Place
    time: float
    query: str
    user: str
    client: str
    session: str
    locale: str
    attributes: dict[str, Any]
    has_one_time: bool
    events: list[Event]
    offset: int = 0
    page: list[Shown | None] | None = None
    """None stands for a gap. With no page at all, its events can only join an earlier import."""

    @property
    def ids(self) -> list[str]:
        return [one.id if one else GAP for one in self.page or ()]


def agree(one: str | None, other: str | None) -> bool:
    return not (one and other) or one == other


def same_query(one: str, other: str) -> bool:
    return agree(one, other) or (
        normalised(one[:MAX_QUERY_LENGTH]) == normalised(other[:MAX_QUERY_LENGTH])
    )


def same_page(
    one: Mapping[int, str], other: Mapping[int, str], apart_s: float, has_one_time: bool
) -> bool:
    """Whether two pages, as ids by position, are one search's: copies, or parts of it."""
    shared = one.keys() & other.keys()
    if not all(agree(one[position], other[position]) for position in shared):
        return False
    is_copy = bool(shared) or not (one and other)
    return abs(apart_s) <= (SAME_TIME_S if is_copy and has_one_time else MAX_SEARCH_S)


class Assembler:
    def __init__(self, findings: Findings) -> None:
        self._findings, self._sources = findings, findings.sources

    def searches(self, parts: Iterable[Part]) -> Iterator[Search]:
        """Assemble one id's parts, which come in order of time."""
        drafts: list[Part] = []
        others: list[Part] = []
        for part in parts:
            source = self._sources[part.place.source]
            if source.has_only_clicks and (part.shown or part.hits is not None):
                # Here a row with no item is a search without a click, whatever it found.
                part.shown, part.hits = [], None
                others.append(part)
            elif not part.shown and part.hits is None:
                # A table's part that holds nothing had only unusable rows, which are counted.
                is_empty = not part.time or (source.has_one_time and not part.events)
                others += [] if is_empty else [part]
            elif draft := self._draft_for(part, drafts[: -MAX_OPEN - 1 : -1]):
                _merge(draft, part)
            else:
                drafts.append(part)
        pageless: dict[tuple[str, str], Part] = {}
        for part in others:
            if draft := _owner(drafts[-MAX_OPEN:], part):
                _merge(draft, part)
            elif part.events or not drafts:
                who = part.user, normalised(part.query) if part.events else ""
                if (draft := pageless.setdefault(who, part)) is not part:
                    _merge(draft, part)
        yield from map(self._finish, drafts)
        eventful = [draft for draft in pageless.values() if draft.events]
        yield from map(self._finish, eventful or list(pageless.values())[:1])

    def _draft_for(self, part: Part, latest: Sequence[Part]) -> Part | None:
        """The latest that it fits. An impression goes to the page that has its item, if any has."""
        if len(latest) > 1 and part.shown:
            item = part.shown[0].id
            latest = sorted(latest, key=lambda one: all(hit.id != item for hit in one.hits or ()))
        return next((draft for draft in latest if self._fits(draft, part)), None)

    def _fits(self, draft: Part, part: Part) -> bool:
        if not (_same_shopper(draft, part) and agree(draft.session, part.session)):
            return False
        if not same_query(draft.query, part.query):
            return False
        source, apart_s = self._sources[part.place.source], part.time - draft.time
        if draft.hits and part.hits:
            own, other = (dict(enumerate(hit.id for hit in one)) for one in (draft.hits, part.hits))
            return same_page(own, other, apart_s, source.has_one_time)
        if not source.has_one_time:  # A shopper may scroll on much later.
            hits = (hit.id for hit in draft.hits or ())
            return apart_s <= MAX_SEARCH_S or (bool(part.shown) and part.shown[0].id in hits)
        is_one_row = len(part.shown) == 1
        if is_one_row and draft.place.source == part.place.source and apart_s <= MAX_SEARCH_S:
            return True
        own, other = _by_position(draft.shown), _by_position(part.shown)
        if is_one_row and part.events and other.items() <= own.items():
            return True  # A row for the click or the purchase, at its own time.
        return same_page(own, other, apart_s, has_one_time=True)

    def _finish(self, draft: Part) -> Search:
        source = self._sources[draft.place.source]
        search = Search(
            *(draft.search_id, draft.place, draft.time, draft.query or draft.typed),
            *(draft.user, draft.client, draft.session, draft.locale),
            attributes=draft.attributes,
            has_one_time=source.has_one_time,
            events=draft.events,
        )
        if draft.hits is None and not draft.shown:
            return search
        ranks = self._ranks(draft)
        if draft.shown and not ranks:
            return search
        if not (search.query or source.has_one_time or draft.hits is not None):
            search.page = None  # UBI's events alone may not tell the query.
            return search
        first, last = min(ranks, default=0), max(ranks, default=-1)
        # A later page has at least its own length before it. With less, the top is a gap.
        search.offset = first if first > last - first else 0
        end = min(last + 1, search.offset + MAX_IDS)
        search.page = [ranks.get(rank) for rank in range(search.offset, end)]
        beyond = [one.place for rank, one in ranks.items() if rank >= end]
        self._findings.pass_over(f"its item is past a page's first {MAX_IDS}", beyond)
        search.offset = search.offset or self._stated_offset(draft, len(search.page))
        return search

    def _stated_offset(self, draft: Part, length: int) -> int:
        """The offset by the request's attributes, for positions that start again on each page."""
        if draft.offset is not None:
            return draft.offset if draft.offset > 1 else 0  # `start` may count from 1.
        if not draft.page_number:
            return 0
        source = self._sources[draft.place.source]
        return (draft.page_number - source.first_page) * max(source.page_size, length, 1)

    def _ranks(self, draft: Part) -> dict[int, Shown]:
        """Place the items, from 0: the hits, then impressions, then whatever else was chosen."""
        chosen = [Shown(one.id, one.position, one.place) for one in draft.events]
        placed = [
            (one.position, one) for one in (*draft.shown, *chosen) if one.position is not None
        ]
        source = self._sources[(placed[0][1] if placed else draft).place.source]
        first = min([source.first_position, *(position for position, _ in placed)])
        hits = draft.hits or []
        indexes = {hit.id: at for at, hit in enumerate(hits)}
        # Positions in the whole list tell that the hits are those of a later page.
        starts = Counter(at - first - indexes[one.id] for at, one in placed if one.id in indexes)
        start = starts.most_common(1)[0][0] if starts else 0
        ranks = dict(enumerate(hits, start if start >= len(hits) else 0))
        impressions = {id(one) for one in draft.shown}
        known = {one.id for one in draft.shown}
        for position, one in placed:
            is_impression = id(one) in impressions
            if one.id in indexes or not (is_impression or (known and one.id not in known)):
                continue
            if ranks.setdefault(position - first, one).id != one.id and is_impression:
                self._findings.pass_over("another item of its search has its position", [one.place])
        unplaced = [
            one.place for one in draft.shown if one.position is None and one.id not in indexes
        ]
        self._findings.pass_over("its position is no whole number from 0", unplaced)
        return ranks


def _by_position(shown: Sequence[Shown]) -> dict[int, str]:
    return {one.position: one.id for one in shown if one.position is not None}


def _same_shopper(draft: Part, part: Part) -> bool:
    return agree(draft.user, part.user) and agree(draft.client, part.client)


def _owner(drafts: Sequence[Part], part: Part) -> Part | None:
    """The search that a part without a page belongs to: the latest before it that has its item."""
    items = {event.id for event in part.events}

    def fit(draft: Part) -> tuple[bool, bool, float]:
        has_item = any(one.id in items for one in (*(draft.hits or ()), *draft.shown))
        return has_item, draft.time <= part.time, -abs(part.time - draft.time)

    fitting = [
        draft
        for draft in drafts
        if agree(draft.user, part.user)
        and same_query(draft.query, part.query)
        and draft.time <= part.time + MAX_SEARCH_S
    ]
    return max(fitting, key=fit, default=None)


def _merge(draft: Part, part: Part) -> None:
    for name in ("query", "user", "session", "client", "locale", "attributes"):
        setattr(draft, name, getattr(draft, name) or getattr(part, name))
    if draft.page_number is None and draft.offset is None:
        draft.page_number, draft.offset = part.page_number, part.offset
    if part.typed and (part.time <= draft.time or not draft.typed):
        draft.typed = part.typed
    if part.hits is not None and len(part.hits) >= len(draft.hits or ()):
        draft.hits = part.hits
    draft.shown += part.shown
    draft.events += part.events
