"""The answer to "is search healthy?" and the traffic page, with a vendor that fails in each way."""

import re
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from playwright.sync_api import expect

from benchmarks.made_up_log import MadeUpLog, with_database
from gateway.storage.database import FILE_NAME
from tests.browser import assert_accessible, assert_fits, open_console, settle, tab_to
from tests.gateway.console.support import EDITOR_KEY, SEARCH, set_policy
from tests.gateway.experiments.support import scored_by
from tests.mock_vendor import MockVendor
from tests.server import Server, eventually, write_config

PAID = {"cache": {"ttl_s": 0}, "pipelines": {"default": scored_by("cohere", "lexical")}}
PATIENT = {"deadline_ms": 30_000}
# For each provider: how its vendor behaves, and the words for that at the top and in its row.
FAULTS = {
    "key": ({"mode": "status", "status": 401}, "refuses the key", "key refused"),
    "down": ({"mode": "status", "status": 500}, "returns errors", "failed or unreachable"),
    "reset": ({"mode": "reset"}, "cannot be reached", "failed or unreachable"),
    "hangs": ({"mode": "hang"}, "answers too late", "too slow"),
    "drips": ({"mode": "drip"}, "answers too late", "too slow"),
    "throttles": ({"mode": "throttle", "retry_after": 60}, "rate limit", "over a rate limit"),
    "babbles": ({"mode": "nonsense", "nonsense": "html"}, "cannot be used", "unusable answer"),
    "endless": ({"mode": "endless"}, "cannot be used|too late", "unusable answer|too slow"),
}


def health(page):
    return page.get_by_role("region", name="Is search healthy?")


def section(page, name):
    return page.get_by_role("region", name=name, exact=True)


def provider_row(page, name):
    return section(page, "Providers").get_by_role("row", name=re.compile(f"^{name} "))


@pytest.fixture
def vendor():
    with MockVendor() as mock:
        yield mock


def test_each_way_to_fail_is_told_in_words_through_a_restart(page, phone, vendor):
    names = [*FAULTS, "half", "sound"]
    pipelines = {name: scored_by(name, "lexical") | PATIENT for name in names}
    for name in ("hangs", "drips", "endless"):
        pipelines[name]["deadline_ms"] = 600
    providers = dict.fromkeys(names, vendor.settings("cohere"))
    policy = PAID | {"pipelines": pipelines | {"default": {}}}
    with Server({"providers": providers}, {"shop": policy}) as server:
        open_console(page, server)
        expect(health(page)).to_contain_text("No searches in the last 24 hours")
        server.rank(**SEARCH, pipeline="sound")
        page.reload()
        expect(health(page)).to_contain_text("Search is healthy")

        for name, (behaviour, _, _) in FAULTS.items():
            vendor.behave(**behaviour)
            server.rank(**SEARCH, pipeline=name)
        for turn in range(6):
            vendor.behave("ok" if turn % 2 else "nonsense", nonsense="html")
            server.rank(**SEARCH, pipeline="half")
        server.stop()
        server.start()

        phone.emulate_media(color_scheme="dark")
        for one in (page, phone):
            open_console(one, server, "playground?query=mug&b=")
            one.reload()
            expect(health(one).get_by_role("status")).to_contain_text("not healthy 9 problems")
            expect(health(one).get_by_role("status")).to_be_in_viewport()
        problems = health(page).get_by_role("listitem")
        expect(problems.filter(has_text="provider half")).to_contain_text("3 of its last 6 calls")
        for name, (_, words, _) in FAULTS.items():
            expect(problems.filter(has_text=f"provider {name} ")).to_contain_text(re.compile(words))

        tab_to(problems.first.get_by_role("link")).press("Enter")
        health(phone).get_by_role("link").first.tap()
        for one in (page, phone):
            expect(section(one, "Providers")).to_be_focused()
            expect(one.get_by_role("heading", name="Providers")).to_be_in_viewport()
            assert_accessible(one)
            assert_fits(one)
        for name, (_, _, words) in FAULTS.items():
            expect(provider_row(page, name)).to_contain_text(re.compile(f"Failing.*({words})"))
        expect(provider_row(page, "half")).to_contain_text("Failing")
        expect(provider_row(page, "sound")).to_contain_text("Ready")
        expect(section(page, "Providers")).to_contain_text("Check the key that its api_key_env")
        assert not re.search("rate_limited|breaker_open|since it started", page.inner_text("main"))


def test_each_other_problem_leads_to_its_place(page, vendor):
    pin = {"name": "deal", "action": "pin", "ids": ["gone"], "position": 1}
    limits = {"budget_usd": {"day": 0.005}, "rate_limit": "4/day", "rules": [pin]}
    keys = {"api_keys_env": "SHOP_KEY", "editor_keys_env": {"campaigns": "EDITOR_KEY"}}
    policy = PAID | PATIENT | limits | keys
    gateway = {"providers": {"cohere": vendor.settings("cohere")}}
    env = {"SHOP_KEY": "shop-secret", "EDITOR_KEY": EDITOR_KEY}
    with Server(gateway, {"shop": policy}, env=env) as server:
        for _ in range(5):
            server.post("/v1/rank", SEARCH, "shop-secret")
        server.stop()
        server.start()
        write_config(server.config, shop=policy | {"deadline_ms": "soon"})
        headers = {"Authorization": f"Bearer {EDITOR_KEY}"}
        path = "/console/api/health?tenant=shop"
        eventually(lambda: "edit_refused" in server.client.get(path, headers=headers).text)

        open_console(page, server, "traffic", EDITOR_KEY)
        expect(provider_row(page, "cohere")).to_contain_text("Out of budget")
        assert "shop.yaml" not in page.content()
        for problem, place, shown in [
            ("used up its budget", "Budgets", "of $0.005 today"),
            ("rate limit was reached", "Refused and lost", "Raise rate_limit"),
            ("was refused, so its last good version", "Policy versions", "still live"),
        ]:
            health(page).get_by_role("listitem").filter(has_text=problem).get_by_role(
                "link"
            ).click()
            expect(section(page, place)).to_be_focused()
            expect(section(page, place)).to_contain_text(shown)
        health(page).get_by_role("link", name="See the pins that miss").click()
        expect(page.get_by_role("link", name="gone")).to_be_visible()


def run_sql(server, statement):
    with closing(sqlite3.connect(server.data / FILE_NAME, timeout=20)) as connection:
        connection.executescript(statement)


def wait_for_problem(server, kind):
    eventually(lambda: kind in server.client.get("/console/api/health?tenant=shop").text)


def follow_problem(page, words):
    health(page).get_by_role("listitem").filter(has_text=words).get_by_role("link").click()


def test_shed_searches_and_lost_log_entries_are_counted(page):
    slow = "attributes.n.all(a, attributes.n.all(b, a + b >= 0))"
    rules = [{"action": "pin", "id": 1, "position": 1, "when": slow}] * 50
    policy = {"deadline_ms": 100, "pipelines": {"default": {}}, "rules": rules}
    heavy = SEARCH | {"attributes": {"n": list(range(90))}}
    with Server({}, {"shop": policy}) as server, ThreadPoolExecutor(60) as clients:
        run_sql(
            server,
            "CREATE TRIGGER refuse BEFORE INSERT ON requests WHEN new.query = 'lost' "
            "BEGIN SELECT raise(ABORT, 'refused'); END",
        )
        for _ in range(3):
            server.rank("lost", ["a"], attributes={"n": []})

        def flood():
            replies = clients.map(lambda _: server.post("/v1/rank", heavy), range(60))
            return sum(reply.status_code == 503 for reply in replies)

        shed = eventually(flood)
        wait_for_problem(server, "log_dropped")
        open_console(page, server)
        expect(health(page)).to_contain_text("Search is not healthy")
        for problem, row, count in [
            ("was overloaded", "Searches refused for overload", shed),
            ("could not be logged", "Log entries lost", 3),
        ]:
            follow_problem(page, problem)
            losses = section(page, "Refused and lost")
            expect(losses).to_be_focused()
            cell = losses.get_by_role("row", name=row).get_by_role("cell").last
            expect(cell).to_have_accessible_name(str(count))


def test_searches_that_get_an_error_are_not_healthy(page):
    with Server({}, {"shop": {"pipelines": {"default": {}}}}) as server:
        server.rank(**SEARCH)
        misnamed = SEARCH | {"pipeline": "private-words"}
        assert server.post("/v1/rank", misnamed).status_code == 400
        assert server.post("/v1/feedback", {"events": 1}).status_code == 400
        other_site = {"Origin": "https://other.example"}
        for _ in range(3):
            assert (
                server.client.post("/v1/rank", json=SEARCH, headers=other_site).status_code == 403
            )
        open_console(page, server, "traffic")
        expect(health(page)).to_contain_text("Search is healthy")

        assert server.post("/v2/rerank", {"query": "bag"}).status_code == 400
        assert server.post("/v1/rank", misnamed).status_code == 400
        page.reload()
        expect(health(page)).to_contain_text("Search is not healthy")
        expect(health(page)).to_contain_text(re.compile("3 of the 4 .*HTTP 400 from /v1/rank"))
        assert "private-words" not in page.content()
        follow_problem(page, "got an error")
        losses = section(page, "Refused and lost")
        expect(losses).to_be_focused()
        cell = losses.get_by_role("row", name="answered with an error").get_by_role("cell").last
        expect(cell).to_have_accessible_name("3")


def test_search_is_not_called_healthy_once_searches_have_stopped(page):
    with Server({}, {"shop": {"pipelines": {"default": {}}}}) as server:
        server.rank(**SEARCH)
        server.stop()
        run_sql(server, "UPDATE usage SET hour = hour - 3 * 3600")
        open_console(page, server.start())
        expect(health(page)).to_contain_text("No searches in the last hour")
        server.rank(**SEARCH)
        page.reload()
        expect(health(page)).to_contain_text("Search is healthy 2 searches")


def test_reports_that_are_behind_say_so_until_they_catch_up(page):
    with (
        Server({}, {"shop": {"pipelines": {"default": {}}}}) as server,
        ThreadPoolExecutor(1) as thread,
    ):
        run_sql(
            server,
            "CREATE TRIGGER stall BEFORE UPDATE ON aggregation BEGIN SELECT raise(IGNORE); END",
        )
        write = MadeUpLog(["shop"], 2500, queries=50, days=1).write
        thread.submit(with_database, server.data, None, write).result()  # Playwright runs a loop.
        open_console(page, server)
        follow_problem(page, "behind the log")
        expect(section(page, "Feedback")).to_be_focused()
        expect(page.get_by_role("main")).to_contain_text(
            "behind the log. The next row to be counted"
        )

        run_sql(server, "DROP TRIGGER stall")
        eventually(
            lambda: "behind" not in server.client.get("/console/api/health?tenant=shop").text
        )
        page.reload()
        settle(page)
        expect(page.get_by_role("main")).not_to_contain_text("behind the log")


def test_an_open_page_notices_a_new_problem(page, vendor):
    gateway = {"providers": {"cohere": vendor.settings("cohere")}}
    with Server(gateway, {"shop": PAID | PATIENT}) as server:
        page.clock.install()
        server.rank(**SEARCH)
        open_console(page, server, "traffic")
        expect(health(page)).to_contain_text("Search is healthy")
        vendor.behave("status", status=401)
        server.rank(**SEARCH)
        page.clock.fast_forward(30_000)
        expect(health(page)).to_contain_text("Search is not healthy")
        expect(provider_row(page, "cohere")).to_contain_text("Failing")


def test_interleaved_spend_is_explained_and_versions_are_marked(page, editable):
    pipelines = {"default": scored_by("lexical"), "paid": scored_by("cohere")}
    experiment = {"name": "mix", "mode": "interleave", "variant": "paid"}
    set_policy(editable, PATIENT | {"pipelines": pipelines, "experiments": [experiment]})
    version = editable.rank(**SEARCH, user={"id": "u1"})["meta"]["policy_version"]
    open_console(page, editable, "traffic")
    expect(section(page, "Pipelines")).to_contain_text("mix interleaves default and paid")
    rows = section(page, "Policy versions").locator("tbody tr")
    expect(rows.first).to_contain_text(re.compile(f"{version}.*still live"))
    expect(rows.nth(1)).not_to_contain_text("still live")
    chart = page.locator(".chart").first
    expect(chart.locator("line.version").last).to_be_attached()
    expect(chart.locator("tbody")).to_contain_text(f"Policy {version} went live")
    page.get_by_role("link", name="Compare their search quality").click()
    settle(page)
    expect(page.get_by_role("row", name=version)).to_be_visible()
