"""Finds the common queries that share a word with one."""

import time

from sqlalchemy import Connection

from gateway.reports.search_quality.hours import read_hours
from gateway.reports.search_quality.stored import StoredSums
from policies.curations.queries import query_words
from policies.request.search import normalised
from providers.lexical.term_matching import STOP_WORDS

DAYS = 7
MAX_RELATED = 12


def queries_sharing_a_word(connection: Connection, tenant: str, query: str) -> list[str]:
    """From the last days that had searches: most words in common first, and then the commonest."""
    stored = StoredSums(connection, tenant, time.time())
    days = stored.unexpired({hour.day for hour in read_hours(connection, tenant, 0)})[-DAYS:]
    keys, _ = stored.candidates(days)
    texts, words = stored.texts(days, keys), set(query_words(query)).difference(STOP_WORDS)
    shared = {
        text: len(words.intersection(query_words(text)))
        for text in filter(None, map(texts.get, keys))
    }
    shared.pop(normalised(query), None)
    return sorted(filter(shared.get, shared), key=lambda text: -shared[text])[:MAX_RELATED]
