"""What holds on every page. A page that joins the menu is checked here without further work."""

import os
import re
import signal

import pytest
from playwright.sync_api import expect

from tests.browser import (
    assert_accessible,
    assert_fits,
    each_page,
    open_console,
    settle,
    sign_in,
    tab_to,
)
from tests.gateway.console.support import (
    ADMIN_KEY,
    EDITOR_KEY,
    MARKUP,
    MARKUP_TENANT,
    SEARCH,
    SHOP_KEY,
    set_policy,
)
from tests.gateway.experiments.support import scored_by
from tests.server import Server, write_config

NO_ANSWER = "The gateway does not answer"


@pytest.fixture(params=["page", "phone"])
def either(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="module")
def busy(locked):
    """The locked server, once its shop has had 21 searches and 20 clicks."""
    for user in range(1, 21):
        answer = locked.rank(**SEARCH, key=SHOP_KEY, user={"id": user}, attributes={"ad": MARKUP})
        click = {"request_id": answer["request_id"], "id": 1, "type": "click"}
        locked.post("/v1/feedback", {"events": [click]}, SHOP_KEY).raise_for_status()
    locked.rank(**SEARCH, key=SHOP_KEY)
    return locked


def test_reports_show_one_tenant_at_a_time(page, busy):
    open_console(page, busy, "traffic", ADMIN_KEY)
    expect(page.locator(".tiles b").first).to_have_text("21")
    expect(page.locator(".budgets")).to_contain_text("of $5.00 today")
    expect(page.get_by_role("row", name="cohere")).to_contain_text("Ready")
    page.get_by_role("link", name="Experiments").click()
    expect(page.locator(".verdict")).to_contain_text("No winner so far")
    expect(page.locator(".experiment .notice")).to_contain_text(["1 left out"])
    page.get_by_role("link", name="Search quality").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Search quality")
    page.get_by_label("Break down by").select_option("ad")
    expect(page.locator("figcaption .key").first).to_have_text(MARKUP)

    page.get_by_label("Tenant").select_option(MARKUP_TENANT)
    expect(page.get_by_text("No searches are logged yet")).to_be_visible()
    page.get_by_role("link", name="Experiments").click()
    expect(page.get_by_text("No experiments yet")).to_be_visible()
    page.get_by_role("link", name="Traffic").click()
    expect(page.get_by_text("No requests in this period")).to_be_visible()
    expect(page).to_have_title(f"Traffic · {MARKUP_TENANT} · rerank-gateway")


def test_every_page_is_accessible_and_fits_a_phone(page, phone, busy):
    phone.emulate_media(color_scheme="dark")
    for one in (page, phone):
        one.goto(f"{busy.url}/console")
        assert_accessible(one)
        sign_in(one, ADMIN_KEY)
        settle(one)
        for _ in each_page(one):
            assert_accessible(one)
            assert_fits(one)


def test_the_api_page_is_accessible(browser, keyless):
    with browser.new_page() as page:
        page.goto(f"{keyless.url}/docs")
        expect(page.get_by_label("Request body").first).to_be_attached()
        assert_accessible(page)


def test_a_chart_is_read_by_touch_and_by_keyboard(phone, busy):
    open_console(phone, busy, "traffic?days=7", ADMIN_KEY)
    figure = phone.locator("figure").first
    plot, shown = figure.locator(".plot"), figure.locator(".tip > b")
    days = figure.locator("tbody th").all_text_contents()
    plot.tap(position={"x": 70, "y": 100})
    expect(shown).to_be_visible()
    expect(shown).to_have_text(days[0])
    tab_to(plot).press("ArrowRight")
    expect(shown).to_have_text(days[1])
    phone.keyboard.press("End")
    expect(figure.locator(".tip")).to_contain_text("Requests21")


def test_the_address_holds_the_reports_state(page, busy):
    open_console(page, busy, "traffic", ADMIN_KEY)
    page.get_by_label("Period").select_option("30")
    tab_to(page.get_by_role("link", name="Search quality")).press("Enter")
    expect(page.get_by_role("option", name="ad", exact=True)).to_be_attached()
    tab_to(page.get_by_label("Break down by")).type("a")
    expect(page).to_have_url(f"{busy.url}/console?tenant=shop#quality?by=ad")
    page.reload()
    expect(page.get_by_label("Break down by")).to_have_value("ad")
    expect(page.locator("figcaption .key").first).to_have_text(MARKUP)
    page.go_back()
    expect(page.get_by_label("Break down by")).to_have_value("")
    page.go_back()
    expect(page.get_by_label("Period")).to_have_value("30")


@pytest.mark.parametrize(
    ("address", "message"),
    [
        ("?tenant=shpo#traffic", "There is no tenant “shpo”"),
        ("#traffic?tenant=shpo", "There is no tenant “shpo”"),
        ("#trafic", "There is no page “trafic”"),
    ],
)
def test_a_wrong_address_gets_a_message(page, keyless, address, message):
    page.goto(f"{keyless.url}/console{address}")
    expect(page.get_by_text(message)).to_be_visible()
    expect(page.get_by_role("heading")).to_have_count(0)


def test_an_editor_opens_every_page_of_its_own_tenant_alone(page, busy):
    open_console(page, busy, key=EDITOR_KEY)
    expect(page.get_by_label("Tenant").locator("option")).to_have_text(["shop"])
    for _ in each_page(page):
        expect(page.get_by_role("alert")).to_have_count(0)
        assert str(busy.config) not in page.content()
    page.goto(f"{busy.url}/console?tenant=other")
    expect(page.get_by_role("alert")).to_contain_text('opens only tenant "shop"')


def test_an_open_page_notices_a_changed_and_a_refused_policy(either, editable):
    set_policy(editable, {"pipelines": {"default": {}}, "deadline_ms": 1234})
    either.clock.install()
    open_console(either, editable, "experiments")
    pipelines = {"default": scored_by("lexical"), "other": {}}
    experiment = {"name": "new-one", "mode": "shadow", "variant": "other"}
    set_policy(editable, {"pipelines": pipelines, "experiments": [experiment]})
    either.clock.fast_forward(5000)
    expect(either.get_by_text("The policy has changed")).to_be_visible()
    expect(either.get_by_role("heading", name="new-one")).to_be_visible()

    write_config(editable.config, shop={"rules": [{"name": MARKUP, "action": MARKUP}]})
    for _ in each_page(either):
        expect(either.get_by_role("alert")).to_contain_text(re.compile("shop.yaml.*<img src=x"))
        assert_fits(either)


def test_an_outage_gets_a_message_and_a_retry(either):
    gateway, shop = {"admin_key_env": "ADMIN"}, {"pipelines": {"default": scored_by("lexical")}}
    with Server(gateway, {"shop": shop}, env={"ADMIN": ADMIN_KEY}) as server:
        either.goto(f"{server.url}/console#traffic")
        expect(either.get_by_label("Admin key")).to_be_focused()
        server.kill()
        sign_in(either, ADMIN_KEY)
        expect(either.get_by_role("alert")).to_contain_text(NO_ANSWER)
        server.start()
        either.keyboard.press("Enter")
        settle(either)

        os.killpg(server.process.pid, signal.SIGSTOP)
        try:
            either.get_by_label("Period").select_option("7")
            expect(either.get_by_role("alert")).to_contain_text(NO_ANSWER)
        finally:
            server.kill()
        for _ in each_page(either):
            expect(either.get_by_role("alert")).to_have_count(1)
            expect(either.get_by_role("button", name="Try again")).to_be_visible()
            assert_fits(either)
        server.start()
        expect(either.get_by_role("alert")).to_have_count(0)


def test_a_failed_load_is_tried_again_by_keyboard(page, keyless):
    page.route("**/api/traffic?*", lambda call: call.fulfill(status=502, body="<p>"), times=1)
    open_console(page, keyless, "traffic")
    expect(page.get_by_role("alert")).to_contain_text("The gateway answered 502.")
    tab_to(page.get_by_role("button", name="Try again")).press("Enter")
    expect(page.get_by_role("heading", name="Providers")).to_be_visible()


def test_the_query_map_is_searched_and_zoomed(phone, keyless):
    queries = [
        {"query": f"café mug {n}", "cluster": n % 3, "frequency": 300 - n}
        | {"x": n % 20 / 19, "y": n // 20 / 14}
        for n in range(300)
    ]
    clusters = [{"name": f"café mug {n}", "frequency": 100} for n in range(3)]

    def with_a_map(call):
        figures = call.fetch().json()
        call.fulfill(json=figures | {"query_map": {"queries": queries, "clusters": clusters}})

    phone.route("**/api/quality?*", with_a_map)
    open_console(phone, keyless, "quality")
    dots, labels = phone.locator(".map circle"), phone.locator(".map text")
    expect(dots).to_have_count(300)
    phone.get_by_label("Find a query").fill("CAFE mug 287")
    expect(labels).to_have_text(["café mug 287"])
    for _ in range(3):
        phone.get_by_role("button", name="Zoom in").tap()
    expect(labels).to_have_text(["café mug 287"])
    assert dots.count() < 30
    before = labels.get_attribute("x")
    tab_to(phone.locator(".map")).press("ArrowRight")
    expect(labels).not_to_have_attribute("x", before)
    assert_accessible(phone)
    assert_fits(phone)

    phone.reload()
    phone.get_by_role("link", name="café mug 287").tap()
    expect(phone).to_have_url(re.compile(r"#query\?query=caf%C3%A9\+mug\+287$"))
