"""What gets a vector: each query, and again for each locale that has the clicks to differ."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from gateway.training.expansion.sessions import Ints, Sessions
from policies.expansion.spelling import locale_language, lookup_keys, sorted_words

MIN_USERS = 2
MIN_VISITORS = 5
"""One person may come back under several session ids, so it takes more of those."""
MIN_PAIRS_TO_DIFFER = 10


@dataclass(slots=True)
class Sense:
    query: str
    """With its words sorted, if that was asked for."""
    locale: str
    """The one that it is commonest in."""
    frequency: int = 0
    """Of the query, over all of its senses."""
    shown_as: str | None = None
    """Its commonest wording that several people typed, if there is one."""
    languages: Counter[str] = field(default_factory=Counter)


def senses_of(sessions: Sessions, sort_words: bool) -> tuple[list[Sense], Ints]:
    """The senses that have pairs, a query's main one first, and each search's, or -1."""
    forms = list(map(sorted_words, sessions.queries)) if sort_words else sessions.queries
    width = len(sessions.locales)
    uses, use_of, searches = np.unique(
        sessions.query * width + sessions.locale, return_inverse=True, return_counts=True
    )
    pairs = np.bincount(use_of[sessions.search], minlength=len(uses))
    wordings, locales = (part.tolist() for part in np.divmod(uses, width))
    by_form: dict[str, list[int]] = defaultdict(list)
    for use in np.argsort(-searches, kind="stable").tolist():
        by_form[forms[wordings[use]]].append(use)

    shared = _shared(sessions)
    senses: list[Sense] = []
    sense_of = np.full(len(uses), -1)
    for form, its_uses in by_form.items():
        evidence: Counter[int] = Counter()
        for use in its_uses:
            evidence[locales[use]] += int(pairs[use])
        if not evidence.total():
            continue
        (main, _), *others = evidence.most_common()
        apart = [main, *(locale for locale, n in others if locale and n >= MIN_PAIRS_TO_DIFFER)]
        number_of = {locale: len(senses) + at for at, locale in enumerate(apart)}
        frequency = sum(int(searches[use]) for use in its_uses)
        shown_as = next(
            (sessions.queries[wordings[u]] for u in its_uses if shared[wordings[u]]), None
        )
        senses += [Sense(form, sessions.locales[locale], frequency, shown_as) for locale in apart]
        for use in its_uses:
            sense_of[use] = number = number_of.get(locales[use], number_of[main])
            senses[number].languages[locale_language(sessions.locales[locales[use]])] += int(
                searches[use]
            )
    return senses, sense_of[use_of]


def keys_to(senses: list[Sense]) -> Iterator[tuple[str, int]]:
    """A key that several senses have goes to the first. A query's only sense needs no locale."""
    several = Counter(sense.query for sense in senses)
    for number, sense in enumerate(senses):
        for key in lookup_keys(sense.query, sense.locale if several[sense.query] > 1 else ""):
            yield key, number


def _shared(sessions: Sessions) -> list[bool]:
    """For each query, whether enough people typed it that it may be shown to others."""
    named = sessions.person != 0
    span = 2 * int(np.abs(sessions.person).max(initial=0)) + 1
    typings = np.unique(sessions.query[named] * span + sessions.person[named] + span // 2)
    query, person = np.divmod(typings, span)
    people, users = (
        np.bincount(who, minlength=len(sessions.queries))
        for who in (query, query[person > span // 2])
    )
    shared: list[bool] = ((users >= MIN_USERS) | (people >= MIN_VISITORS)).tolist()
    return shared
