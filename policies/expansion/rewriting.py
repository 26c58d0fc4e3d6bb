"""The query that a `score` stage with `expand` gives to its providers."""

from collections.abc import Sequence

from policies.expansion.model import ExpansionModel
from policies.request.search import SearchRequest
from providers.base import Document
from providers.text.words import words

MIN_SCORE = 0.7
MAX_DOCUMENTS_READ = 100
MAX_CHARACTERS_READ = 200
"""Of each field."""


def expand_query(
    search: SearchRequest, model: ExpansionModel, most: int, documents: Sequence[Document]
) -> str:
    """Append up to `most` expansions to a query that has words which the documents lack.

    A query whose words the documents have is left alone, as expansions would only blur it.
    """
    found = model.find(search.query, search.locale)
    if not found.expansions:
        return search.query
    texts = (
        text[:MAX_CHARACTERS_READ] for one in documents[:MAX_DOCUMENTS_READ] for _, text in one
    )
    theirs, used = set(words(" ".join(texts))), set(words(search.query))
    if not (missing := used - theirs):
        return search.query
    close = (one.query for one in found.expansions if one.score >= MIN_SCORE)
    added = []
    for other in [found.spelling, *close]:
        its = set(words(other))
        # It must put the documents' words in place of a missing one, not merely add to the query.
        if missing - its and (new := its - used) and new <= theirs:
            added.append(other)
            used |= new
    return " ".join([search.query, *added[:most]])
