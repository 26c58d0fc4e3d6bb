"""The API page in a real browser."""

from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from tests.server import Server
from tests.shop import ids, policy

KEY = "shop-key"
LEXICAL = {"type": "score", "providers": ["lexical"]}

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def locked():
    shop = policy(LEXICAL, api_keys_env=["KEY"])
    with Server({}, {"shop": shop}, env={"KEY": KEY}) as server:
        yield server


@contextmanager
def opened(browser, server, path):
    """Fails on a script's error, a breach of the page's policy, or a request to another host."""
    page, problems, urls = browser.new_page(), [], []
    page.on("pageerror", lambda error: problems.append(error.message))
    page.on("console", lambda message: problems.append(message.text))
    page.on("request", lambda request: urls.append(request.url))
    headers = page.goto(server.url + path).headers
    assert headers["content-security-policy"].startswith("default-src 'none'")
    yield page
    page.close()
    assert [problem for problem in problems if "status of 401" not in problem] == []
    assert [url for url in urls if KEY in url or not url.startswith(f"{server.url}/")] == []


def send_first_example(page):
    with page.expect_response("**/v1/rank") as sent:
        page.get_by_role("button", name="TRY").first.click()
    return sent.value


def test_the_page_has_every_route_and_the_fields_of_a_body(browser, locked):
    with opened(browser, locked, "/docs") as page:
        for path, methods in locked.client.get("/openapi.json").json()["paths"].items():
            links = page.get_by_role("navigation").get_by_text(path, exact=True)
            expect(links.filter(visible=True)).to_have_count(len(methods))
        page.get_by_role("button", name="SCHEMA").first.click()
        expect(page.get_by_text("search_response", exact=True).first).to_be_visible()


def test_a_request_is_refused_until_the_key_is_set(browser, locked):
    with opened(browser, locked, "/docs") as page:
        assert send_first_example(page).status == 401
        expect(page.get_by_text("The key is missing;")).to_be_visible()
        page.get_by_placeholder("api-token").fill(KEY)
        page.get_by_role("button", name="SET", exact=True).click()
        answer = send_first_example(page).json()
        assert ids(answer)[0] == 1
        expect(page.get_by_text(answer["request_id"])).to_be_visible()


def test_a_gateway_without_keys_needs_none(browser):
    with Server({}, {"shop": policy(LEXICAL)}) as server, opened(browser, server, "/docs/") as page:
        assert ids(send_first_example(page).json())[0] == 1
