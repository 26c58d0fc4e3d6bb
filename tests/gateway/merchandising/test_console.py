"""The calls of the Merchandising page, through a real server."""

import csv
from io import BytesIO, StringIO

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl import load_workbook

from tests.gateway.merchandising.support import KEYS, NO_STAGES, PATH, call, hide, latest, publish
from tests.mock_engine import MockEngine, hits
from tests.mock_vendor import MockVendor
from tests.server import Server, eventually
from tests.shop import ids, policy

TITLES = ["Teapot", "Red mug", "Mug", "Tall mug with lid", "Plate", "Mug tree", "Spoon", "Bowl"]
CATALOGUE = [
    {
        "id": name,
        "title": title,
        "family": f"f{number // 2}",
        "price": 5 * number,
        "image": f"https://{'cdn' if number else 'elsewhere'}.example/{name}.jpg",
    }
    for number, (name, title) in enumerate(zip("abcdefgh", TITLES, strict=True))
]
FOUND = CATALOGUE[:6]
SHEET = "query,id,position,until\nmug,c,1,\nmug,d,2,2001-01-01\n"
EDITORS = {"shop": "ANN", "paid": "BOB", "new": "EVE"}


def answer(asked):
    wanted = asked.body.get("ids")
    return hits([one for one in CATALOGUE if one["id"] in wanted] if wanted else FOUND)


@pytest.fixture(scope="module")
def vendor():
    with MockVendor() as mock:
        yield mock


@pytest.fixture(scope="module")
def server(vendor, tmp_path_factory):
    sheet = tmp_path_factory.mktemp("sheets") / "winter.csv"
    sheet.write_text(SHEET.replace("mug", "cup"))
    with MockEngine(answer) as engine:
        source = {
            "url": engine.url,
            "body": {"q": "{{query}}"},
            "by_ids": {"body": {"ids": "{{ids}}"}},
        }
        tenants = {
            "shop": policy(
                {"type": "score", "providers": ["lexical"]},
                rules=[{"name": "recalled", "action": "hide", "where": 'item.title == "Bowl"'}],
                source=source,
                pictures={"hosts": ["cdn.example"]},
                curations=[str(sheet)],
                time_zone="Asia/Tokyo",
                api_keys_env="SHOP",
            ),
            "paid": policy(
                {"type": "score", "providers": ["cohere"]},
                log={"capture": 1},
                cache={"ttl_s": 0},
                api_keys_env="OTHER",
            ),
            "new": NO_STAGES | {"api_keys_env": "ADMIN"},
        }
        for name, editor in EDITORS.items():
            tenants[name] |= {"editor_keys_env": {"editor": editor}, "deadline_ms": 30_000}
        with Server({"providers": {"cohere": vendor.settings("cohere")}}, tenants, env=KEYS) as one:
            yield one
            assert "Traceback" not in one.log and "request failed" not in one.log


def send(server, name, body=None, tenant="shop", content=None, **params):
    method = "GET" if body is None and content is None else "POST"
    path, params = f"/console/api/merchandising/{name}", {"tenant": tenant, **params}
    return call(server, method, path, EDITORS[tenant], body, params=params, content=content)


def ask(server, name, body=None, tenant="shop", **params):
    response = send(server, name, body, tenant, **params)
    assert response.status_code == 200, response.text
    return response.json()


def order(results):
    return "".join(one.get("product", one)["id"] for one in results)


def clean(row):
    extra = {"pin": "position", "boost": "by"}.get(row["action"])
    return {key: row[key] for key in row if key not in ("position", "by") or key == extra}


CURATIONS = st.fixed_dictionaries(
    {
        "query": st.sampled_from(["mug", "MUGS", "red mug", "plate"]),
        "id": st.sampled_from("abcdefghz"),
        "action": st.sampled_from(["pin", "pin", "hide", "boost", "bury"]),
    },
    optional={
        "position": st.integers(1, 9),
        "by": st.sampled_from([0.3, 4]),
        "match": st.just("contains"),
        "locale": st.just("de"),
        "until": st.sampled_from(["2001-01-01", "2999-01-01"]),
    },
).map(clean)
RULES = st.sampled_from(
    [
        {"action": "collapse", "field": "family"},
        {"action": "hide", "where": "item.price > user.attributes.balance"},
        {"action": "bury", "where": "item.price < 10", "when": 'locale == "de-AT"'},
        {"action": "pin", "where": "item.price >= 20", "positions": [2, 4]},
        {"action": "pin", "ids": ["g", "a"], "position": 1},
        {"action": "limit", "field": "family", "at_most": 1, "within": 3},
    ]
)
SEARCHES = st.fixed_dictionaries(
    {"query": st.sampled_from(["mug", "Red mugs", "cup"])},
    optional={"locale": st.just("de-AT"), "user": st.just({"attributes": {"balance": 17}})},
)


@settings(max_examples=60)
@given(st.lists(CURATIONS, max_size=8), st.lists(RULES, max_size=3), SEARCHES)
def test_the_preview_is_what_is_then_served(server, curations, rules, search):
    before = latest(server)
    whole = ask(server, "preview", search | {"curations": curations, "rules": rules})
    edit = {"removed": before["curations"], "added": curations, "rules": rules}
    assert ask(server, "preview", search | edit)["results"] == whole["results"]
    assert latest(server) == before

    publish(server, curations, rules).raise_for_status()
    pinned = call(server, "POST", "/v1/prepare", "SHOP", search).json()["pinned_ids"]
    fetched = [one for name in pinned for one in CATALOGUE[6:] if one["id"] == name]
    body = search | {"search_response": hits(FOUND + fetched)}
    served = call(server, "POST", "/v1/rank", "SHOP", body).json()
    assert [(one["id"], one.get("variants", [])) for one in served["results"]] == [
        (one["product"]["id"], list(order(one["variants"]))) for one in whole["results"]
    ]


def test_a_preview_says_why_each_product_is_where_it_is(server):
    pins = [{"query": "mug", "id": one, "action": "pin", "campaign": "Spring"} for one in "ghz"]
    rule = {"action": "bury", "where": "item.price == 10"}
    preview = ask(
        server, "preview", {"query": "mug", "curations": [*pins, hide("e")], "rules": [rule]}
    )
    first, second, *_, last = preview["results"]
    assert (preview["origin"], preview["missing"]) == ("source", ["z"])
    assert first["product"] == {
        "id": "g",
        "title": "Spoon",
        "picture": "https://cdn.example/g.jpg",
        "fields": CATALOGUE[6],
    }
    assert (first["position"], first["engine_position"], first["pinned"]) == (1, None, True)
    assert [(one["origin"], one["written"]) for one in first["reasons"]] == [("curations", pins[0])]
    assert [(one["campaign"], one["displaced"]) for one in second["reasons"]] == [("Spring", True)]
    assert (last["product"]["id"], last["reasons"][0]["written"]) == ("c", rule)
    hidden = {one["product"]["id"]: one["reasons"][0]["origin"] for one in preview["hidden"]}
    assert hidden == {"e": "curations", "h": "files"}
    assert [
        one["product"]["id"] for one in preview["results"] if not one["product"]["picture"]
    ] == ["a"]
    kinds = {field["path"][0]: field["kind"] for field in preview["fields"]}
    assert (kinds["price"], kinds["family"]) == ("number", "text")


def test_a_date_is_in_the_tenants_zone(server):
    draft = {"query": "mug", "curations": [hide("c") | {"from": "2031-12-24"}], "rules": []}
    for at, hidden in (("2031-12-23T23:59", ""), ("2031-12-24", "c"), ("2031-12-23T15:00Z", "c")):
        assert order(ask(server, "preview", draft | {"at": at})["hidden"]) == hidden
    for at in ("tomorrow", "0001-01-01"):
        assert send(server, "preview", draft | {"at": at}).status_code == 400
    refusal = send(server, "preview", {"added": [hide("a"), {"id": "b"}]}).json()
    assert [(one["list"], one["row"]) for one in refusal["mistakes"]] == [("added", 2)]


def test_with_no_set_up_it_has_the_demo_catalogue(server):
    assert "toys" in ask(server, "setup", tenant="new")["categories"]
    found = ask(server, "products", tenant="new", text="GIFT card")
    product = found["products"][0]
    assert (found["origin"], product["id"]) == ("demo", "gift-card")
    page = {"category": "toys", "added": [{"category": "Toys", "id": "gift-card", "position": 2}]}
    assert ask(server, "preview", page, "new")["missing"] == ["gift-card"]
    page["products"] = [{"id": product["id"], "fields": product["fields"]}]
    preview = ask(server, "preview", page, "new")
    assert (preview["origin"], preview["results"][1]["product"]["id"]) == ("demo", "gift-card")
    assert order(ask(server, "products", text="g")["products"]) == "gabcdef"


def test_nothing_is_spent_unasked(server, vendor):
    for query in ("mug", "Mug", "mug", "plate"):
        served = server.rank(query, FOUND, KEYS["OTHER"], top_n=3)
        if query == "mug":
            mugs = "".join(ids(served))
    assert mugs != "abc"
    eventually(lambda: ask(server, "effect", {}, "paid")["searches"] == 4)
    paid = len(vendor.requests)

    draft = {"added": [hide(mugs[0]), {"query": "plate", "id": "z"}]}
    effect = ask(server, "effect", draft, "paid")
    counts = [effect[name] for name in ("changed", "share", "approximate", "with_missing_pins")]
    assert counts == [3, 0.75, 4, 1]
    [change] = effect["largest"]
    assert (change["searches"], order(change["before"])) == (3, mugs)
    assert order(change["after"])[:2] == mugs[1:]
    everything = {"rules": [{"action": "hide", "where": "true"}]}
    assert ask(server, "effect", everything, "paid")["emptied"] == 4

    pin = {"query": "plate", "id": "f", "position": 1}
    publish(server, [pin], key="BOB").raise_for_status()
    server.rank("plate", FOUND, KEYS["OTHER"], top_n=3)
    eventually(lambda: ask(server, "effect", {"removed": [pin]}, "paid")["changed"] == 2)
    paid += 1

    preview = ask(server, "preview", {"query": "mug"}, "paid")
    assert (preview["origin"], preview["needs_spending"]) == ("capture", True)
    assert order(ask(server, "products", tenant="paid", text="mug lid")["products"]) == "d"
    assert ask(server, "setup", tenant="paid")["queries"] == ["mug", "plate"]
    playground = {"query": "mug", "candidates": FOUND, "pipeline": "default"}
    address = "/console/api/rank"
    params = {"tenant": "paid", "spend": True}
    assert call(server, "POST", address, "BOB", playground, params=params).status_code == 403
    assert len(vendor.requests) == paid

    preview = ask(server, "preview", {"query": "mug", "spend": True}, "paid")
    assert (order(preview["results"])[:3], preview["needs_spending"]) == (mugs, False)
    assert len(vendor.requests) == paid + 1


def test_the_list_has_files_and_draft_with_their_flags(server):
    rival = {"query": "Cups", "id": "a", "position": 1, "campaign": "Spring"}
    rules = [{"action": "bury", "where": "true", "until": "2001-01-01T00:00:00Z"}]
    draft = {"curations": [hide("b"), rival], "rules": rules}
    listing = ask(server, "curations", draft)
    assert [
        (one["file"], one["row"], [flag["kind"] for flag in one["flags"]])
        for one in listing["curations"]
    ] == [
        ("winter.csv", 2, ["conflict"]),
        ("winter.csv", 3, ["expired"]),
        (None, 1, []),
        (None, 2, ["conflict"]),
    ]
    assert "row 2 of winter.csv" in listing["curations"][3]["flags"][0]["message"]
    assert (listing["campaigns"], listing["expired_rules"]) == ({"Spring": 1}, [1])
    for narrowed, matching in (
        ({"search": "CUPS"}, 3),
        ({"search": "spr"}, 1),
        ({"flag": "any"}, 3),
    ):
        assert ask(server, "curations", draft | narrowed)["matching"] == matching
    changes = ask(server, "changes", {"added": [hide("new")]})["curations"]
    assert (changes["added"], changes["removed"]) == ([hide("new")], [])


@pytest.mark.parametrize("kind", ["csv", "xlsx"])
def test_an_export_is_safe_and_imports_unchanged(server, kind):
    rows = [
        {"query": "=1+1", "id": "00123", "action": "hide", "campaign": '@SUM(A1);=HYPERLINK("x")'},
        {"query": 'чай, 12" pot', "id": "-5", "action": "boost", "by": 1.125, "locale": "ru"},
        {"query": "", "id": "12345678901234500", "action": "pin", "position": 2, "category": "A"},
        {
            "query": "a",
            "id": "1-Mar",
            "action": "bury",
            "from": "2031-01-02",
            "until": "2031-02-01T00:00:00",
        },
    ]
    saved = send(server, "export", {"curations": rows, "format": kind}).raise_for_status().content
    if kind == "csv":
        cells = [cell for row in csv.reader(StringIO(saved.decode("utf-8-sig"))) for cell in row]
    else:
        cells = [str(cell) for row in load_workbook(BytesIO(saved)).active.values for cell in row]
    assert not [cell for cell in cells if cell.startswith(tuple("=+-@"))]
    assert ask(server, "import", content=saved) == {"curations": rows, "rows": [2, 3, 4, 5]}


def test_an_import_names_the_rows_of_its_mistakes(server):
    refusal = send(server, "import", content=(SHEET + "mug,e,first,\n,f,1,\n").encode())
    assert [(one["row"], one["key"]) for one in refusal.json()["mistakes"]] == [
        (4, "position"),
        (5, "query"),
    ]
    older = "query;id\ncafé;a\n".encode("cp1252")
    assert "UTF-8" in send(server, "import", content=older).json()["message"]
    assert (
        ask(server, "import", content=older, encoding="cp1252")["curations"][0]["query"] == "café"
    )


def test_pictures_load_only_from_the_tenants_hosts(server):
    def allowed(address):
        policy = server.client.get(address).headers["content-security-policy"]
        return policy.partition("img-src ")[2]

    assert allowed(ask(server, "setup")["page_url"]) == "'self' https://cdn.example"
    assert allowed("/console") == allowed("/console?tenant=paid") == "'self'"


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner, max_size=2)
    ),
    max_leaves=3,
)
RULE_KEYS = ["action", "name", "where", "when", "until", "ids", "positions", "field", "campaign"]


@given(RULES, st.dictionaries(st.sampled_from(RULE_KEYS), JSON, max_size=2))
def test_any_rule_is_refused_or_works(server, rule, changes):
    rules = [rule | changes]
    status = publish(server, rules=rules, key="EVE").status_code
    assert status in (200, 400)
    for name in ("preview", "curations", "changes"):
        assert send(server, name, {"rules": rules}, "new").status_code == status
    assert call(server, "GET", f"{PATH}/difference", "EVE").status_code == 200
