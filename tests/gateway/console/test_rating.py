import csv
import json
import os
import re
import subprocess
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.browser import assert_accessible, assert_fits, open_console, settle, tab_to
from tests.gateway.console.support import ADMIN_KEY, AS_ADMIN, EDITOR_KEY, MARKUP, SHOP_KEY
from tests.gateway.experiments.support import scored_by
from tests.gateway.judging.support import PRODUCTS
from tests.server import COMMAND, Server

AS_EDITOR = {"Authorization": f"Bearer {EDITOR_KEY}"}
KEYS = {"ADMIN": ADMIN_KEY, "EDITOR": EDITOR_KEY, "SHOP": SHOP_KEY, "OTHER": "other-secret"}
DESCRIBED = [
    one | {"brand": "Acme", "description": f"A sturdy {one['title']} for every day. " * 5}
    for one in [{"id": "007", "title": MARKUP}, *PRODUCTS]
]


@pytest.fixture(scope="module")
def server(paid_vendor):
    pipelines = {"default": scored_by("lexical"), "paid": scored_by("cohere")}
    shop = {
        "api_keys_env": "SHOP",
        "editor_keys_env": {"campaigns": "EDITOR"},
        "pipelines": pipelines,
    }
    shop |= {"log": {"capture": 1}, "deadline_ms": 30_000}
    other = {"api_keys_env": "OTHER", "pipelines": {"default": {}}}
    providers = {"cohere": paid_vendor.settings("cohere"), "judge": paid_vendor.settings("llm")}
    gateway = {"admin_key_env": "ADMIN", "providers": providers}
    with Server(gateway, {"shop": shop, "other": other}, env=KEYS) as running:
        for query in ("red pen", "blue hat", "green shoe", "black lamp", "red mug", MARKUP):
            running.rank(query, DESCRIBED, SHOP_KEY)
        running.client.get("/console/api/quality?tenant=shop", headers=AS_ADMIN)
        yield running


def call(server, path, body, tenant="shop", headers=AS_EDITOR):
    return server.client.post(
        f"/console/api/rating/{path}?tenant={tenant}", json=body, headers=headers
    )


def stored(server, query):
    return [one["grade"] for one in call(server, "results", {"query": query}).json()["items"]]


def rated(page, count):
    expect(page.locator(".rating-progress [role=status]")).to_have_text(
        re.compile(rf"^{count} of \d+ rated$")
    )


def test_an_editor_rates_by_keyboard_alone(page, server, paid_vendor, tmp_path):
    calls = paid_vendor.calls.total()
    open_console(page, server, "rating", EDITOR_KEY)
    keyboard = tab_to(page.get_by_label("Query"))
    keyboard.type("Red pen\n")
    rows = page.get_by_role("list", name="Results").get_by_role("listitem")
    expect(rows.first).to_be_focused()
    expect(rows.filter(has_text="black pen")).to_have_count(1)  # Only `default` ranks it high.
    expect(rows.filter(has_text=MARKUP)).to_have_count(1)
    for key in ("3", "0", "1", "ArrowUp", "2", "ArrowDown", "1", "k", "Backspace", "7"):
        keyboard.press(key)
    rated(page, 3)
    assert stored(server, "red  PEN")[:6] == [3, 0, 2, None, None, None]
    assert paid_vendor.calls.total() == calls
    expect(page.get_by_text("3 grades for 1 query")).to_be_visible()
    assert_accessible(page)

    page.reload()
    expect(rows.nth(3)).to_be_focused()
    expect(rows.first.get_by_role("button", pressed=True)).to_have_text("3 Exact")
    with page.expect_download() as download:
        page.get_by_role("button", name="Export CSV").click()
    with Path(download.value.path()).open(encoding="utf-8-sig") as sheet:
        labels = [(row["label"], row["label_source"]) for row in csv.DictReader(sheet)]
    assert sorted(labels) == [("0", "person"), ("2", "person"), ("3", "person")]

    rows.first.press("n")
    expect(page.locator(".rating-progress h2")).not_to_have_text("Red pen")
    rated(page, 0)


def test_on_a_phone(phone, server):
    open_console(phone, server, "rating?tenant=shop&query=blue+hat", ADMIN_KEY)
    close = phone.get_by_role("button", name="2 Close").nth(1)
    close.tap()
    rated(phone, 1)
    assert stored(server, "blue hat")[:2] == [None, 2]
    expect(phone.locator("pre")).to_contain_text("judge")
    assert_fits(phone)
    assert_accessible(phone)
    close.tap()
    rated(phone, 0)
    assert not any(stored(server, "blue hat"))


def test_a_grade_that_was_not_saved_says_so_and_can_be_sent_again(page, server):
    open_console(page, server, "rating?query=green+shoe", EDITOR_KEY)
    page.route("**/rating/grade*", lambda route: route.abort())
    page.keyboard.type("31")
    expect(page.get_by_role("alert")).to_contain_text("2 grades could not be saved")
    page.unroute("**/rating/grade*")
    page.get_by_role("button", name="Try again").click()
    rated(page, 2)
    assert stored(server, "green shoe")[:3] == [3, 1, None]


def test_the_demo_catalogue_is_never_rated(page, server):
    open_console(page, server, "rating?query=red+backpack", EDITOR_KEY)
    expect(page.get_by_text("No results are known for this query")).to_be_visible()
    page.get_by_role("button", name="Take a query from the log").click()
    settle(page)
    expect(page.get_by_role("list", name="Results")).to_be_visible()


def test_ratings_stay_with_their_tenant_and_on_the_scale(server):
    sent = {"query": "red mug", "item_id": "red-mug", "position": 0, "fields": {}, "grade": 3}
    assert call(server, "grade", sent, "other").status_code == 403
    assert (
        call(server, "grade", sent, headers={"Authorization": f"Bearer {SHOP_KEY}"}).status_code
        == 401
    )
    for wrong in ({"grade": 4}, {"grade": True}, {"query": " "}, {"fields": {"a": "x" * 2000}}):
        assert call(server, "grade", sent | wrong).status_code == 400
    assert (
        call(server, "grade", sent | {"query": "red mug\0"}, "other", AS_ADMIN).status_code == 200
    )
    assert call(server, "grade", sent, "other", AS_ADMIN).status_code == 200
    assert not any(stored(server, "red mug"))


def test_judge_merges_ratings_over_the_models_labels(server, tmp_path):
    def judge(*arguments):
        options = ["--config", server.config, "--data", server.data, "--tenant", "shop", "--json"]
        command = [
            *COMMAND,
            "judge",
            *arguments,
            "--pipeline",
            "default",
            "--out",
            "labels.jsonl",
            *options,
        ]
        done = subprocess.run(
            command, cwd=tmp_path, env=os.environ | KEYS, capture_output=True, check=True
        )
        queries = map(json.loads, (tmp_path / "labels.jsonl").read_text().splitlines())
        [items] = [one["candidates"] for one in queries if one["query"] == "black lamp"]
        return json.loads(done.stdout), (items[0]["label"], items[0]["source"])

    (tmp_path / "list.txt").write_text("black lamp")
    assert judge("list.txt", "--provider", "judge")[1] == (0, "model")
    sent = {"query": "Black Lamp", "item_id": "007", "position": 0, "fields": {}}
    call(server, "grade", sent | {"grade": 2}).raise_for_status()
    summary, label = judge()
    assert (label, summary["agreement"]["model"]["mean_difference"]) == ((2, "person"), -2)
    call(server, "grade", sent | {"grade": None}).raise_for_status()
    assert judge()[1] == (0, "model")
