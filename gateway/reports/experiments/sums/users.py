"""What one user has added to an experiment's sums.

Each user gives one value, the mean over their searches. So a search or an event takes the user's
old tally out of the sums and puts the new one in, which needs the old one kept.
"""

from bisect import bisect_left
from collections.abc import Sequence
from operator import add, sub

import msgspec

from gateway.reports.experiments.sums.outcomes import EMPTY, Tally, one_search

MAX_PAGES = 100
"""Of one search. A further page begins another."""
MAX_PAGED_SEARCHES = 100
"""Feedback is ignored once this many of the user's later searches have had several pages."""

EVERYONE = 0
"""The segment that every search is in."""
ALL_TIME = -1
"""The step of the sums that are not a part of the history."""

Moves = dict[tuple[int, int, Tally], int]
"""By segment, step and tally: how many more users have that tally."""


class Search(msgspec.Struct, array_like=True, gc=False):
    step: int
    segments: Sequence[int]
    pages: dict[int, Tally]
    """By their numbers in the log."""


class UserSums(msgspec.Struct, array_like=True, gc=False):
    first_seq: int
    """Changes to earlier pages are ignored: they were counted in a state that has gone."""
    expires: float = 0
    segments: dict[int, Tally] = {}
    steps: list[int] = []
    history: list[Tally] = []
    """The tally up to the end of each of `steps`."""
    searches: list[Search] = []
    """Those of several pages, and the latest, which may get another."""

    def add_page(self, moves: Moves, page: Search, *, is_later: bool) -> None:
        """Add a new page. A later page is a part of the user's latest search."""
        searches = self.searches
        if is_later and searches and 0 < len(searches[-1].pages) < MAX_PAGES:
            search, old = searches[-1], one_search(searches[-1].pages.values())
            search.pages |= page.pages
            self._move(moves, search, tuple(map(sub, one_search(search.pages.values()), old)))
            return
        if searches and len(searches[-1].pages) < 2:
            searches.pop()
        searches.append(page)
        if len(searches) > MAX_PAGED_SEARCHES + 1:
            self.first_seq = max(searches.pop(0).pages) + 1
        self._move(moves, page, one_search(page.pages.values()))

    def change_page(self, moves: Moves, page: Search, tally: Tally | None) -> None:
        """Give a page that was added another tally, or with None take it back."""
        [seq] = page.pages
        if seq < self.first_seq:
            return
        search = next((one for one in reversed(self.searches) if seq in one.pages), page)
        old = one_search(search.pages.values())
        if tally:
            search.pages[seq] = tally
        else:
            del search.pages[seq]
        self._move(moves, search, tuple(map(sub, one_search(search.pages.values()), old)))

    def take_back(self, moves: Moves) -> None:
        """Take all of the user's part out of the sums."""
        for segment, tally in self.segments.items():
            _replace(moves, segment, ALL_TIME, tally, EMPTY)
        for step, tally, earlier in zip(self.steps, self.history, [EMPTY, *self.history]):  # noqa: B905
            _replace(moves, EVERYONE, step, tally, earlier)
        self.segments, self.steps, self.history, self.searches = {}, [], [], []

    def _move(self, moves: Moves, search: Search, change: Tally) -> None:
        tallies, steps, history = self.segments, self.steps, self.history
        for segment in (EVERYONE, *search.segments):
            old = tallies.get(segment, EMPTY)
            new = tallies[segment] = tuple(map(add, old, change))
            _replace(moves, segment, ALL_TIME, old, new)

        # A step's sums hold what changed in that step, so that the history is their running total.
        first = bisect_left(steps, search.step)
        if first == len(steps) or steps[first] != search.step:
            steps.insert(first, search.step)
            history.insert(first, history[first - 1] if first else EMPTY)
        for place in range(first, len(steps)):
            old = history[place]
            new = history[place] = tuple(map(add, old, change))
            _replace(moves, EVERYONE, steps[place], old, new)
            if place + 1 < len(steps):
                _replace(moves, EVERYONE, steps[place + 1], new, old)


def _replace(moves: Moves, segment: int, step: int, old: Tally, new: Tally) -> None:
    if old[0]:
        key = segment, step, old
        moves[key] = moves.get(key, 0) - 1
    if new[0]:
        key = segment, step, new
        moves[key] = moves.get(key, 0) + 1
