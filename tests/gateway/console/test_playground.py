import csv
import json
import re
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

from playwright.sync_api import expect

from tests.browser import assert_accessible, assert_fits, open_console, settle, sign_in, tab_to
from tests.gateway.console.support import ADMIN_KEY, MARKUP, SHOP_KEY, set_policy
from tests.gateway.experiments.support import scored_by

UNASKED = "Press Compare when you are ready"
LEXICAL = {"default": scored_by("lexical")}


@contextmanager
def search_engine(hits):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"hits": {"hits": hits}}).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as engine:
        Thread(target=engine.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{engine.server_port}/search"
        finally:
            engine.shutdown()


def titles(page):
    return page.locator(".side-1 .product b")


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def choose_file(page, content):
    button(page, "Upload or paste").click()
    file = {"name": "products.csv", "mimeType": "text/plain", "buffer": content}
    page.get_by_label("Upload a file").set_input_files(file)


def test_it_works_by_keyboard(page, keyless):
    open_console(page, keyless)
    expect(titles(page)).to_have_count(10)
    tab_to(button(page, "red wine")).press("Enter")
    first = page.locator(".side-1 .ranking > li").first
    expect(first.locator("summary")).to_contain_text("wine")
    tab_to(first.locator("summary")).press("Enter")
    expect(first.get_by_role("rowheader", name="After score")).to_be_visible()
    assert_accessible(page)

    tab_to(button(page, "Upload or paste")).press("Enter")
    page.keyboard.press("Escape")
    expect(button(page, "Upload or paste")).to_be_focused()
    page.keyboard.press("Enter")
    tab_to(page.get_by_label("paste rows")).insert_text("White cup\nRed wine glass")
    expect(page.get_by_text("2 products.")).to_be_visible()
    tab_to(page.get_by_label("Search these first")).press("Space")
    tab_to(button(page, "Use these products")).press("Enter")
    expect(titles(page)).to_have_text(["Red wine glass", "White cup"])
    expect(first.get_by_role("img")).to_have_accessible_name("up 1 from A")


def test_a_dialog_opens_again_before_the_next_frame(page, keyless):
    open_console(page, keyless)
    button(page, "Upload or paste").click()
    page.get_by_role("dialog").evaluate("""async dialog => {
        const closed = new Promise(resolve => dialog.addEventListener("close", resolve));
        dialog.requestClose();
        await Promise.resolve();
        document.activeElement.click();
        await closed;
    }""")
    expect(page.get_by_role("dialog")).to_be_visible()


def test_leaving_the_file_picker_keeps_the_dialog(page, keyless):
    open_console(page, keyless)
    button(page, "Upload or paste").click()
    page.get_by_label("paste rows").fill("White cup")
    page.locator("input[type=file]").dispatch_event("cancel", {"bubbles": True})
    expect(page.get_by_label("paste rows")).to_have_value("White cup")


def test_an_excel_file_is_previewed_and_kept_on_a_phone(phone, keyless):
    long = "Großer Rucksack für die Schule, mit gepolstertem Fach für den Laptop"
    saved = f"Nr;Kurztext;Bezeichnung;Preis\nA-1;Ein Becher;Tasse;8,50\nA-2;Ein Sack;{long};39,90"
    open_console(phone, keyless)
    choose_file(phone, saved.encode("cp1252"))
    expect(phone.get_by_role("alert")).to_contain_text("Choose its encoding")
    phone.get_by_label("Encoding").select_option("cp1252")
    phone.get_by_label("Title column").select_option("Bezeichnung")
    expect(phone.get_by_role("dialog").get_by_role("rowheader")).to_have_text(["Tasse", long])
    settle(phone)
    assert_accessible(phone)
    assert_fits(phone)
    button(phone, "Use these products").tap()
    expect(titles(phone)).to_have_count(2)

    phone.get_by_label("Query").fill("Rucksack")
    button(phone, "Compare").tap()
    expect(titles(phone)).to_have_text([long, "Tasse"])
    expect(titles(phone).first).to_be_in_viewport()
    assert titles(phone).first.evaluate("title => title.scrollWidth <= title.clientWidth")
    phone.reload()
    expect(titles(phone)).to_have_text([long, "Tasse"])

    phone.goto(re.sub(r"upload=\w+", "upload=elsewhere", phone.url))
    expect(phone.get_by_role("alert")).to_contain_text("not in this browser")


def test_the_address_holds_the_search(page, editable):
    rules = [
        {"name": "adults", "action": "keep", "where": "user.attributes.age >= 18"},
        {"name": "cheap", "action": "keep", "where": "item.price <= user.attributes.balance"},
        {"name": "card", "action": "pin", "id": "cards-birthday", "position": 1},
    ]
    set_policy(editable, {"pipelines": LEXICAL | {"bare": {}}, "rules": rules})
    open_console(page, editable, "playground?query=mug")
    page.get_by_text("Shopper and context").click()
    page.get_by_label("Shopper's attributes").fill("Age: 30, balance: 19,90, hieght: 2")
    page.get_by_label("Pipeline A").select_option("bare")
    page.get_by_label("Query").fill("chocolate")
    button(page, "Compare").click()
    expect(page.locator(".toolbar strong")).to_have_text("“chocolate”")

    page.reload()
    expect(page.get_by_label("Pipeline A")).to_have_value("bare")
    read = ["age = 30", "balance = 19.9", "hieght = 2 (not in the policy)"]
    expect(page.locator(".attributes .chip")).to_have_text(read)
    titles(page).nth(1).click()
    expect(page.locator(".story")).to_contain_text("because rule “card” pinned another item")
    page.go_back()
    expect(page.get_by_label("Query")).to_have_value("mug")
    expect(page.locator(".toolbar strong")).to_have_text("“mug”")


def test_a_catalogue_is_searched_first(page, editable):
    stage = {"type": "score", "providers": ["lexical"], "depth": 5}
    pin = {"action": "pin", "id": "p300", "position": 3}
    set_policy(editable, {"pipelines": {"default": {"stages": [stage]}}, "rules": [pin]})
    rows = [f"p{row},Red kettle" if row == 251 else f"p{row},Mug {row}" for row in range(1, 301)]
    open_console(page, editable, "playground?query=kettle")
    choose_file(page, "\n".join(rows).encode())
    button(page, "Use these products").click()
    expect(titles(page).first).to_have_text("Red kettle")
    expect(page.locator(".origin")).to_contain_text(re.compile("1 of the 300.*199 were not scored"))
    expect(titles(page).nth(2)).to_have_text("Mug 300")
    expect(page.locator(".side-1 header")).to_contain_text("96 not scored")
    expect(page.locator(".side-1 .relevance").nth(6)).to_have_text("not scored")


def test_real_candidates_come_from_a_capture_or_the_source(page, editable):
    policy = {"pipelines": LEXICAL, "log": {"capture": 1}}
    set_policy(editable, policy)
    sent = [{"id": "a", "title": ["Blue mug"]}, {"id": "b", "title": ["Tea pot"]}]
    editable.rank("tea pot", sent)
    open_console(page, editable)
    button(page, "tea pot").click()
    expect(titles(page)).to_have_text(["Tea pot", "Blue mug"])
    page.get_by_label("Query").fill("never searched")
    button(page, "Compare").click()
    expect(page.get_by_text("No search for this query was captured")).to_be_visible()

    with search_engine([{"_id": "c", "_source": {"title": "Iron tea pot"}}]) as url:
        set_policy(editable, policy | {"source": {"url": url + "?q={{query}}"}})
        page.get_by_label("Query").fill("tea pot")
        button(page, "Compare").click()
        expect(titles(page)).to_have_text(["Iron tea pot"])
    button(page, "Compare").click()
    expect(page.locator(".results .notice")).to_contain_text("cannot be reached")
    expect(page.locator(".origin")).to_contain_text("captured on")


def test_a_captured_search_is_ranked_in_its_own_locale(page, editable):
    rule = {"action": "hide", "where": 'item.title == "Beer jug"', "when": 'locale == "sv"'}
    set_policy(editable, {"pipelines": LEXICAL, "log": {"capture": 1}, "rules": [rule]})
    sent = [{"id": "a", "title": "Beer jug"}, {"id": "b", "title": "Milk jug"}]
    editable.rank("jug", sent, locale="sv")
    open_console(page, editable)
    button(page, "jug").click()
    expect(page.locator(".origin")).to_contain_text("UTC, ranked in the locale sv.")
    expect(titles(page)).to_have_text(["Milk jug"])


def test_a_pipeline_that_has_become_paid_does_not_run_unasked(page, editable, paid_vendor):
    set_policy(editable, {"pipelines": LEXICAL, "deadline_ms": 30_000})
    page.clock.install()
    open_console(page, editable)
    stale = editable.client.get("/console/api/overview").json()
    page.route("**/api/overview?*", lambda call: call.fulfill(json=stale))
    set_policy(editable, {"pipelines": {"default": scored_by("cohere")}, "deadline_ms": 30_000})
    paid_vendor.reset()
    button(page, "Compare").click()
    expect(page.get_by_text(UNASKED)).to_be_visible()
    assert not paid_vendor.requests

    page.unroute("**/api/overview?*")
    page.clock.fast_forward(5000)
    expect(page.get_by_label("Pipeline B")).to_contain_text("default (paid)")
    button(page, "Compare").click()
    expect(page.get_by_text("scored by cohere")).to_be_visible()
    set_policy(editable, {"pipelines": {"default": scored_by("cohere")}, "cache": {"ttl_s": 0}})
    page.clock.fast_forward(5000)
    expect(page.get_by_text(UNASKED)).to_be_visible()
    assert len(paid_vendor.requests) == 1


def test_signing_in_and_out_spends_nothing(page, locked, paid_vendor):
    paid_vendor.reset()
    page.goto(f"{locked.url}/console")
    sign_in(page, SHOP_KEY)
    expect(page.get_by_role("alert")).to_contain_text("does not open the console")
    sign_in(page, ADMIN_KEY)
    expect(page.get_by_text(UNASKED)).to_be_visible()
    page.reload()
    expect(page.get_by_text(UNASKED)).to_be_visible()
    assert not paid_vendor.requests

    page.get_by_role("button", name="Compare").click()
    expect(page.get_by_text("cost $0.002")).to_be_visible()
    paid_vendor.behave("status", status=400, times=1)
    page.get_by_role("button", name="Compare").click()
    expect(page.locator(".side-1 header")).to_contain_text("scored by lexicaldegraded")
    expect(page.locator(".side-1 .notice")).to_contain_text("cohere: error")

    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("Admin key")).to_be_visible()


def test_markup_and_formulas_stay_text(page, locked):
    open_console(page, locked, key=ADMIN_KEY)
    page.get_by_label("Pipeline B").select_option("words")
    page.get_by_label("Query").fill(MARKUP)
    products = [{"title": "=1+1", MARKUP: MARKUP}, {"id": MARKUP, "title": MARKUP, "brand": MARKUP}]
    choose_file(page, json.dumps(products).encode())
    page.get_by_label("Search these first").uncheck()
    button(page, "Use these products").click()
    expect(page.locator(".side-1 footer li")).to_have_text(MARKUP * 2)
    expect(page.locator(".toolbar strong")).to_have_text(f"“{MARKUP}”")

    with page.expect_download() as download:
        page.get_by_role("button", name="Export CSV").click()
    rows = csv.DictReader(download.value.path().read_text(encoding="utf-8-sig").splitlines())
    assert [(row["side"], row["title"], row["hidden_by"]) for row in rows] == [
        ("A", "'=1+1", ""),
        ("A", MARKUP, ""),
        ("B", "'=1+1", ""),
        ("B", MARKUP, MARKUP),
    ]
