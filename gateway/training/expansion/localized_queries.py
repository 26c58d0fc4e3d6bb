"""The units that get a vector: each query, and again in each locale with enough clicks."""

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
class LocalizedQuery:
    query: str
    """With its words sorted, if that was asked for."""
    locale: str
    """The locale that it is commonest in."""
    frequency: int = 0
    """Of the query, over all locales."""
    shown_as: str | None = None
    """Its commonest wording that several people typed, if there is one."""
    languages: Counter[str] = field(default_factory=Counter)


def localize_queries(sessions: Sessions, sort_words: bool) -> tuple[list[LocalizedQuery], Ints]:
    """Return those with clicks, a query's main one first, and each search's number or -1."""
    forms = list(map(sorted_words, sessions.queries)) if sort_words else sessions.queries
    # A use is one wording in one locale.
    width = len(sessions.locales)
    uses, use_numbers, searches = np.unique(
        sessions.query * width + sessions.locale, return_inverse=True, return_counts=True
    )
    pairs = np.bincount(use_numbers[sessions.search], minlength=len(uses))
    wordings, locales = (part.tolist() for part in np.divmod(uses, width))
    by_form: dict[str, list[int]] = defaultdict(list)
    for use in np.argsort(-searches, kind="stable").tolist():
        by_form[forms[wordings[use]]].append(use)

    suggestible = _is_suggestible(sessions)
    localized: list[LocalizedQuery] = []
    localized_numbers = np.full(len(uses), -1)
    for form, its_uses in by_form.items():
        clicks: Counter[int] = Counter()
        for use in its_uses:
            clicks[locales[use]] += int(pairs[use])
        if not clicks.total():
            continue
        (main, _), *others = clicks.most_common()
        apart = [main, *(locale for locale, n in others if locale and n >= MIN_PAIRS_TO_DIFFER)]
        numbers = {locale: len(localized) + at for at, locale in enumerate(apart)}
        frequency = sum(int(searches[use]) for use in its_uses)
        shown_as = next(
            (sessions.queries[wordings[u]] for u in its_uses if suggestible[wordings[u]]), None
        )
        localized += [
            LocalizedQuery(form, sessions.locales[locale], frequency, shown_as) for locale in apart
        ]
        for use in its_uses:
            localized_numbers[use] = number = numbers.get(locales[use], numbers[main])
            language = locale_language(sessions.locales[locales[use]])
            localized[number].languages[language] += int(searches[use])
    return localized, localized_numbers[use_numbers]


def index_entries(localized: list[LocalizedQuery]) -> Iterator[tuple[str, int]]:
    """Yield each lookup key and number. The first wins; a query's only one needs no locale."""
    several = Counter(entry.query for entry in localized)
    for number, entry in enumerate(localized):
        for key in lookup_keys(entry.query, entry.locale if several[entry.query] > 1 else ""):
            yield key, number


def _is_suggestible(sessions: Sessions) -> list[bool]:
    """Tell for each query whether enough people typed it to show it to others (k-anonymity)."""
    named = sessions.person != 0
    span = 2 * int(np.abs(sessions.person).max(initial=0)) + 1
    typings = np.unique(sessions.query[named] * span + sessions.person[named] + span // 2)
    query, person = np.divmod(typings, span)
    people, users = (
        np.bincount(who, minlength=len(sessions.queries))
        for who in (query, query[person > span // 2])
    )
    suggestible: list[bool] = ((users >= MIN_USERS) | (people >= MIN_VISITORS)).tolist()
    return suggestible
