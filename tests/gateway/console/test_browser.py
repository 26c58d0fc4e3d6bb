import csv
import json
import re

import pytest
from playwright.sync_api import expect

from tests.browser import sign_in
from tests.gateway.console.support import ADMIN_KEY, MARKUP, MARKUP_TENANT, SEARCH, SHOP_KEY
from tests.server import eventually, write_config

expect.set_options(timeout=30_000)


@pytest.fixture
def page(browser):
    """It fails the test on a script's error, a breach of the page's policy, or a key in a URL."""
    page, problems, urls = browser.new_page(), [], []
    page.on("pageerror", lambda error: problems.append(error.message))
    page.on("console", lambda message: problems.append(message.text))
    page.on("request", lambda request: urls.append(request.url))
    yield page
    assert page.locator("body i, body img[src=x]").count() == 0
    page.close()
    assert [problem for problem in problems if "status of 40" not in problem] == []
    assert [url for url in urls if ADMIN_KEY in url or "//127.0.0.1:" not in url] == []


def open_console(page, server, place=""):
    page.goto(f"{server.url}/console#{place}")
    sign_in(page, ADMIN_KEY)


def test_the_playground_opens_on_the_demo_catalogue(page, keyless):
    page.goto(f"{keyless.url}/console")
    expect(page.locator(".side-1 .ranking > li")).to_have_count(10)
    page.get_by_role("button", name="red wine").click()
    first = page.locator(".side-1 .ranking > li").first
    expect(first.locator("summary")).to_contain_text("wine")
    expect(first.get_by_role("img")).to_have_accessible_name(re.compile(r"up 4\d from A"))
    first.locator("summary").press("Enter")
    expect(first.get_by_role("rowheader", name="After score")).to_be_visible()

    page.get_by_text("Products: the demo catalogue").click()
    page.get_by_label("Paste rows").fill("White cup\nRed wine glass")
    page.get_by_role("button", name="Compare").click()
    expect(page.locator(".side-1 .product b")).to_have_text(["Red wine glass", "White cup"])


def test_a_refused_edit_is_shown_as_text(page, keyless):
    write_config(keyless.config, shop={"rules": [{"name": MARKUP, "action": MARKUP}]})
    eventually(lambda: keyless.client.get("/readyz").json()["config_mistakes"])
    page.goto(f"{keyless.url}/console#experiments")
    expect(page.locator("#mistakes")).to_contain_text("shop.yaml")
    expect(page.locator("#mistakes")).to_contain_text("<img src=x")


def test_signing_in_and_out_spends_nothing(page, locked, paid_vendor):
    paid_vendor.reset()
    page.goto(f"{locked.url}/console")
    sign_in(page, SHOP_KEY)
    expect(page.get_by_role("alert")).to_contain_text("not the admin key")
    sign_in(page, ADMIN_KEY)
    expect(page.get_by_text("Press Compare when you are ready")).to_be_visible()
    page.reload()
    expect(page.get_by_text("Press Compare when you are ready")).to_be_visible()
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
    open_console(page, locked)
    page.get_by_label("Pipeline B").select_option("words")
    page.get_by_label("Query").fill(MARKUP)
    page.get_by_text("Products: the demo catalogue").click()
    products = [{"title": "=1+1", MARKUP: MARKUP}, {"id": MARKUP, "title": MARKUP, "brand": MARKUP}]
    file = {"name": "p.json", "mimeType": "text/plain", "buffer": json.dumps(products).encode()}
    page.get_by_label("Upload a file").set_input_files(file)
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


def test_reports_show_one_tenant_at_a_time(page, locked):
    for user in range(1, 21):
        answer = locked.rank(**SEARCH, key=SHOP_KEY, user={"id": user}, attributes={"ad": MARKUP})
        click = {"request_id": answer["request_id"], "id": 1, "type": "click"}
        locked.post("/v1/feedback", {"events": [click]}, SHOP_KEY).raise_for_status()
    locked.rank(**SEARCH, key=SHOP_KEY)

    open_console(page, locked, "traffic")
    expect(page.locator(".tiles b").first).to_have_text("21")
    expect(page.locator(".budgets")).to_contain_text("of $5.00 today")
    expect(page.get_by_role("row", name="cohere")).to_contain_text("Ready")
    page.get_by_role("link", name="Experiments").click()
    expect(page.locator(".verdict")).to_contain_text("No winner so far")
    expect(page.locator(".experiment .notice")).to_contain_text(["1 left out"])
    page.get_by_role("link", name="Search quality").click()
    page.get_by_label("Break down by").fill("ad")
    page.get_by_label("Break down by").press("Enter")
    expect(page.locator("figcaption .key").first).to_have_text(MARKUP)

    page.get_by_label("Tenant").select_option(MARKUP_TENANT)
    expect(page.get_by_text("No searches are logged yet")).to_be_visible()
    page.get_by_role("link", name="Experiments").click()
    expect(page.get_by_text("No experiments yet")).to_be_visible()
    page.get_by_role("link", name="Traffic").click()
    expect(page.get_by_text("No requests in this period")).to_be_visible()
    expect(page).to_have_title(f"Traffic · {MARKUP_TENANT} · rerank-gateway")
