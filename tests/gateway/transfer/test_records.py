import json

import pytest

from gateway.storage.captures import read_capture
from gateway.storage.erasure import erase

AT = 1_741_082_400_000


def query(id, text, hits=None, at=0):
    record = {"query_id": id, "user_query": text, "client_id": "c", "timestamp": AT + at}
    return record if hits is None else record | {"query_response_hit_ids": hits}


def event(id, action, item=None, ordinal=None, at=500, **rest):
    details = {"object": {"object_id": item}, "position": {"ordinal": ordinal}}
    record = {"query_id": id, "action_name": action, "client_id": "c", "timestamp": AT + at}
    return record | {"event_attributes": details, **rest}


def test_ubi(shop):
    file = shop.records(
        {"index": {"_index": "ubi_queries"}},
        query("1", "lamp", []),  # As for the page's facets.
        query("1", "lamp", ["a", "b", "c"], at=5),
        query("1", "desk", ["d"], at=9000),
        event("1", "impression", "b", 2, application="web"),
        event("1", "click", "b", 2, at=9500, application="web"),
        event("1", "brand_filter", "acme", 1),
        query("2", "sofa", at=20_000),
        *(event("2", "impression", id, n, 20_100, application="app") for n, id in enumerate("xy")),
        event("2", "add_to_cart", "y", 1, 21_000, application="app"),
        event("3", "search", at=30_000, message="rug"),
        event("3", "impression", "r", 1, 30_100, application="web"),
        event("4", "click", "z", 7),
        query("5", "rug", ["s", "t"], at=40_000),
        event("5", "click", "t", 22, 41_000, application="web"),
    )
    report = shop.load(file)
    assert (report["imported"], report["skipped"]) == (5, 1)
    assert sorted(one["line"] for one in report["unused"]) == [7, 14]
    assert shop.pages() == [
        ("lamp", 0, ["a", "b", "c"], [("b", "click")]),
        ("desk", 0, ["d"], []),
        ("sofa", 0, ["x", "y"], [("y", "cart")]),
        ("rug", 0, ["r"], []),
        ("rug", 20, ["s", "t"], [("t", "click")]),
    ]
    assert shop.load(file)["events"] == 0 and len(shop.log()) == 5


def test_an_event_without_an_action_is_no_query(shop):
    report = shop.load(shop.records(query("1", "lamp", ["a"]), event("1", None, "a")))
    assert [one["line"] for one in report["unused"]] == [2]


def test_ubi_events_in_a_later_file(shop):
    shop.load(shop.records(query("1", "lamp", ["a", "b"])))
    events = event("1", "impression", "a", 1, user_query="lamp"), event("1", "click", "b", 2)
    shop.load(shop.records(*events))
    assert shop.pages() == [("lamp", 0, ["a", "b"], [("b", "click")])]


def test_metarank_items_have_the_fields_of_the_time(shop):
    def fields(**values):
        return {"fields": [{"name": name, "value": value} for name, value in values.items()]}

    item, ranked = {"event": "item", "item": "a"}, [{"id": "a", "relevancy": 2}, {"id": "b"}]
    records = [
        item | {"timestamp": AT + 5} | fields(price=1),
        item | {"timestamp": AT - 9} | fields(title="Lamp", price=3),
        item | {"timestamp": AT - 5} | fields(price=2),
        {"event": "interaction", "ranking": "r", "item": "b", "type": "click", "timestamp": AT + 1},
        {"event": "ranking", "id": "r", "timestamp": str(AT), "items": ranked}
        | fields(query="lamp"),
    ]
    (shop.folder / "array.json").write_text(json.dumps(records, indent=2))
    assert [shop.load(one)["imported"] for one in ("array.json", shop.records(*records))] == [1, 0]
    assert shop.pages() == [("lamp", 0, ["a", "b"], [("b", "click")])]
    first = read_capture(shop.log(captured=True)[0].capture)[0].candidates[0]
    assert (first.fields, first.first_score) == ({"title": "Lamp", "price": 2}, 2)


def test_a_broken_last_line_changes_nothing(shop):
    path = shop.folder / shop.records(query("1", "lamp", ["a"]))
    path.write_text(path.read_text() + '\n{"query_id": "2", "user_q')
    assert "log.ndjson:2" in shop.run("import", path)
    assert not (shop.folder / "data").exists()


def test_other_json_is_refused(shop):
    assert "neither UBI's nor Metarank's" in shop.run("import", shop.records({"a": 1}))


def test_a_shoppers_details_are_not_stored_as_attributes(shop):
    kept = {"category": "lamps", "customer_group": "trade", "device": "phone"}
    details = {"ip": "secret", "ua": "secret", "userId": "secret", "customer": "secret"}
    nested = {"user": {"id": "secret", "email": "secret", "tier": "gold"}}
    ranking = {
        "event": "ranking",
        "id": "2",
        "timestamp": AT,
        "fields": [{"name": name, "value": value} for name, value in (kept | details).items()],
        "items": [{"id": "a"}],
    }
    ubi = query("1", "lamp", ["a"], at=-1000) | {"query_attributes": kept | details | nested}
    report = shop.load(shop.records(ubi, ranking))
    assert list(report["columns_left_out"]) == [*details, "user.id", "user.email"]
    assert [one.attributes for one in shop.log()] == [kept | {"user": {"tier": "gold"}}, kept]


@pytest.mark.parametrize(
    ("first", "later", "offset"),
    [
        ({"page": 1}, {"page": 3}, 6),
        ({"page": "0"}, {"page": "1"}, 3),
        ({}, {"pagination": {"pageNumber": 2}}, 3),
        ({"from": 0}, {"from": 20, "size": 20}, 20),
        ({"page": "search"}, {"from": 20, "to": 50}, 0),
    ],
)
@pytest.mark.parametrize("kind", ["hits", "impressions", "metarank"])
def test_a_later_page_whose_ordinals_start_again(shop, kind, first, later, offset):
    records = []
    for id, items, attributes in (("1", "abc", first), ("2", "de", later)):
        at = 1000 * int(id)
        if kind == "metarank":
            fields = [{"name": name, "value": value} for name, value in attributes.items()]
            ranking = {"event": "ranking", "id": id, "timestamp": AT + at, "fields": fields}
            records.append(ranking | {"items": [{"id": one} for one in items]})
            continue
        hits = list(items) if kind == "hits" else None
        records.append(query(id, "lamp", hits, at) | {"query_attributes": attributes})
        records += [event(id, "impression", one, n, at + 9) for n, one in enumerate(items, 1)]
    shop.load(shop.records(*records))
    assert [page[1:3] for page in shop.pages()] == [(0, ["a", "b", "c"]), (offset, ["d", "e"])]


def test_clicks_tell_that_ordinals_count_from_0(shop):
    records = query("1", "lamp", ["a", "b"]), query("2", "lamp", ["c", "d"], at=100)
    shop.load(shop.records(*records, event("1", "click", "a", 0), event("2", "click", "c", 2)))
    assert [offset for _, offset, *_ in shop.pages()] == [0, 2]


def test_pages_that_share_a_query_id(shop):
    pages = query("1", "lamp", ["a", "b"]), query("1", "lamp", ["c", "d"], at=100)
    events = event("1", "impression", "a", 1), event("1", "click", "d", 4, session_id="s")
    shop.load(shop.records(*pages, *events))
    assert shop.pages() == [("lamp", 0, ["a", "b"], []), ("lamp", 2, ["c", "d"], [("d", "click")])]
    assert shop.load(shop.records(*pages))["imported"] == 0


@pytest.mark.parametrize(
    ("users", "session", "left"),
    [(["u"], "earlier", ["other"]), (["u", "v"], "s", ["other", "v"])],
)
def test_erasing_a_user_takes_their_searches_from_before_they_signed_in(shop, users, session, left):
    records = [
        query("1", "anonymous", ["a"]) | {"session_id": session},
        query("2", "other", ["a"], at=1) | {"client_id": "another"},
    ]
    for user in users:
        click = event(user, "click", "a", 1, user_id=user, session_id="s")
        records += [query(user, user, ["a"], at=2), click]
    shop.load(shop.records(*records))
    assert shop.with_database(lambda database: erase(database, "shop", "u")) == 2
    assert shop.load("log.ndjson")["imported"] == 0
    assert [one.query for one in shop.log()] == left
    assert shop.with_database(lambda database: erase(database, "shop", "another")) == 1
