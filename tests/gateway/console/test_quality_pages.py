"""The search-quality page and a query's page, over logs of some weeks."""

import asyncio
import re
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest
from playwright.sync_api import expect

from gateway.runtime import Gateway
from gateway.storage.clock import DAY_S
from gateway.tenants.config.loading import load_config
from tests.browser import assert_accessible, assert_fits, open_console, settle, tab_to
from tests.gateway.console.support import ADMIN_KEY, MARKUP
from tests.gateway.experiments.support import scored_by
from tests.gateway.storage.support import click, entry
from tests.server import Server

ODD = f"50% off & more #1 {MARKUP}"
HATS = [{"id": "a", "title": "Wool hat"}, {"id": "b", "title": "Straw hat"}]
CURATIONS = """query,id,action,position,locale,until,campaign
hats,b,pin,1,,,winter
hat,a,hide,,de,2020-01-01,
mug,a,bury,,,,
"""


def searches():
    """Each is a tenant, its age in days, a query, a locale, and whether it was clicked."""
    for age in (12, 1):
        for locale in ["en-US"] * 40 + ["nl-NL"] * 12:
            yield "shop", age, "hat", locale, locale != "nl-NL"
            yield "shop", age, "red hat", locale, True
            yield "shop", age, ODD, locale, age == 12
    for age in (22, 15, 1):
        yield from [("stopped", age, "mug", None, age > 1)] * 30
    yield "single", 0, "mug", None, True


async def fill(server):
    now = time.time()
    async with Gateway(load_config(server.config), server.data) as gateway:
        events = {}
        for number, (tenant, age, query, locale, clicked) in enumerate(searches()):
            at = now - age * DAY_S
            logged = {"tenant": tenant, "time": at, "query": query, "locale": locale}
            gateway.request_log.add(entry(str(number), ids=["a", "b"], **logged))
            events.setdefault(tenant, []).extend([click(str(number))] * clicked)
        await gateway.request_log.flush()
        for tenant, own in events.items():
            await gateway.feedback.add(tenant, own, 30)
        await gateway.aggregation.close()
        await gateway.aggregation.fill()


@pytest.fixture(scope="module")
def server():
    plain = {"pipelines": {"default": scored_by("lexical")}}
    tenants = {name: plain | {"api_keys_env": name.upper()} for name in ("stopped", "single")}
    tenants["shop"] = plain | {"api_keys_env": "SHOP", "curations": "c.csv", "log": {"capture": 1}}
    env = {"ADMIN": ADMIN_KEY} | {name.upper(): f"{name}-secret" for name in tenants}
    server = Server({"admin_key_env": "ADMIN"}, tenants, env=env)
    (server.config / "tenants/c.csv").write_text(CURATIONS)
    # Playwright's event loop runs in this thread.
    with pytest.MonkeyPatch.context() as patch, ThreadPoolExecutor() as thread:
        for name, value in env.items():
            patch.setenv(name, value)
        thread.submit(asyncio.run, fill(server)).result()
    with server:
        server.rank("hat", HATS, "shop-secret")
        yield server


def region(page, name):
    return page.get_by_role("region", name=name, exact=True)


def test_a_breakdown_shows_a_gap_of_one_locale_and_leads_to_its_query(phone, server):
    open_console(phone, server, "quality?tenant=shop", ADMIN_KEY)
    gaps = region(phone, "Content gaps")
    expect(gaps).to_contain_text("None found")
    expect(phone.get_by_label("Break down by").locator("option")).to_contain_text(["locale"])
    phone.get_by_label("Break down by").select_option("locale")
    expect(gaps.get_by_role("row", name="hat")).to_contain_text("nl-nl")
    settle(phone)
    assert_accessible(phone)
    assert_fits(phone)

    gaps.get_by_role("link", name="hat").tap()
    expect(phone.get_by_text("Only where locale is nl-nl")).to_be_visible()
    expect(phone.locator(".tiles b")).to_have_text(["24", "0%", "–", "0%"])
    phone.reload()
    expect(phone.locator(".tiles b").first).to_have_text("24")
    expect(region(phone, "What was shown and clicked")).to_contain_text("Wool hat")
    assert_accessible(phone)
    assert_fits(phone)
    phone.get_by_role("link", name="Try it in the playground").tap()
    expect(phone).to_have_url(re.compile(r"#playground\?query=hat&locale=nl-nl$"))


def test_a_querys_page_by_keyboard(page, server):
    open_console(page, server, "quality?tenant=shop", ADMIN_KEY)
    tab_to(page.get_by_label("Look up a query")).type("HAT\n")
    rows = region(page, "What was shown and clicked").locator("tbody tr")
    expect(rows.first).to_contain_text("Wool hat")
    curations = region(page, "Curations").locator("tbody tr")
    expect(curations).to_have_text(
        [re.compile("Straw hat.*c.csv:2.*pin at 1.*live"), re.compile("Wool hat.*de.*hide.*ended")]
    )
    expect(page.locator(".tiles b").first).to_have_text("105")
    expect(page.locator(".chart line.version").first).to_be_attached()
    assert_accessible(page)
    for step, title in (("Pin or hide products", "Merchandising"), ("Rate its results", "Rating")):
        tab_to(page.get_by_role("link", name=step)).press("Enter")
        expect(page).to_have_title(re.compile(f"^{title}"))
        expect(page).to_have_url(re.compile(r"\?query=HAT$"))
        page.get_by_role("link", name="This query's figures").click()
    tab_to(region(page, "Related queries").get_by_role("link", name="red hat")).press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text("“red hat”")
    tab_to(page.get_by_label("Look up a query")).type("never sent\n")
    expect(page.get_by_text("No such search is in the log")).to_be_visible()


def test_an_odd_query_keeps_its_text_and_stays_out_of_the_servers_addresses(phone, server):
    asked = []
    phone.on("request", lambda request: asked.append(request.url))
    open_console(phone, server, "quality?tenant=shop", ADMIN_KEY)
    region(phone, "Queries that got worse").get_by_role("link").tap()
    expect(phone.get_by_role("heading", level=1)).to_have_text(f"“{ODD}”")
    expect(phone.locator(".tiles b").first).to_have_text("104")
    assert_fits(phone)
    assert not [url for url in asked if "onerror" in url]


def test_stopped_feedback_is_said_and_old_figures_are_dated(page, server):
    open_console(page, server, "traffic?tenant=stopped", ADMIN_KEY)
    page.get_by_role("link", name="Check the feedback").click()
    expect(region(page, "Feedback")).to_be_focused()
    expect(page.locator(".notes")).to_contain_text("Feedback has stopped")
    last = datetime.fromtimestamp(time.time() - 15 * DAY_S, UTC)
    expect(region(page, "Queries that got worse")).to_contain_text(f"to {last.day} {last:%b}")
    assert_accessible(page)


def test_days_without_feedback_do_not_lower_the_share_with_a_click(page, server):
    """Every search for "mug" was clicked until feedback stopped."""
    open_console(page, server, "query?tenant=stopped&query=mug&by=pipeline", ADMIN_KEY)
    expect(page.locator(".tiles b").nth(1)).to_have_text("100%")
    by_value = page.locator("table", has_text="Value").locator("tbody td")
    expect(by_value.nth(1)).to_have_text("With a click100%")

    open_console(page, server, "quality?tenant=stopped&by=pipeline")
    weeks = page.locator(".chart").nth(1).locator("tbody td")
    expect(weeks).to_contain_text(["100%", "100%", "–"])
    expect(page.locator(".tiles b").nth(1)).to_have_text("–")
    expect(by_value.nth(1)).to_have_text("With a click100%")


def test_one_search_in_an_unfinished_week_proves_nothing(page, server):
    open_console(page, server, "quality?tenant=single&by=colour", ADMIN_KEY)
    expect(region(page, "Queries that got worse")).to_contain_text("Too little data to tell")
    expect(page.locator(".notes")).to_contain_text('No logged search has "colour"')
    expect(page.locator(".tiles")).to_contain_text("so far")
    expect(page.locator(".chart tbody").first).to_contain_text("Not over yet")


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ({"query": ""}, 200),
        ({"query": "a\x00", "by": "\x00", "value": "\x00"}, 200),
        ({"query": "帽" * 5000, "by": "nothing", "value": "x"}, 200),
        ({"query": 7}, 400),
        ([], 400),
    ],
)
def test_untidy_queries(server, body, status):
    for path, ids in (("query", {}), ("query/titles", {"ids": ["a"]})):
        sent = body and body | ids
        answer = server.post(f"/console/api/{path}?tenant=shop", sent, ADMIN_KEY)
        assert answer.status_code == status, answer.text
