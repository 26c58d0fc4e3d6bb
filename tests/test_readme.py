import json
import re
import shlex
from pathlib import Path
from unittest.mock import ANY

import pytest

from tests.server import Server
from tests.shop import ids

ROOT = Path(__file__).parents[1]
README = (ROOT / "README.md").read_text(encoding="utf-8")
PAGES = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
CHANGING = {"request_id", "policy_version", "latency_ms"}


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", README, re.S)


def alike(shown):
    """The response as shown, give or take what differs between runs and processors."""
    if isinstance(shown, list):
        return [alike(value) for value in shown]
    if isinstance(shown, dict):
        return {key: ANY if key in CHANGING else alike(value) for key, value in shown.items()}
    return pytest.approx(shown, abs=0.05) if isinstance(shown, float) else shown


def curl(server, **headers):
    *_, address, _, body = shlex.split(next(one for one in blocks("sh") if one.startswith("curl")))
    headers["content-type"] = "application/x-www-form-urlencoded"  # As curl sends it.
    return server.client.post(address.partition("8080")[2], content=body, headers=headers)


def test_the_request_gets_the_response_that_is_shown():
    with Server() as server:
        response = curl(server)
    assert response.json() == alike(json.loads(blocks("json")[0]))


def test_the_policy_ranks_the_request():
    gateway = {"providers": {"cohere": {"type": "cohere", "enabled": False}}}
    with Server(gateway, {"default": blocks("yaml")[0]}, env={"SHOP_API_KEY": "key"}) as server:
        response = curl(server, authorization="Bearer key")
    assert response.status_code == 200, response.text
    assert sorted(ids(response.json())) == ["backpack", "suitcase"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [
                re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings
            ]
