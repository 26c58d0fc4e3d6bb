"""The Merchandising page in a browser, against real servers."""

import re
from contextlib import ExitStack
from datetime import date

import pytest
from playwright.sync_api import expect

from gateway.console.merchandising.conditions import BuiltCondition, as_cel
from tests.boot_shop import BOOTS, PRODUCTS, boot_shop
from tests.browser import PHONE, tab_to, watched_page
from tests.gateway.console.support import MARKUP
from tests.gateway.merchandising.editor import ENGINE, Editor, middle, search_boots, served
from tests.gateway.merchandising.support import KEYS, NO_STAGES, SHOP, call, latest, publish
from tests.server import Server, eventually

YEAR = date.today().year + 1
DESKTOP = {"viewport": {"width": 1280, "height": 1100}}
UNTIDY = (
    "\ufeffWinter plan;;;;\r\n\r\nSearch term;SKU;Action;Slot;Campaign\r\n"
    " Boots ;rain-red;PIN;1;Winter\r\n;;;;\r\nboot;hiking-tan;Hide;;Winter\r\n"
    "boots;gone-1;pin;9;Winter\r\n"
)


@pytest.fixture(scope="module")
def policy():
    with boot_shop() as shop:
        yield SHOP | shop | {"time_zone": "Europe/Berlin"}


@pytest.fixture(scope="module")
def two_workers(policy):
    with Server({}, {"shop": policy}, env=KEYS, args=["--workers", 2]) as server:
        yield server


@pytest.fixture
def server(two_workers):
    """With nothing in force, on either worker."""
    publish(two_workers).raise_for_status()
    everywhere([two_workers], ENGINE)
    return two_workers


@pytest.fixture(params=["two workers", "two replicas"])
def servers(request, policy):
    if request.param == "two workers":
        yield [request.getfixturevalue("server")] * 2
        return
    env = KEYS | {"DATABASE": request.getfixturevalue("postgres").url}
    gateway, tenants = {"database_url_env": "DATABASE"}, {"shop": policy}
    with Server(gateway, tenants, env=env) as one, Server(gateway, tenants, env=env) as two:
        publish(one).raise_for_status()
        yield [one, two]


@pytest.fixture
def editor(browser):
    """Opens the page, each time in a browser profile of its own."""
    with ExitStack() as pages:

        def opened(server, *given, device=DESKTOP, **options):
            page = pages.enter_context(watched_page(browser, KEYS.values(), **device))
            # Wait until the page has heard of the latest version, whichever worker it asks.
            one = Editor(page, server, *given, **options)
            if options.get("key", True):
                expect(one.bar).to_contain_text(f"Version {latest(server)['version']} is live")
            return one

        yield opened


def everywhere(servers, order):
    eventually(lambda: all(served(one) == order for one in servers for _ in range(6)))


def test_a_campaign_goes_from_a_sheet_to_shoppers_and_is_rolled_back(editor, servers):
    start = latest(servers[0])["version"]
    served(servers[0]), served(servers[1], query="socks")
    ann = editor(servers[0])
    assert ann.order() == ENGINE
    picture = ann.products.first.locator("img")
    eventually(lambda: picture.evaluate("one => one.naturalWidth"))

    ann.press("Curations", "Import…")
    ann.choose_sheet(UNTIDY.replace("rain-red", "1.23E+11").encode())
    expect(ann.dialog.get_by_role("alert")).to_contain_text(re.compile(r"Row 4.*1\.23E\+11"))
    expect(ann.button("Add to draft")).to_be_disabled()
    ann.choose_sheet(UNTIDY.encode())
    expect(ann.dialog).to_contain_text("3 rows read")
    ann.submit("Add to draft")
    ann.press("Search results")
    ann.expect_first("rain-red", "rain-tan")
    ann.drag(3, 1)
    ann.expect_first("ankle-tan", "rain-red", "rain-tan")
    previewed = ann.order()
    assert "hiking-tan" not in previewed
    ann.page.reload()
    expect(ann.bar).to_contain_text("4 curations added")
    assert ann.order() == previewed
    assert served(servers[0]) == ENGINE

    ann.press("Review and publish…")
    expect(ann.dialog).to_contain_text(re.compile(r"[1-9][\d.]*% of searches change now"))
    expect(ann.dialog.locator("details[open]")).to_contain_text("Tan hiking bootsLeaves")
    ann.fill({"Note for the history": MARKUP})
    ann.submit("Publish")
    everywhere(servers, previewed)

    click = {
        "request_id": search_boots(servers[1])["request_id"],
        "id": "rain-red",
        "type": "click",
    }
    call(servers[1], "POST", "/v1/feedback", "SHOP", {"events": [click]}).raise_for_status()
    report = "/console/api/merchandising/campaigns?tenant=shop"
    eventually(
        lambda: any(
            one["clicks"] for one in call(servers[1], "GET", report, "BOB").json()["campaigns"]
        ),
        seconds=60,
    )
    bob = editor(servers[1], "BOB", "tab=campaigns")
    figures = bob.page.get_by_role("row", name="Winter").get_by_role("cell")
    expect(figures.nth(3)).to_have_text(re.compile(r"Impressions[1-9]\d*"))
    expect(figures.nth(4)).to_have_text("Clicks1")
    bob.check()
    bob.page.get_by_role("link", name="gone-1").click()
    expect(bob.page.get_by_role("row", name="gone-1")).to_contain_text("Does not arrive")
    bob.page.get_by_role("link", name="Figures for").click()
    expect(bob.page.get_by_role("heading", level=1)).to_contain_text("boots")
    bob.page.go_back()

    bob.press("History")
    live = bob.page.get_by_role("row", name=f"Version {start + 1} Live")
    expect(live).to_contain_text(re.compile(f"ann.*{re.escape(MARKUP)}.*4 curations added"))
    bob.press(f"Roll back to version {start}")
    expect(bob.dialog).to_contain_text("RemovedHide: hiking-tan")
    bob.submit("Roll back")
    everywhere(servers, ENGINE)
    ann.expect_first(*ENGINE)


def test_a_conflict_loses_neither_editors_work(editor, servers):
    start = latest(servers[0])["version"]
    ann, bob = editor(servers[0]), editor(servers[1], "BOB")
    ann.press("Hide Tan rain boots", "Hide Tan ankle boots", "Hide Black rain boots")
    bob.press("Bury Tan hiking boots", "Pin Tan ankle boots", "Boost Black rain boots")
    bob.press("Review and publish…")
    ann.publish(start + 1)

    bob.button("Publish").click()
    expect(bob.dialog).to_contain_text(f"Version {start + 1}, by ann")
    expect(bob.button("Combine with my draft")).to_be_disabled()
    assert latest(servers[1])["version"] == start + 1
    bob.check()
    bob.dialog.get_by_label(re.compile("Mine: Pin at 2: ankle-tan")).check()
    bob.dialog.get_by_label("Theirs: Hide: rain-black").check()
    bob.press("Combine with my draft")
    bob.submit("Publish")
    assert {(one["id"], one["action"]) for one in latest(servers[0])["curations"]} == {
        ("rain-tan", "hide"),
        ("rain-black", "hide"),
        ("hiking-tan", "bury"),
        ("ankle-tan", "pin"),
    }
    everywhere(servers, bob.order())


def test_by_keyboard_alone(editor, server):
    ann = editor(server, place="")
    keyboard = tab_to(ann.page.get_by_label("Search", exact=True))
    keyboard.type("boots\n")
    ann.expect_first(*ENGINE)
    tab_to(ann.button("Move Tan hiking boots, at 1"))
    for key in ("ArrowRight", "Escape", "ArrowRight", "ArrowRight", "Enter"):
        keyboard.press(key)
    ann.expect_first("rain-tan", "ankle-tan", "hiking-tan")
    expect(ann.button("Move Tan hiking boots, at 3")).to_be_focused()
    tab_to(ann.button("Hide Black hiking boots")).press("Enter")
    expect(ann.button("Move Black rain boots, at 4")).to_be_focused()

    tab_to(ann.button("Find a product…")).press("Enter")
    keyboard.type("red slippers\n")
    expect(ann.button("Pin Red slippers")).to_be_visible()
    ann.check()
    tab_to(ann.button("Pin Red slippers")).press("Enter")
    ann.expect_first("slippers-red", "rain-tan", "hiking-tan")
    ann.check()
    tab_to(ann.button("Review and publish…")).press("Enter")
    ann.check()
    keyboard.type("By keyboard\n")
    expect(ann.bar).to_contain_text("You have no draft")
    assert {one["id"]: one.get("position") for one in latest(server)["curations"]} == {
        "slippers-red": 1,
        "hiking-tan": 3,
        "hiking-black": None,
    }


def test_by_touch_on_a_phone(editor, server):
    ann = editor(server, place="category=Boots", device=PHONE | {"color_scheme": "dark"})
    handle = ann.button("Move Tan rain boots, at 2")
    handle.evaluate("one => one.scrollIntoView({block: 'center'})")
    touch = ann.page.context.new_cdp_session(ann.page)
    start, end = middle(handle), middle(ann.products.first)
    for kind, points in (("Start", [start]), ("Move", [end]), ("End", [])):
        touch.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points})
    ann.expect_first("rain-tan", "hiking-tan")
    ann.button("Bury Tan hiking boots").tap()
    ann.expect_first("rain-tan", "ankle-tan")
    previewed = ann.order()
    for tab, opener in (
        ("Search results", "Schedule…"),
        ("Curations", "Add…"),
        ("Rules", "Add a rule…"),
        ("History", "Review and publish…"),
    ):
        ann.button(tab).tap()
        ann.check()
        ann.button(opener).tap()
        ann.check()
        ann.submit("Cancel")
    ann.publish(latest(server)["version"] + 1)
    eventually(lambda: served(server, query="", attributes={"category": "boots"}) == previewed)


def test_a_scheduled_campaign_leaves_the_standing_pins_alone(editor, server):
    standing = {"query": "boots", "id": "rain-moss", "action": "pin", "position": 1}
    publish(server, [standing])
    ann = editor(server)
    ann.press("Schedule…")
    days = {"First day": f"{YEAR}-12-01", "Last day": f"{YEAR}-12-26"}
    ann.fill({"Campaign": "Advent", "Only in locale": "de"} | days)
    ann.submit("Use for my next changes")
    ann.drag(4, 1)
    ann.expect_first("ankle-tan", "rain-moss")
    ann.press("Pin Moss rain boots")
    expect(ann.page.get_by_role("alert")).to_contain_text("also for other searches or days")
    for fields, first in (
        ({"Date": f"{YEAR}-12-27"}, "rain-moss"),
        ({"Date": f"{YEAR}-12-26", "Time": "23:59", "Locale": "de-AT"}, "ankle-tan"),
        ({"Locale": "fr"}, "rain-moss"),
    ):
        ann.press("Preview as…")
        ann.fill(fields)
        ann.submit("Preview")
        ann.expect_first(first)
    ann.press("Curations")
    ann.fill({"Campaign": "Advent"})
    ann.press("Reschedule these…")
    ann.fill({"Last day": f"{YEAR}-12-31"})
    ann.submit("Reschedule")
    ann.publish(latest(server)["version"] + 1)
    scheduled = {"id": "ankle-tan", "locale": "de", "campaign": "Advent"}
    scheduled |= {"from": days["First day"], "until": f"{YEAR}-12-31"}
    assert latest(server)["curations"] == [standing | scheduled, standing]


def test_rules_are_built_from_fields_and_values(editor, server):
    ann = editor(server)
    ann.press("Rules", "Add a rule…")
    ann.fill({"Name": "Ads", "What it does": "Fill sponsored slots", "Positions": "1, 3"})
    ann.fill({"Field": "sponsored", "Last day": f"{YEAR}-07-31"})
    ann.submit("Save to draft")
    ann.press("Add a rule…")
    ann.fill({"Name": "Gold", "What it does": "Hide products", "Field": "brand", "Value": "norrby"})
    expect(ann.dialog).to_contain_text("Did you mean “Norrby”?")
    ann.fill({"Value": "Norrby"})
    ann.button("Add a condition").last.click()
    ann.fill({"About": "The shopper's…", "Attribute": "tier", "Value": "gold"})
    ann.submit("Save to draft")
    ann.press("Edit Gold")
    ann.button("Add a condition").first.click()
    ann.fill({"Field": "price"})
    ann.dialog.get_by_label("Test").nth(1).select_option(label="is less than")
    ann.dialog.get_by_label("Value", exact=True).nth(1).fill("99,50")
    ann.submit("Save to draft")
    said = "brand is “Norrby” and price is less than 99.5, when the shopper's tier is “gold”"
    expect(ann.page.get_by_role("row", name="Gold")).to_contain_text(said)

    ann.press("Search results")
    ann.expect_first("hiking-red", "hiking-tan", "rain-red", "rain-tan", "ankle-tan")
    ann.press("Preview as…")
    ann.fill({"Shopper": "Tier: gold"})
    ann.submit("Preview")
    ann.expect_first("hiking-red", "hiking-tan", "rain-red", "rain-tan", "hiking-black")

    ann.press("Rules", "Remove Ads", "Undo", "Add a rule…")
    ann.fill({"Name": "One each", "What it does": "Show one of each family"})
    ann.fill({"Products belong together if they share": "family"})
    ann.submit("Save to draft")
    ann.press("Search results")
    expect(ann.products).to_have_count(3)
    ann.publish(latest(server)["version"] + 1)
    assert latest(server)["rules"][0]["until"] == f"{YEAR}-07-31T22:00:00.000Z"
    eventually(lambda: served(server, user={"attributes": {"tier": "gold"}}) == ann.order())


def test_a_large_draft_is_listed_flagged_exported_and_survives_a_reload(editor, server):
    rows = [f"term {at // 4},{at:07},{at % 4 + 1}," for at in range(20_000)]
    rows += ["term 7,rival,1,", "café,old,1,2020-01-31"]
    ann = editor(server, place="tab=curations")
    ann.press("Import…")
    ann.choose_sheet("\n".join(["query,id,position,until", *rows]).encode("cp1252"))
    expect(ann.dialog.get_by_role("alert")).to_be_visible()
    ann.fill({"Saved as": "Excel's plain CSV (Western European)"})
    ann.submit("Add to draft")
    expect(ann.bar).to_contain_text("20,002 curations added. Saved in this browser.")
    ann.page.reload()
    expect(ann.bar).to_contain_text("20,002 curations added")
    table = ann.page.locator("tbody tr")
    ann.fill({"Flag": "Conflict (2)"})
    expect(table).to_contain_text(["0000028", "rival"])
    ann.fill({"Flag": "Expired (1)"})
    expect(table).to_contain_text(["café"])
    ann.press("Remove these…")
    ann.submit("Remove")
    ann.fill({"Flag": "All curations", "Search, product id or category": "0019999"})
    ann.press("Find", "Edit 0019999 for “term 4999”")
    ann.fill({"Action": "Hide"})
    ann.submit("Save to draft")
    ann.publish(latest(server)["version"] + 1)

    ann.press("Export…")
    ann.fill({"Format": "CSV"})
    with ann.page.expect_download() as saved:
        ann.submit("Download")
    ann.press("Import…")
    ann.choose_sheet(saved.value.path().read_bytes())
    expect(ann.dialog).to_contain_text("20,001 rows read, of which 0 are new or changed")
    assert latest(server)["curations"][-2] == {
        "query": "term 4999",
        "id": "0019999",
        "action": "hide",
    }


def test_the_demo_catalogue_needs_no_set_up_and_quick_presses_all_count(editor):
    with Server({}, {"shop": NO_STAGES}) as server:
        one = editor(server, key=None, place="")
        one.press("bags")
        first = one.order()
        one.page.locator("[data-action=hide]").evaluate_all(
            "all => all.slice(0, 3).forEach(one => one.click())"
        )
        expect(one.bar).to_contain_text("3 curations added")
        assert one.order() == first[3:]
        one.press("Discard…")
        one.submit("Discard")
        assert one.order() == first
        one.press("Undo")
        one.publish(1)
        assert one.order() == first[3:]


def test_the_builder_reads_back_what_it_wrote_and_nothing_else(editor, server):
    odd = 'a "b" && (c) || \\d é'
    values = {"is_not": odd, "one_of": [odd, 2], "none_of": ["x"], "contains": odd, "includes": 7}
    values |= {"excludes": True, "at_most": -1.5, "before": "2027-03-01", "after": "2027-03-31"}
    clauses = [
        {"of": "item", "path": ["sale price", "eur"], "operator": operator, "value": value}
        for operator, value in values.items()
    ]
    built = {"match": "any", "clauses": clauses}
    others = [
        "item.a == 1 && item.b == 2 || item.c == 3",
        'query.matches("a|b")',
        "item.a > item.b",
    ]
    read = """async all => all.map(
        (await import("/console/assets/pages/merchandising/cel.js")).readCondition)"""
    written = as_cel(BuiltCondition(**built))
    assert editor(server).page.evaluate(read, [written, *others]) == [built, None, None, None]


def test_a_capture_stands_in_for_a_source(editor):
    with Server({}, {"shop": NO_STAGES | {"log": {"capture": 1}}}) as server:
        server.rank("slippers", PRODUCTS)
        server.rank("Boots", BOOTS)
        preview = "/console/api/merchandising/preview?tenant=shop"
        eventually(lambda: server.post(preview, {"query": "boots"}).json()["origin"] == "capture")
        one = editor(server, key=None)
        assert one.order() == ENGINE
        one.press("Find a product…")
        one.fill({"Name or id": "slippers-moss"})
        one.press("Find")
        one.submit("Pin Moss slippers")
        one.expect_first("slippers-moss")
        one.page.reload()
        expect(one.products.first).to_contain_text("Not found by this search")
