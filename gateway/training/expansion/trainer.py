"""From sessions to the contents of a model file."""

from collections import Counter
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gateway.environment.errors import UsageError
from gateway.training.expansion.localized_queries import (
    MIN_USERS,
    MIN_VISITORS,
    LocalizedQuery,
    index_entries,
    localize_queries,
)
from gateway.training.expansion.neighbours import nearest
from gateway.training.expansion.sessions import Ints, Sessions
from gateway.training.expansion.tsne import draw_map
from gateway.training.expansion.vectors import Pairs, Vectors, train_vectors, unit
from policies.expansion.model import MAX_EXPANSIONS, MAX_LANGUAGES, ROW, ExpansionFile
from policies.expansion.spelling import Index, Speller, sorted_words

MIN_SCORE = 0.6
MIN_LANGUAGE_SHARE = 0.1
"""A query is not typed in a language where its share is under this part of its highest."""
SPARE_NEIGHBOURS = 6
"""Further neighbours, in place of those that are one query in other locales."""
SPELLING_WEIGHT = 2
"""How many clicks a similar spelling is worth."""
MIN_FREQUENCY_RATIO = 10


def train(sessions: Sessions, sort_words: bool = False) -> tuple[ExpansionFile, dict[str, int]]:
    """Return the model, and counts of what went into it."""
    localized, localized_numbers = localize_queries(sessions, sort_words)
    if not localized:
        raise UsageError(
            f"There is nothing to learn from: {sessions.events:,} events, and no click "
            "after a query. Send clicks to /v1/feedback, or give a CSV file that names products."
        )
    shared = np.array([at for at, entry in enumerate(localized) if entry.shown_as], np.int64)
    if not len(shared):
        raise UsageError(
            f"No query may be suggested: none that led to a click was typed by {MIN_USERS} users "
            f"or in {MIN_VISITORS} sessions. Send user.id or user.session_id, and collect more."
        )
    pairs = _pairs(sessions, localized_numbers)
    vectors = train_vectors(pairs, len(localized))

    # A suggestion stands for its query in all locales, and is drawn where the first of them is.
    firsts = {localized[at].query: at for at in reversed(shared.tolist())}
    leading = sorted(firsts.values(), key=lambda at: (-localized[at].frequency, at))
    numbers = {localized[at].query: number for number, at in enumerate(leading)}
    suggestion_numbers = np.array([numbers.get(entry.query, -1) for entry in localized])
    suggestions = [localized[at].shown_as or "" for at in leading]
    frequencies = [localized[at].frequency for at in leading]

    speller, clicks = Speller.of(suggestions, frequencies), np.bincount(pairs.query)
    _blend_misspellings(vectors, localized, clicks, speller, sort_words)
    rows = _expansion_rows(vectors, clicks, shared, suggestion_numbers)
    rows["frequency"] = [entry.frequency for entry in localized]
    contents = ExpansionFile(
        sort_words,
        Index.of(index_entries(localized)),
        rows.tobytes(),
        suggestions,
        *_languages(localized, suggestion_numbers),
        speller,
        draw_map(suggestions, frequencies, vectors[leading]),
    )
    expanded = np.flatnonzero(rows["percents"][:, 0])
    return contents, {
        "events": sessions.events,
        "sessions": sessions.count,
        "pairs": len(pairs.query),
        "queries": len({entry.query for entry in localized}),
        "expanded": len({localized[at].query for at in expanded}),
        "suggestible": len(suggestions),
    }


def _pairs(sessions: Sessions, localized_numbers: Ints) -> Pairs:
    """Keep each pair once for a person, so that nobody can tie two queries by repetition."""
    search = sessions.search
    entry, person = localized_numbers[search], sessions.person[search]
    unknown = np.where(person == 0, search, 0)
    kept = np.unique(np.column_stack([entry, sessions.product, person, unknown]), True, axis=0)[1]
    return Pairs(entry[kept], sessions.product[kept], sessions.direct[kept])


def _blend_misspellings(
    vectors: Vectors,
    localized: list[LocalizedQuery],
    clicks: Ints,
    speller: Speller,
    sort_words: bool,
) -> None:
    """Move each query towards a far commoner one that is spelt nearly like it.

    A misspelling with one stray click then fares no worse than one that was never seen.
    """
    main = {entry.query: at for at, entry in reversed(list(enumerate(localized)))}
    near = cache(speller.near)
    for at, entry in enumerate(localized):
        spelling = " ".join(near(word)[0] for word in entry.query.split())
        meant = main.get(sorted_words(spelling) if sort_words else spelling, at)
        if localized[meant].frequency >= MIN_FREQUENCY_RATIO * entry.frequency:
            vectors[at] = unit(clicks[at] * vectors[[at]] + SPELLING_WEIGHT * vectors[meant])[0]


def _expansion_rows(
    vectors: Vectors, clicks: Ints, shared: Ints, suggestion_numbers: Ints
) -> NDArray[Any]:
    # Of queries that are as close, the common one is the better guess, and the better spelt.
    trust = (1 - 0.3 / np.log2(2 + clicks[shared])).astype(np.float32)
    places, scores = nearest(
        vectors, vectors[shared] * trust[:, None], MAX_EXPANSIONS + SPARE_NEIGHBOURS
    )
    suggested = suggestion_numbers[shared][places]
    wanted = (scores >= MIN_SCORE) & (suggested != suggestion_numbers[:, None])
    for place in range(1, places.shape[1]):
        wanted[:, place] &= (suggested[:, :place] != suggested[:, place, None]).all(axis=1)
    order = np.argsort(~wanted, kind="stable")[:, :MAX_EXPANSIONS]
    rows = np.zeros(len(vectors), ROW)
    rows["suggestions"] = np.take_along_axis(suggested * wanted, order, 1)
    rows["percents"] = np.take_along_axis((scores * 100).round() * wanted, order, 1)
    return rows


def _languages(
    localized: list[LocalizedQuery], suggestion_numbers: Ints
) -> tuple[list[str], bytes]:
    """Return the commonest languages, and each suggestion's bit mask of those it is typed in."""
    searches: Counter[str] = Counter()
    for entry in localized:
        searches.update(entry.languages)
    languages = [name for name, _ in searches.most_common(MAX_LANGUAGES)]
    bits = {name: 1 << at for at, name in enumerate(languages)}
    typed_in = [0] * (suggestion_numbers.max() + 1)
    for entry, number in zip(localized, suggestion_numbers.tolist(), strict=True):
        if number >= 0:
            shares = {name: count / searches[name] for name, count in entry.languages.items()}
            least = MIN_LANGUAGE_SHARE * max(shares.values())
            typed_in[number] |= sum(bits.get(name, 0) for name in shares if shares[name] >= least)
    return languages, np.array(typed_in, "<u8").tobytes()
