"""Every example that the console or /docs prints runs as printed, under the example policies."""

import json
import os
import random
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

from gateway.cli.init import EXAMPLES
from tests.browser import each_page, open_console
from tests.gateway.console.support import ADMIN_KEY, SHOP_KEY, overview
from tests.server import Server, eventually

KEYS = {"ADMIN": ADMIN_KEY, "OUR_KEY": SHOP_KEY}


@pytest.fixture(scope="module", params=["starter", "merchandised-shop"])
def server(request):
    """The shop has keys, and the starter has none."""
    folder, has_keys = EXAMPLES / request.param, request.param != "starter"
    gateway = (folder / "gateway.yaml").read_text() + "admin_key_env: ADMIN\n" * has_keys
    policy = (folder / "tenants/default.yaml").read_text() + "api_keys_env: OUR_KEY\n" * has_keys
    server = Server(gateway, {"default": policy}, env=KEYS)
    server.admin_key = ADMIN_KEY if has_keys else None
    for sheet in folder.glob("*.csv"):
        shutil.copy(sheet, server.config)
    with server:
        yield server


def run_in_shell(command):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = os.environ | KEYS | {"PATH": path, "no_proxy": "127.0.0.1"}
    done = subprocess.run(["sh", "-ec", command], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    if "curl" in command:
        assert "message" not in json.loads(done.stdout), done.stdout


def add_to_policy(server, lines, under):
    path, before = server.config / "tenants/default.yaml", overview(server)["tenant"]["version"]
    text = path.read_text()
    path.write_text(
        text.replace(f"\n{under}:\n", f"\n{under}:\n{lines}\n") if under else f"{text}{lines}\n"
    )
    eventually(lambda: (now := overview(server))["mistakes"] or now["tenant"]["version"] != before)
    assert overview(server)["mistakes"] == []


def send_shoppers(server):
    """Training needs a log with searches and clicks."""
    chance = random.Random(1)
    for shopper in range(40):
        item, queries = chance.choice([("mug", ["mug", "cup"]), ("bag", ["bag", "sack"])])
        for query in queries:
            sent = [{"id": name, "title": name} for name in ("mug", "bag")]
            answer = server.rank(query, sent, SHOP_KEY, user={"session_id": f"s{shopper}"})
            click = {"request_id": answer["request_id"], "id": item, "type": "click"}
            server.post("/v1/feedback", {"events": [click]}, SHOP_KEY).raise_for_status()
    quality(server)  # It waits until the log is written.


def quality(server):
    headers = {"Authorization": f"Bearer {ADMIN_KEY}"}
    return server.client.get("/console/api/quality?tenant=default", headers=headers).json()


def test_the_consoles_examples(page, server):
    open_console(page, server, "playground?query=red+backpack", server.admin_key)
    page.get_by_role("button", name="Upload or paste").click()
    box = page.get_by_label("paste rows")
    box.fill(box.get_attribute("placeholder"))
    page.get_by_role("button", name="Use these products").click()
    expect(page.locator(".side-1 .product b")).to_have_count(3)
    expect(page.locator(".side-1 .product b").first).to_have_text("Red school backpack")

    read = "all => all.map(one => [one.dataset.example, one.textContent, one.dataset.under])"
    printed = (page.locator("pre").evaluate_all(read) for _ in each_page(page))
    examples = list(dict.fromkeys(tuple(one) for found in printed for one in found))
    assert {kind for kind, _, _ in examples} == {"shell", "policy"}
    for kind, text, under in examples:
        if kind == "policy":
            add_to_policy(server, text, under)
            continue
        if " train " in text:
            send_shoppers(server)
        run_in_shell(text)
        if "/v1/feedback" in text:
            report = quality(server)["report"]
            assert (report["unmatched"], report["weeks"][-1]["clicked"]) == (0, 1)


def test_the_examples_of_the_api_page(server):
    sent = 0
    for path, operations in server.client.get("/openapi.json").json()["paths"].items():
        for method, operation in operations.items():
            body = operation.get("requestBody", {}).get("content", {}).get("application/json", {})
            key = ADMIN_KEY if path.startswith("/v1/merchandising") else SHOP_KEY
            for name, example in body.get("examples", {}).items():
                headers = {"Authorization": f"Bearer {key}"}
                answer = server.client.request(method, path, json=example["value"], headers=headers)
                assert answer.is_success, (path, name, answer.text)
                sent += 1
    assert sent >= 10


def test_the_api_pages_click_is_on_its_own_example_answer(server):
    paths = server.client.get("/openapi.json").json()["paths"]
    answers = paths["/v1/rank"]["post"]["responses"]["200"]["content"]["application/json"]
    clicks = paths["/v1/feedback"]["post"]["requestBody"]["content"]["application/json"]
    shown = {
        (one["value"]["request_id"], result["id"])
        for one in answers["examples"].values()
        for result in one["value"]["results"]
    }
    [click] = clicks["examples"]["A click"]["value"]["events"]
    assert (click["request_id"], click["id"]) in shown


def test_the_api_pages_curl_command(browser, server):
    page = browser.new_page()
    page.goto(f"{server.url}/docs/")
    page.get_by_placeholder("api-token").fill(SHOP_KEY)
    page.get_by_role("button", name="SET", exact=True).click()
    page.get_by_role("button", name="TRY").first.click()
    page.get_by_role("button", name="CURL").first.click()
    command = page.locator("pre").filter(has_text=re.compile("^curl")).first.inner_text()
    page.close()
    assert f"{server.url}/v1/rank" in command
    run_in_shell(command)
