"""The grades that people give in the console."""

import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import ColumnElement, Connection, delete, func, select, update
from xxhash import xxh3_128_hexdigest

from gateway.judging.labels import Opinions
from gateway.judging.topics import Topic, by_query, item_key, pairs_of
from gateway.storage.sql import storable, upsert
from gateway.storage.tables import ratings
from policies.errors import BadRequest
from policies.items.ranking import Item
from policies.request.rank_request import RankRequest
from policies.request.search import normalised, normalised_locale

MAX_RATINGS = 100_000
CLEARED = -1
"""The grade of a row that stays so that `judge` takes the rating out of its files too."""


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


def _in_force(tenant: str) -> ColumnElement[bool]:
    return (ratings.c.tenant == tenant) & (ratings.c.grade != CLEARED)


def save_rating(tenant: str, rating: Rating, editor: str, connection: Connection) -> None:
    key = {
        "tenant": tenant,
        "query_key": _query_key(rating.query, rating.locale),
        "item_key": _digest(rating.item_id),
    }
    if rating.grade is None:
        connection.execute(update(ratings).filter_by(**key).values(grade=CLEARED, fields="{}"))
        return
    connection.execute(delete(ratings).filter_by(**key))
    if (connection.scalar(select(func.count()).where(_in_force(tenant))) or 0) >= MAX_RATINGS:
        raise BadRequest(f"A tenant may keep {MAX_RATINGS:,} ratings; clear some first.")
    texts = {name: storable(getattr(rating, name)) for name in ("query", "locale", "item_id")}
    rest = {"fields": msgspec.json.encode(rating.fields).decode(), "editor": editor}
    upsert(connection, ratings, [rating._asdict() | key | texts | rest | {"time": time.time()}])


def grades_for(tenant: str, query: str, locale: str, connection: Connection) -> dict[str, int]:
    own = select(ratings.c.item_id, ratings.c.grade).where(_in_force(tenant))
    rows = connection.execute(own.filter_by(query_key=_query_key(query, locale)))
    return {row.item_id: row.grade for row in rows}


def rated_queries(tenant: str, connection: Connection) -> list[RatedQuery]:
    """The latest first."""
    c = ratings.c
    figures = select(func.min(c.query), func.min(c.locale), func.count()).where(_in_force(tenant))
    rows = connection.execute(figures.group_by(c.query_key).order_by(func.max(c.time).desc()))
    return [RatedQuery(*row) for row in rows]


def rated_topics(tenant: str, connection: Connection) -> list[Topic]:
    """Each rated query, with its rated items as the candidates. Cleared ones have no grade."""
    c, topics = ratings.c, dict[str, Topic]()
    own = select(ratings).where(c.tenant == tenant).order_by(c.query_key, c.position, c.item_key)
    for row in connection.execute(own):
        if row.query_key not in topics:
            request = RankRequest(query=row.query, locale=row.locale or None, candidates=[])
            topics[row.query_key] = Topic(request)
        items = (topic := topics[row.query_key]).request.candidates
        opinions = topic.opinions[row.item_id] = Opinions()
        if row.grade != CLEARED:
            items.append(Item(row.item_id, len(items), msgspec.json.decode(row.fields)))
            opinions.grades["console"] = row.grade
    return sorted(topics.values(), key=lambda topic: (topic.query, topic.locale))


def merge_ratings(topics: Sequence[Topic], rated: Sequence[Topic]) -> int:
    """Give the topics the console's grades. Returns how many ratings found no candidate."""
    own, unused = by_query(topics), 0
    # Ratings for no locale in particular come first, so that a locale's own replace them.
    for one in sorted(rated, key=lambda topic: bool(topic.locale)):
        used = set()
        for pair in pairs_of(
            topic for topic in own.get(one.query, ()) if topic.in_locale(one.locale)
        ):
            if given := one.opinions.get(key := item_key(pair.item)):
                pair.opinions.grades.pop("console", None)
                pair.opinions.grades |= given.grades
                used.add(key)
        unused += sum(item_key(item) not in used for item in one.request.candidates)
    return unused
