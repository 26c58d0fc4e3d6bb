"""The engines whose responses are read, and how a response finds its reader."""

from policies.request.engines.algolia import ALGOLIA
from policies.request.engines.base import ENGINE_ERROR, Search, Unreadable, only_search
from policies.request.engines.elasticsearch import ELASTICSEARCH
from policies.request.engines.meilisearch import MEILISEARCH
from policies.request.engines.qdrant import QDRANT
from policies.request.engines.solr import SOLR
from policies.request.engines.typesense import TYPESENSE
from policies.request.engines.vespa import VESPA

# The first that knows a response reads it. Algolia takes a bare `hits`, so it follows the others.
ENGINES = (ELASTICSEARCH, SOLR, MEILISEARCH, TYPESENSE, ALGOLIA, VESPA, QDRANT)
_MULTI_SEARCH_KEYS = sorted({engine.multi_search for engine in ENGINES if engine.multi_search})


def find_search(response: object, place: str) -> Search:
    """The search in the response at this place in a request. Its path starts with that place."""
    try:
        search = _find(response)
    except Unreadable as error:
        raise error.under(place) from None
    return search._replace(path=place + search.path)


def _find(response: object) -> Search:
    if isinstance(response, dict):
        for engine in ENGINES:
            if search := engine.find(response):
                return search
        for key in _MULTI_SEARCH_KEYS:
            if isinstance(searches := response.get(key), list):
                return find_search(only_search(searches, f".{key}"), f".{key}[0]")
        if "error" in response or "message" in response:
            raise Unreadable("", ENGINE_ERROR)
    names = ", ".join(engine.name for engine in ENGINES)
    raise Unreadable("", f"should be a whole response, with its hits, from one of: {names}")
