import re
import time

from playwright.sync_api import expect

from tests.browser import assert_accessible, assert_fits, open_console, settle, tab_to
from tests.gateway.console.support import SEARCH, set_policy
from tests.gateway.experiments.support import scored_by
from tests.server import Server, eventually

SPLIT = {"name": "a/b test", "mode": "split", "variant": "words", "metric": "revenue"}


def policy(*experiments):
    return {"pipelines": {"default": {}, "words": scored_by("lexical")}, "experiments": experiments}


def send_shoppers(server, users, value_in):
    """Every other shopper buys. `value_in` has each arm's orders' value."""
    events = []
    for user in users:
        answer = server.rank(**SEARCH, user={"id": f"u{user}"}, locale=["nl", "de", "de"][user % 3])
        value = value_in[answer["meta"]["experiment"]["arm"]]
        order = {"request_id": answer["request_id"], "id": 1, "type": "purchase", "value": value}
        events += [order] * (user % 2)
    server.post("/v1/feedback", {"events": events}).raise_for_status()


def test_an_experiment_from_its_start_to_its_removal(page, phone):
    with Server({}, {"shop": policy(SPLIT)}) as server:
        open_console(page, server, "experiments")
        verdict, refresh = page.locator(".verdict"), page.get_by_role("button", name="Refresh")
        expect(verdict).to_contain_text(re.compile("Waiting for traffic.*Next step:.*user.id"))

        send_shoppers(server, range(100), {"control": 20, "variant": 24})
        refresh.click()
        expect(verdict).to_contain_text("No winner so far")
        lead, sure, left = (verdict.locator(".tiles dd").nth(at) for at in range(3))
        expect(lead).to_contain_text(re.compile(r"\d per search.*currency"))
        expect(sure).to_contain_text(re.compile(r"^[\d.]+%.*needs 95%"))
        expect(left).to_contain_text("more requests")
        expect(verdict).to_contain_text("Next step: Leave it running")

        time.sleep(1)  # Versions are timed to the second, and this one must follow a search.
        set_policy(server, policy(SPLIT) | {"log": {"retention_days": 29}})
        eventually(lambda: len(server.client.get("/console/api/versions?tenant=shop").json()) == 2)
        send_shoppers(server, range(100, 400), {"control": 10, "variant": 60})
        refresh.click()
        expect(verdict).to_contain_text("“words” wins on revenue")
        expect(page.locator(".chart line.version")).to_have_count(1)
        expect(sure).to_contain_text(re.compile(r"^(Over 99.9|9[5-9])"))
        expect(verdict).to_contain_text(re.compile('Next step:.*route to "words"'))
        tab_to(page.get_by_label("Break down by")).press("ArrowDown")
        expect(page.get_by_role("row", name=re.compile("^nl 134 "))).to_contain_text("per search")
        page.reload()
        expect(page.get_by_role("row", name=re.compile("^de 266 "))).to_be_visible()
        assert_accessible(page)

        set_policy(server, policy(SPLIT | {"mode": "shadow"}))
        server.rank(**SEARCH)
        open_console(phone, server, "experiments")
        phone.get_by_role("row", name="ended by an edit").get_by_role("link").tap()
        expect(phone.locator(".verdict")).to_contain_text("“words” wins on revenue")
        settle(phone)
        assert_accessible(phone)
        assert_fits(phone)

        set_policy(server, policy())
        open_console(page, server, "experiments")
        expect(page.get_by_text("No experiment is running")).to_be_visible()
        finished = page.get_by_role("region", name="Finished experiments")
        tab_to(finished.get_by_role("link", name="a/b test")).press("Enter")
        expect(page.locator(".experiment > header")).to_contain_text("removed")
        page.get_by_role("link", name="red bag").click()
        expect(page.get_by_role("heading", level=1)).to_have_text("“red bag”")
