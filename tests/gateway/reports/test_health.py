import json
import subprocess
import time
from functools import partial
from types import SimpleNamespace

import httpx
import pytest
from sqlalchemy import Double, case, cast, update

from gateway.admission.scheduler import Scheduler
from gateway.console.traffic import health_figures
from gateway.http.middleware import GatewayMiddleware
from gateway.reports.health.providers import provider_outcomes, provider_problem
from gateway.reports.health.stored import read_counts
from gateway.reports.search_quality.analysis import search_quality
from gateway.storage.clock import DAY_S, HOUR_S
from gateway.storage.errors import StorageUnavailable
from gateway.storage.tables import feedback
from gateway.telemetry import outcomes as counting
from gateway.telemetry.outcomes import SHORT_PERIOD_S, OutcomeCounter
from tests.gateway.experiments.support import scored_by
from tests.gateway.storage.support import click, entry
from tests.mock_vendor import MockVendor
from tests.server import COMMAND, Server, eventually, write_config

SEARCH = {"query": "red bag", "candidates": ["blue mug", "red bag"]}
FREE = {"deadline_ms": 30_000, "pipelines": {"default": scored_by("lexical")}}
PAID = FREE | {"cache": {"ttl_s": 0}, "pipelines": {"default": scored_by("cohere", "lexical")}}


@pytest.fixture
def vendor():
    with MockVendor() as mock:
        yield mock


@pytest.fixture
def open_shop(open_shop, url, monkeypatch):
    """On each database."""
    monkeypatch.setenv("DATABASE_URL", url or "")
    return partial(open_shop, settings=url and {"database_url_env": "DATABASE_URL"})


async def problems(shop, tenant="shop"):
    return await health_figures(shop.gateway, shop.gateway.tenants.by_name[tenant])


@pytest.mark.parametrize(
    ("mode", "details", "words"),
    [
        ("status", {"status": 401}, "refuses the key"),
        ("status", {"status": 500}, "returns errors"),
        ("nonsense", {}, "cannot be used"),
    ],
)
async def test_a_failing_vendor_is_named_with_its_cause(open_shop, vendor, mode, details, words):
    unlogged = PAID | {"log": {"retention_days": 0}}
    shop = await open_shop(unlogged, {"cohere": vendor.settings("cohere")}, other=PAID)
    await shop.rank(**SEARCH)
    await shop.rank(**SEARCH, private=True)
    assert await problems(shop) == []
    vendor.behave(mode, **details)
    for _ in range(12):
        await shop.rank(**SEARCH)
    [problem] = await problems(shop)
    assert (problem.kind, problem.subject, problem.severity) == (
        "provider_failing",
        "cohere",
        "error",
    )
    assert words in problem.message
    assert await problems(shop, "other") == []


async def test_a_budget_is_spent_once_it_refuses_a_call(open_shop, vendor):
    capped = PAID | {"budget_usd": {"day": 0.005, "month": 5}}
    shop = await open_shop(capped, {"cohere": vendor.settings("cohere")})
    for _ in range(4):
        await shop.rank(**SEARCH)
    [problem] = await problems(shop)
    assert (problem.kind, problem.subject) == ("budget_spent", "tenant:shop")
    assert "this day ($0.005)" in problem.message


@pytest.mark.parametrize(("policy", "kinds"), [(FREE, []), (PAID, ["budget_spent"])])
async def test_a_budget_of_nothing_is_a_problem_only_if_it_refuses(
    open_shop, vendor, policy, kinds
):
    shop = await open_shop(
        policy | {"budget_usd": {"day": 0}}, {"cohere": vendor.settings("cohere")}
    )
    await shop.rank(**SEARCH)
    assert [one.kind for one in await problems(shop)] == kinds


async def test_a_pin_that_misses_counts_even_in_a_private_request(open_shop):
    shop = await open_shop(
        FREE | {"rules": [{"name": "deal", "action": "pin", "ids": ["gone"], "position": 1}]}
    )
    await shop.rank("bag", [{"id": "a", "title": "bag"}], private=True)
    [problem] = await problems(shop)
    assert problem.kind == "pins_missing"
    assert '"gone"' in problem.message


async def test_shed_searches_are_counted_for_their_tenant(open_shop, monkeypatch):
    shop, scheduler = await open_shop(FREE), Scheduler()
    gateway = shop.gateway
    monkeypatch.setattr(Scheduler, "admit", lambda *_: False)
    app = GatewayMiddleware(
        None, gateway.tenants, scheduler, gateway.metrics, gateway.outcomes, None
    )
    transport = httpx.ASGITransport(lambda scope, *rest: app(scope | {"state": {}}, *rest))
    async with httpx.AsyncClient(transport=transport) as client:
        for path in ("/v1/rank", "/v1/rank", "/v1/usage"):
            assert (await client.post(f"http://127.0.0.1{path}", json=SEARCH)).status_code == 503
    [problem] = await problems(shop)
    assert (problem.kind, problem.subject) == ("load_shed", "searches")
    assert "2 times" in problem.message


async def test_stopped_and_stray_feedback_and_a_backlog(open_shop, monkeypatch):
    shop = await open_shop(FREE)
    gateway, now = shop.gateway, time.time()
    await gateway.aggregation.close()
    for number in range(60):
        at = now - DAY_S * (15 if number < 30 else 1)
        gateway.request_log.add(entry(str(number), tenant="shop", time=at))
    await gateway.request_log.flush()
    events = [*(click(str(number)) for number in range(30)), click("stray", at=now - 300)]
    await gateway.feedback.add("shop", events, 30)
    monkeypatch.setattr("gateway.reports.lag.MAX_BACKLOG", 50)
    assert [one.kind for one in await problems(shop)] == ["aggregation_behind"]
    await gateway.aggregation.fill()
    assert [one.kind for one in await problems(shop)] == ["feedback_stopped", "feedback_unmatched"]


@pytest.mark.parametrize(
    ("nightly", "silent_hours", "is_stopped"),
    [(True, 20, False), (True, 30, True), (False, 4, True)],
)
async def test_feedback_is_overdue_after_the_shops_usual_delay(
    open_shop, nightly, silent_hours, is_stopped
):
    """The nightly shop sends each day's feedback two hours after that day's end."""
    shop = await open_shop(FREE)
    gateway, now = shop.gateway, time.time()
    await gateway.aggregation.close()
    midnight = now // HOUR_S * HOUR_S - silent_hours * HOUR_S
    times = range(int(midnight - 2 * DAY_S), int(now), 600)
    for at in times:
        gateway.request_log.add(entry(str(at), tenant="shop", time=at))
    await gateway.request_log.flush()
    await gateway.feedback.add("shop", [click(str(at)) for at in times if at < midnight], 30)
    searched = cast(feedback.c.request_id, Double)
    sent = case((searched < midnight - DAY_S, midnight - DAY_S), else_=midnight) + 2 * HOUR_S
    arrival = update(feedback).values(received=sent if nightly else searched + 5)
    await gateway.database.run(lambda connection: connection.execute(arrival))
    await gateway.aggregation.fill()
    assert [one.kind for one in await problems(shop)] == ["feedback_stopped"] * is_stopped
    report = await gateway.database.report(lambda connection: search_quality(connection, "shop"))
    assert report.notes[0].kind == ("feedback_stopped" if is_stopped else "feedback_awaited")


async def test_searches_that_are_degraded_with_no_provider_at_fault(open_shop, vendor):
    shop = await open_shop(PAID, {"cohere": vendor.settings("cohere", enabled=False)})
    for _ in range(3):
        assert (await shop.rank(**SEARCH))["meta"]["degraded"]
    [problem] = await problems(shop)
    assert (problem.kind, problem.message[:10]) == ("searches_degraded", "3 of the 3")


async def test_an_old_failure_does_not_hide_todays_degraded_searches(
    open_shop, vendor, monkeypatch
):
    shop = await open_shop(PAID, {"cohere": vendor.settings("cohere", enabled=False)})
    with monkeypatch.context() as patch:
        patch.setattr(counting, "time", SimpleNamespace(time=lambda: time.time() - 10 * HOUR_S))
        shop.gateway.outcomes.count("shop", "provider", "cohere", "timeout")
    for _ in range(3):
        await shop.rank(**SEARCH)
    assert [one.kind for one in await problems(shop)] == ["provider_failing", "searches_degraded"]


async def test_workers_counts_add_up_and_a_repeated_write_doubles_nothing(database, monkeypatch):
    workers, run = [OutcomeCounter(database), OutcomeCounter(database)], database.run

    async def unconfirmed(work):
        await run(work)
        raise StorageUnavailable("timed out")

    for worker, cause in zip(workers, ["HTTP 500", "HTTP\x00503"], strict=True):
        worker.count("acme", "provider", "cohere", "ok", seconds=0.25, times=2)
        worker.count("acme", "provider", "cohere", "error", cause)
        monkeypatch.setattr(database, "run", unconfirmed)
        with pytest.raises(StorageUnavailable):
            await worker.flush()
        monkeypatch.setattr(database, "run", run)
        await worker.flush()
    for step_s in (SHORT_PERIOD_S, HOUR_S, DAY_S):
        counts = await database.read(lambda c, s=step_s: read_counts(c, "acme", 0, s))
        found = provider_outcomes(counts["provider"]["cohere"])
        assert [(one.outcome, one.times, one.cause) for one in found.outcomes] == [
            ("ok", 4, None),
            ("error", 2, "HTTP\ufffd503"),
        ]
        assert found.mean_ms == 125


@pytest.mark.parametrize(
    ("history", "severity"),
    [
        ([(0, "ok", 500), (0, "error", 500)], "error"),
        ([(0, "ok", 1000), (0, "error", 10)], None),
        ([(0, "ok", 10), (0, "timeout", 1), (0, "cached", 99), (0, "skipped", 99)], None),
        ([(600, "auth", 1), (0, "cached", 99)], "error"),
        ([(60, "ok", 10**6), (0, "error", 9)], "error"),
        ([(4, "error", 99), (0, "ok", 9)], "warning"),
        ([(30, "error", 99), (0, "ok", 9)], None),
    ],
)
@pytest.mark.parametrize("url", [None])
async def test_a_provider_is_judged_by_its_latest_calls(database, monkeypatch, history, severity):
    counter, now = OutcomeCounter(database), time.time()
    for minutes_ago, outcome, times in history:
        clock = SimpleNamespace(time=lambda ago=minutes_ago: now - 60 * ago)
        monkeypatch.setattr(counting, "time", clock)
        counter.count("acme", "provider", "p", outcome, times=times)
        await counter.flush()
    counts = await database.read(lambda c: read_counts(c, "acme", now - DAY_S, SHORT_PERIOD_S))
    problem = provider_problem("p", counts["provider"]["p"])
    assert (problem and problem.severity) == severity


def test_a_servers_problems_and_versions_survive_a_restart(vendor, tmp_path):
    def traffic(server):
        return server.client.get("/console/api/traffic?tenant=shop").json()

    def kinds(server):
        return {one["kind"] for one in traffic(server)["problems"]}

    settings = {"providers": {"cohere": vendor.settings("cohere")}}
    first = PAID | {"rate_limit": "3/day"}
    vendor.behave("status", status=401)
    with Server(settings, {"shop": first}, data=tmp_path) as server:
        statuses = [server.client.post("/v1/rank", json=SEARCH).status_code for _ in range(5)]
        assert statuses == [200, 200, 200, 429, 429]
        write_config(server.config, shop=first | {"deadline_ms": "soon"})
        eventually(lambda: "edit_refused" in kinds(server))
        for count, policy in enumerate([first | {"deadline_ms": 20_000}, first], 2):
            write_config(server.config, shop=policy)
            eventually(lambda count=count: len(traffic(server)["versions"]) == count)
        assert kinds(server) == {"provider_failing", "rate_limited"}

    with Server(settings, {"shop": first}, data=tmp_path) as server:
        figures = traffic(server)
        assert figures["rate_limited"] == 2
        assert figures["providers"][0]["problem"] == figures["problems"][0]
        assert sum(one["times"] for one in figures["providers"][0]["outcomes"]) == 3
        latest, _, earliest = figures["versions"]
        assert (latest["version"], latest["live_until"]) == (earliest["version"], None)
        command = [*COMMAND, "report", "--json", "--config", server.config, "--data", tmp_path]
        report = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
        assert report["problems"] == figures["problems"]


def test_an_interleaved_variants_spend_is_explained(vendor):
    policy = PAID | {
        "pipelines": {"default": scored_by("lexical"), "paid": scored_by("cohere")},
        "experiments": [{"name": "mix", "mode": "interleave", "variant": "paid"}],
    }
    with Server({"providers": {"cohere": vendor.settings("cohere")}}, {"shop": policy}) as server:
        server.client.post("/v1/rank", json=SEARCH | {"user": {"id": "u1"}})
        figures = server.client.get("/console/api/traffic?tenant=shop").json()
    assert [(one["requests"], one["calls"]) for one in figures["pipelines"]] == [(1, 0), (0, 1)]
    assert "mix interleaves default and paid" in figures["pipeline_notes"]["paid"]
