"""The grades that people give in the console."""

import time
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import Connection, delete, func, select
from xxhash import xxh3_128_hexdigest

from gateway.judging.topics import Topic, by_query, item_key
from gateway.storage.sql import storable, upsert
from gateway.storage.tables import ratings
from policies.errors import BadRequest
from policies.items.ranking import Item
from policies.request.rank_request import RankRequest
from policies.request.search import normalised, normalised_locale

MAX_RATINGS = 100_000


class Rating(NamedTuple):
    query: str
    locale: str
    item_id: str
    """Its `item_key`."""
    position: int
    """In the search engine's order, from 0."""
    fields: dict[str, Any]
    """As the person saw them."""
    grade: int | None
    """None clears it."""


class RatedQuery(NamedTuple):
    query: str
    locale: str
    ratings: int


def _query_key(query: str, locale: str) -> str:
    return _digest(f"{normalised_locale(locale)}\n{normalised(query)}")


def _digest(text: str) -> str:
    return xxh3_128_hexdigest(text.encode(errors="replace"))


def save_rating(tenant: str, rating: Rating, editor: str, connection: Connection) -> None:
    key = {
        "tenant": tenant,
        "query_key": _query_key(rating.query, rating.locale),
        "item_key": _digest(rating.item_id),
    }
    connection.execute(delete(ratings).filter_by(**key))
    if rating.grade is None:
        return
    if (
        connection.scalar(select(func.count()).where(ratings.c.tenant == tenant)) or 0
    ) >= MAX_RATINGS:
        raise BadRequest(f"A tenant may keep {MAX_RATINGS:,} ratings; clear some first.")
    texts = {name: storable(getattr(rating, name)) for name in ("query", "locale", "item_id")}
    rest = {"fields": msgspec.json.encode(rating.fields).decode(), "editor": editor}
    upsert(connection, ratings, [rating._asdict() | key | texts | rest | {"time": time.time()}])


def grades_for(tenant: str, query: str, locale: str, connection: Connection) -> dict[str, int]:
    own = select(ratings.c.item_id, ratings.c.grade)
    rows = connection.execute(own.filter_by(tenant=tenant, query_key=_query_key(query, locale)))
    return dict(rows.tuples().all())


def rated_queries(tenant: str, connection: Connection) -> list[RatedQuery]:
    """The latest first."""
    c = ratings.c
    figures = select(func.min(c.query), func.min(c.locale), func.count()).where(c.tenant == tenant)
    rows = connection.execute(figures.group_by(c.query_key).order_by(func.max(c.time).desc()))
    return [RatedQuery(*row) for row in rows]


def rated_topics(tenant: str, connection: Connection) -> list[Topic]:
    """Each rated query, with its rated items as the candidates."""
    c, topics = ratings.c, dict[str, Topic]()
    own = select(ratings).where(c.tenant == tenant).order_by(c.query_key, c.position, c.item_key)
    for row in connection.execute(own):
        if row.query_key not in topics:
            request = RankRequest(query=row.query, locale=row.locale or None, candidates=[])
            topics[row.query_key] = Topic(request)
        items = (topic := topics[row.query_key]).request.candidates
        items.append(Item(row.item_id, len(items), msgspec.json.decode(row.fields)))
        topic.about(items[-1]).grades["console"] = row.grade
    return sorted(topics.values(), key=lambda topic: (topic.query, topic.locale))


def merge_ratings(topics: Sequence[Topic], rated: Iterable[Topic]) -> int:
    """Give the topics the console's grades. Returns how many ratings found no candidate.

    A query with no rating keeps its file's, since that may have come from another database.
    """
    own, rated_by_query = by_query(topics), by_query(rated)
    unused = {
        (id(one), key) for each in rated_by_query.values() for one in each for key in one.opinions
    }
    for query, each in rated_by_query.items():
        for topic in own.get(query, ()):
            # Those in its own locale come last, and so count.
            same = [one for one in each if topic.in_locale(one.locale)]
            same.sort(key=lambda one: one.locale == topic.locale)
            for item in topic.request.candidates if same else ():
                (grades := topic.about(item).grades).pop("console", None)
                for one in same:
                    if opinions := one.opinions.get(key := item_key(item)):
                        grades["console"] = opinions.grades["console"]
                        unused.discard((id(one), key))
    return len(unused)
