"""Ratings and paid answers, on each database."""

import time
from functools import partial

from sqlalchemy import select

from gateway.judging.paid import PaidAnswers
from gateway.judging.ratings import Rating, grades_for, rated_queries, rated_topics, save_rating
from gateway.storage.clock import DAY_S
from gateway.storage.retention import purge_batch
from gateway.storage.tables import paid_answers, ratings
from tests.gateway.storage.conftest import database, started, url  # noqa: F401

# ruff: noqa: F811


async def test_ratings_are_replaced_cleared_and_kept_to_their_tenant(database):
    async def rate(query, item, grade, tenant="shop"):
        rating = Rating(query, "", item, 0, {"title": f"{item}\0"}, grade)
        await database.run(partial(save_rating, tenant, rating, "admin"))

    long = "".join(map(chr, range(0x4E00, 0x6000)))
    for query, item, grade in [
        *(("Pen", "a", 1), ("pen", "a", 3), ("pen", "b", 2), ("pen", "b", None)),
        (f"\0{long}", long, 0),
    ]:
        await rate(query, item, grade)
    await rate("pen", "a", 0, "other")
    await database.run(partial(purge_batch, now=time.time() + 999 * DAY_S))

    assert await database.read(partial(grades_for, "shop", "PEN", "")) == {"a": 3}
    queries = await database.read(partial(rated_queries, "shop"))
    assert queries == [(f"\ufffd{long}", "", 1), ("pen", "", 1)]
    pen, _ = await database.read(partial(rated_topics, "shop"))
    assert [(one.id, one.fields) for one in pen.request.candidates] == [("a", {"title": "a\0"})]
    cleared = select(ratings.c.fields).filter_by(item_id="b")
    assert await database.read(lambda connection: connection.scalar(cleared)) == "{}"


async def test_paid_answers_are_found_until_they_expire(database):
    paid = PaidAnswers(database, "shop")
    for digest, answer, days in [("a", None, 9), ("a", 0, 9), ("b", [2, 0], 1), ("old", 3, -1)]:
        await paid.keep(digest, answer, days)
    digests = {"a", "b", "old", *map(str, range(70_000))}
    assert await paid.find(digests) == {"a": 0, "b": [2, 0]}
    assert await paid.find([]) == await PaidAnswers(database, "other").find(["a"]) == {}
    await database.run(partial(purge_batch, now=time.time() + 2 * DAY_S))
    left = await database.read(lambda to: to.scalars(select(paid_answers.c.digest)).all())
    assert left == ["a"]
