"""The `clicks` stage, learning from the feedback that a gateway receives."""

import time

import pytest

from gateway.storage.feedback import FeedbackEvent
from gateway.storage.log_reader import read_requests
from tests.server import Server, eventually
from tests.shop import ids, policy


async def click_many(shop, item, query, candidates, **how):
    for number in range(20):
        answer = await shop.rank(query, candidates, user={"id": f"u{number}"}, **how)
        event = FeedbackEvent(request_id=answer["request_id"], id=item, type="click")
        await shop.gateway.feedback.add("shop", [event], 30)
    await shop.gateway.request_log.flush()
    await shop.gateway.load_clicks()


@pytest.mark.parametrize(
    "shape",
    [
        lambda text, price: text,
        lambda text, price: {"title": text, "price": f"${price}"},
        lambda text, price: {"product": text, "price": price},
    ],
)
async def test_clicks_follow_the_text_of_an_item_with_no_id(open_shop, shape):
    shop = await open_shop(policy({"type": "clicks"}))
    await click_many(shop, 5, "q", [shape(text, 1) for text in "abcdef"])
    for texts in ("fabcde", "abfcde"):
        assert texts[ids(await shop.rank("q", [shape(text, 2) for text in texts]))[0]] == "f"
    rows = await shop.gateway.database.report(lambda c: list(read_requests(c, "shop")))
    assert rows[0].ids == list("012345")


def test_clicks_follow_the_text_on_the_compatible_routes():
    def first_of(texts):
        answer = server.post("/v2/rerank", {"query": "q", "documents": list(texts)}).json()
        return answer["id"], texts[answer["results"][0]["index"]]

    with Server(None, {"shop": policy({"type": "clicks"})}) as server:
        served = [first_of("abcdef")[0] for _ in range(20)]
        events = [{"request_id": one, "id": 5, "type": "click"} for one in served]
        assert server.post("/v1/feedback", {"events": events}).status_code == 202
        eventually(lambda: first_of("abfcde")[1] == "f")


def test_any_id_can_be_explored():
    """JavaScript leaves half of a surrogate pair when it cuts an emoji."""
    body = rb'{"query": "q", "candidates": [{"id": 7}, {"id": "\u00e9"}, {"id": "cut \ud83d"}]}'

    def search():
        answer = server.client.post("/v1/rank", content=body).json()
        assert not answer["meta"]["degraded"]
        return answer

    with Server(None, {"shop": policy({"type": "clicks"})}) as server:
        last = ids(search())[-1]
        events = [
            {"request_id": search()["request_id"], "id": last, "type": "click"} for _ in range(20)
        ]
        assert server.post("/v1/feedback", {"events": events}).status_code == 202
        eventually(lambda: ids(search())[0] == last)


async def test_a_later_stage_reads_its_scores_with_or_without_evidence(open_shop):
    reverse = {"type": "blend", "weights": {"clicks": -1}}
    shop = await open_shop(policy({"type": "clicks", "exploration": 0}, reverse))
    sent = [{"id": one} for one in "abc"]
    assert ids(await shop.rank("q", sent)) == list("cba")
    await click_many(shop, "c", "q", sent)
    assert ids(await shop.rank("q", sent))[-1] == "c"


MANY_OTHERS = {f"flag{number}": number for number in range(200)}


@pytest.mark.parametrize(
    ("query", "scope", "taught", "same", "apart"),
    [
        (" ", None, {"category": "sale"}, {"category": "Sale", "x": 1}, {"category": "drills"}),
        ("", None, {"page": "home"}, {"page": "home"}, {}),
        ("", None, MANY_OTHERS | {"category": 7}, {"category": "7"}, {}),
        ("q", ["attributes.shop.id"], {"shop": {"id": 1}}, {"shop": {"id": 1}}, {"shop": {}}),
        ("q", None, {"category": "sale"}, {"category": "drills"}, None),
        ("", [], {"category": "sale"}, {"category": "drills"}, None),
    ],
)
async def test_clicks_stay_within_their_scope(open_shop, query, scope, taught, same, apart):
    shop = await open_shop(policy({"type": "clicks", "scope": scope}))
    sent = [{"id": one} for one in "abc"]
    await click_many(shop, "c", query, sent, attributes=taught)
    assert ids(await shop.rank(query, sent, attributes=same))[0] == "c"
    if apart is not None:
        assert ids(await shop.rank(query, sent, attributes=apart)) == list("abc")


async def test_private_requests_read_evidence_and_add_none(open_shop):
    shop = await open_shop(policy({"type": "clicks"}))

    async def buy(item, **how):
        answer = await shop.rank("q", ["a", "b", "c"], **how)
        event = FeedbackEvent(request_id=answer["request_id"], id=item, type="purchase")
        await shop.gateway.feedback.add("shop", [event], 30)
        await shop.gateway.request_log.flush()
        await shop.gateway.load_clicks()
        return ids(await shop.rank("q", ["a", "b", "c"], private=True))

    assert await buy(1, private=True) == [0, 1, 2]
    assert await buy(2) == [2, 0, 1]


def test_every_worker_learns_from_feedback_and_again_after_a_restart():
    def learned():
        orders = {tuple(ids(server.rank("q", ["a", "b", "c"], shown=0))) for _ in range(10)}
        return orders == {(2, 0, 1)}

    with Server(None, {"shop": policy({"type": "clicks"})}, args=["--workers", "2"]) as server:
        server.client.headers["Connection"] = "close"
        answer = server.rank("q", ["a", "b", "c"])
        event = {"request_id": answer["request_id"], "id": 2, "type": "cart", "at": time.time()}
        assert server.post("/v1/feedback", {"events": [event]}).status_code == 202
        eventually(learned)
        server.stop()
        server.start()
        eventually(learned)
