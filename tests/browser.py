"""Headless Chromium from PATH, and the checks that every page's tests share."""

import shutil
from contextlib import contextmanager

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect, sync_playwright

NAMES = ("chromium", "chromium-browser", "google-chrome")
CHROMIUM = next(filter(None, map(shutil.which, NAMES)), None)
OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
PHONE = {"viewport": {"width": 375, "height": 667}, "has_touch": True, "is_mobile": True}
MAX_TABS = 150
NOTE_LISTENERS = """
const listen = Element.prototype.addEventListener;
Element.prototype.addEventListener = function (type, ...rest) {
  this.toggleAttribute(`data-on-${type}`, true);
  return listen.call(this, type, ...rest);
};"""
# A widget that reads keys itself, such as a list of ratings, is one stop for the Tab key.
ONLY_FOR_THE_MOUSE = """() => [...document.querySelectorAll("[data-on-click]")]
    .filter(one => one.tabIndex < 0 && one.checkVisibility() && !one.closest("[data-on-keydown]"))
    .map(one => one.outerHTML.slice(0, 200))"""

expect.set_options(timeout=30_000)


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE)
        try:
            yield browser
        finally:
            browser.close()


def sign_in(page, key):
    page.get_by_label("Admin key").fill(key)
    page.get_by_role("button", name="Open the console").click()


@contextmanager
def watched_page(browser, secrets=(), **options):
    """Fails on a script's error, a breach of the Content-Security-Policy, users' markup that
    became elements, a secret in a URL, or a request that leaves loopback."""
    page, problems, urls = browser.new_page(**options), [], []
    page.add_init_script(NOTE_LISTENERS)
    page.on("pageerror", lambda error: problems.append(error.message))
    page.on("console", lambda message: problems.append(message.text))
    page.on("request", lambda request: urls.append(request.url))
    try:
        yield page
        assert page.locator("body i, body img[src=x]").count() == 0
    finally:
        page.close()
    assert [one for one in problems if not one.startswith("Failed to load resource")] == []
    assert [url for url in urls if "//127.0.0.1:" not in url] == []
    assert [url for url in urls if any(secret in url for secret in secrets)] == []


def open_console(page, server, place="", key=None):
    """Open `/console#place`, sign in if there is a key, and wait until all has loaded."""
    page.goto(f"{server.url}/console#{place}")
    if key:
        sign_in(page, key)
    settle(page)


def settle(page):
    expect(page.locator("#app main")).to_be_visible()
    expect(page.locator(".loading, [aria-busy]")).to_have_count(0)


def each_page(page):
    """Visit every page in the menu, and yield its title."""
    links = page.get_by_role("navigation").get_by_role("link")
    for title in links.all_inner_texts():
        link = links.get_by_text(title, exact=True)
        link.click()
        expect(link).to_have_attribute("aria-current", "page")
        settle(page)
        yield title


def assert_accessible(page):
    """Whatever takes a click takes the focus, and axe finds no serious or critical violation."""
    assert page.evaluate(ONLY_FOR_THE_MOUSE) == []
    # Preloading copies the style sheets inline, which the page's policy forbids.
    options = {"resultTypes": ["violations"], "preload": False}
    violations = Axe().run(page, options=options).response["violations"]
    assert [
        (one["id"], node["html"][:200], node["failureSummary"])
        for one in violations
        if one["impact"] in ("serious", "critical")
        for node in one["nodes"]
    ] == []


def assert_fits(page):
    """Neither the page, a table, a dialog nor an example scrolls sideways."""
    too_wide = """elements => elements
        .filter(one => one.checkVisibility() && one.scrollWidth > one.clientWidth + 1)
        .map(one => one.outerHTML.slice(0, 300))"""
    assert page.locator("html, .table, dialog, pre").evaluate_all(too_wide) == []
    assert page.evaluate("innerWidth") == page.viewport_size["width"]


def tab_to(target):
    """Reach an element by the Tab key alone. Returns the keyboard, for `.press` or `.type`."""
    keyboard = target.page.keyboard
    for _ in range(MAX_TABS):
        if target.evaluate("element => element === document.activeElement"):
            return keyboard
        keyboard.press("Tab")
    raise AssertionError(f"Tab never reaches {target}")
