"""Events, cut into sessions, as pairs of a query and a product that it led to."""

from array import array
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import count

import numpy as np
from numpy.typing import NDArray

from gateway.training.expansion.events import SearchEvent
from policies.expansion.spelling import MAX_QUERY_LENGTH, stored_form
from policies.request.search import normalised_locale

Ints = NDArray[np.int64]

SESSION_TIMEOUT_S = 30 * 60
MAX_REFORMULATIONS = 2
"""How many searches after an unclicked one may still be attempts at the same thing."""


@dataclass
class Sessions:
    """Sessions as arrays. A search is one query, however often a session repeats it."""

    events: int
    count: int
    queries: list[str]
    locales: list[str]
    """Number 0 of both is ""."""
    query: Ints
    locale: Ints
    person: Ints
    """For each search: a user from 1 up, a visitor known by a session id from -1 down, or 0."""
    search: Ints
    product: Ints
    direct: NDArray[np.bool_]
    """For each pair: its search, its product, and whether that very search got the click."""


def split_sessions(events: Iterable[SearchEvent]) -> Sessions:
    users, visits, locales, queries, products = (_numbering() for _ in range(5))
    numbers, times = array("q"), array("d")
    for user, visit, time, locale, query, product in events:
        numbers.extend(
            (users[user], visits[visit], locales[locale], queries[query], products[product])
        )
        times.append(time)
    return _build_sessions(np.reshape(numbers, (-1, 5)), np.array(times), locales, queries)


def _build_sessions(
    table: Ints, time: NDArray[np.float64], locales: Iterable[str], queries: Iterable[str]
) -> Sessions:
    person = _people(table[:, 0], table[:, 1])
    order = np.lexsort((time, person))
    person, time, (locale, query, product) = person[order], time[order], table[order, 2:].T
    locale_names, locale = _renumber(map(normalised_locale, locales), locale)
    query_names, query = _renumber(map(stored_form, queries), query)

    begins = (
        _changes(person) | (person == 0) | (np.diff(time, prepend=time[:1]) >= SESSION_TIMEOUT_S)
    )
    session = np.cumsum(begins)
    # A click that names no query takes that of the search before it.
    source = np.maximum.accumulate(np.where(begins | (query > 0), np.arange(len(query)), 0))
    locale, query = locale[source], query[source]
    usable = np.array([0 < len(name) <= MAX_QUERY_LENGTH for name in query_names])[query]
    session, person, locale, query, product = (
        column[usable] for column in (session, person, locale, query, product)
    )

    _, firsts, search = np.unique(session * len(query_names) + query, True, True)
    search, firsts = np.argsort(np.argsort(firsts))[search], np.sort(firsts)  # In order of time.
    clicks = np.unique(search[product > 0] << 32 | product[product > 0])
    pairs = _credit_reformulations(clicks >> 32, clicks & 0xFFFFFFFF, session[firsts])
    return Sessions(
        len(table), int(begins.sum()), query_names, locale_names,
        query[firsts], locale[firsts], person[firsts], *pairs,
    )  # fmt: skip


def _credit_reformulations(
    search: Ints, product: Ints, session: Ints
) -> tuple[Ints, Ints, NDArray[np.bool_]]:
    """Give an unclicked search the clicks of its reformulation, as slang often finds nothing."""
    unclicked = np.bincount(search, minlength=len(session)) == 0
    searches, products = [search], [product]
    for _ in range(MAX_REFORMULATIONS):
        later = searches[-1]
        follows = (later > 0) & unclicked[later - 1] & (session[later - 1] == session[later])
        searches.append(later[follows] - 1)
        products.append(products[-1][follows])
    every = np.concatenate(searches)
    return every, np.concatenate(products), np.arange(len(every)) < len(search)


def _people(user: Ints, visit: Ints) -> Ints:
    """Number each event's person. One who signs in during a visit is that user for all of it."""
    owner = np.zeros(visit.max(initial=0) + 1, np.int64)
    both = (user > 0) & (visit > 0)
    owner[visit[both]] = user[both]
    return np.where(user > 0, user, np.where(owner[visit] > 0, owner[visit], -visit))


def _numbering() -> dict[str, int]:
    return defaultdict(count(1).__next__, {"": 0})


def _renumber(names: Iterable[str], numbers: Ints) -> tuple[list[str], Ints]:
    """Renumber names that normalising has made equal."""
    merged = _numbering()
    renumbered = np.array([merged[name] for name in names])
    return list(merged), renumbered[numbers]


def _changes(values: Ints) -> NDArray[np.bool_]:
    return np.diff(values, prepend=values[:1] - 1).astype(np.bool_)
