"""From sessions to the contents of a model file."""

from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gateway.environment.errors import UsageError
from gateway.training.expansion.localized_queries import (
    MIN_USERS,
    MIN_VISITORS,
    Sense,
    keys_to,
    senses_of,
)
from gateway.training.expansion.neighbours import nearest
from gateway.training.expansion.sessions import Ints, Sessions
from gateway.training.expansion.slips import lean_on_spelling
from gateway.training.expansion.tsne import draw_map
from gateway.training.expansion.vectors import Pairs, Vectors, train_vectors
from policies.expansion.model import MAX_EXPANSIONS, MAX_LANGUAGES, ROW, Contents
from policies.expansion.spelling import Index, Speller

MIN_SCORE = 0.6
STRAY = 0.1
"""A query is foreign where its share of searches is under this part of its highest share."""
SPARE = 6
"""Further neighbours, in place of those that are other senses of one query."""


def train(sessions: Sessions, sort_words: bool = False) -> tuple[Contents, dict[str, int]]:
    """The model, and counts of what went into it."""
    senses, sense_of = senses_of(sessions, sort_words)
    if not senses:
        raise UsageError(
            f"There is nothing to learn from: {sessions.events:,} events, and no click "
            "after a query. Send clicks to /v1/feedback, or give a CSV file that names products."
        )
    shared = np.array([at for at, sense in enumerate(senses) if sense.shown_as], np.int64)
    if not len(shared):
        raise UsageError(
            f"No query may be suggested: none that led to a click was typed by {MIN_USERS} users "
            f"or in {MIN_VISITORS} sessions. Send user.id or user.session_id, and collect more."
        )
    pairs = _pairs(sessions, sense_of)
    vectors = train_vectors(pairs, len(senses))

    # A suggestion stands for all senses of its query, and is drawn where the first of them is.
    firsts = {senses[at].query: at for at in reversed(shared.tolist())}
    leading = sorted(firsts.values(), key=lambda at: (-senses[at].frequency, at))
    numbers = {senses[at].query: number for number, at in enumerate(leading)}
    suggestion_of = np.array([numbers.get(sense.query, -1) for sense in senses])
    suggestions = [senses[at].shown_as or "" for at in leading]
    frequencies = [senses[at].frequency for at in leading]

    speller, evidence = Speller.of(suggestions, frequencies), np.bincount(pairs.sense)
    lean_on_spelling(vectors, senses, evidence, speller, sort_words)
    rows = _rows(vectors, evidence, shared, suggestion_of)
    rows["frequency"] = [sense.frequency for sense in senses]
    contents = Contents(
        sort_words,
        Index.of(keys_to(senses)),
        rows.tobytes(),
        suggestions,
        *_languages(senses, suggestion_of),
        speller,
        draw_map(suggestions, frequencies, vectors[leading]),
    )
    expanded = np.flatnonzero(rows["percents"][:, 0])
    return contents, {
        "events": sessions.events,
        "sessions": sessions.count,
        "pairs": len(pairs.sense),
        "queries": len({sense.query for sense in senses}),
        "expanded": len({senses[at].query for at in expanded}),
        "suggestible": len(suggestions),
    }


def _pairs(sessions: Sessions, sense_of: Ints) -> Pairs:
    """Each once for a person, so that nobody can tie two queries together by repetition."""
    search = sessions.search
    sense, person = sense_of[search], sessions.person[search]
    unknown = np.where(person == 0, search, 0)
    kept = np.unique(np.column_stack([sense, sessions.product, person, unknown]), True, axis=0)[1]
    return Pairs(sense[kept], sessions.product[kept], sessions.direct[kept])


def _rows(vectors: Vectors, evidence: Ints, shared: Ints, suggestion_of: Ints) -> NDArray[Any]:
    # Of queries that are as close, the common one is the better guess, and the better spelt.
    trust = (1 - 0.3 / np.log2(2 + evidence[shared])).astype(np.float32)
    places, scores = nearest(vectors, vectors[shared] * trust[:, None], MAX_EXPANSIONS + SPARE)
    suggested = suggestion_of[shared][places]
    wanted = (scores >= MIN_SCORE) & (suggested != suggestion_of[:, None])
    for place in range(1, places.shape[1]):
        wanted[:, place] &= (suggested[:, :place] != suggested[:, place, None]).all(axis=1)
    order = np.argsort(~wanted, kind="stable")[:, :MAX_EXPANSIONS]
    rows = np.zeros(len(vectors), ROW)
    rows["suggestions"] = np.take_along_axis(suggested * wanted, order, 1)
    rows["percents"] = np.take_along_axis((scores * 100).round() * wanted, order, 1)
    return rows


def _languages(senses: list[Sense], suggestion_of: Ints) -> tuple[list[str], bytes]:
    """The commonest languages, and the bits of those that each suggestion is typed in."""
    searches: Counter[str] = Counter()
    for sense in senses:
        searches.update(sense.languages)
    languages = [name for name, _ in searches.most_common(MAX_LANGUAGES)]
    bits = {name: 1 << at for at, name in enumerate(languages)}
    typed_in = [0] * (suggestion_of.max() + 1)
    for sense, number in zip(senses, suggestion_of.tolist(), strict=True):
        if number >= 0:
            shares = {name: count / searches[name] for name, count in sense.languages.items()}
            least = STRAY * max(shares.values())
            typed_in[number] |= sum(bits.get(name, 0) for name in shares if shares[name] >= least)
    return languages, np.array(typed_in, "<u8").tobytes()
