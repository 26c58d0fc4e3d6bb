"""A misspelling with one stray click should fare no worse than one that was never seen."""

from functools import cache

from gateway.training.expansion.localized_queries import Sense
from gateway.training.expansion.sessions import Ints
from gateway.training.expansion.vectors import Vectors, unit
from policies.expansion.spelling import Speller, sorted_words

WORTH = 2
"""Of a likeness in spelling, in clicks."""
TIMES_COMMONER = 10


def lean_on_spelling(
    vectors: Vectors, senses: list[Sense], evidence: Ints, speller: Speller, sort_words: bool
) -> None:
    """Move each query towards a far commoner one that is spelt nearly like it."""
    main = {sense.query: at for at, sense in reversed(list(enumerate(senses)))}
    near = cache(speller.near)
    for at, sense in enumerate(senses):
        spelling = " ".join(near(word)[0] for word in sense.query.split())
        meant = main.get(sorted_words(spelling) if sort_words else spelling, at)
        if senses[meant].frequency >= TIMES_COMMONER * sense.frequency:
            vectors[at] = unit(evidence[at] * vectors[[at]] + WORTH * vectors[meant])[0]
