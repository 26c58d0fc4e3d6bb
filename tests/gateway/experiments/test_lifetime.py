"""An experiment from its first request to after its removal."""

import asyncio
import json
import shutil
import subprocess
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import httpx
import pytest

from gateway.experiments.coverage import missed_traffic
from gateway.experiments.version import ExperimentVersion
from gateway.reports.experiments import summary
from gateway.tenants.config.loading import load_config
from policies.errors import BadRequest
from policies.run.context import RunOptions
from providers.local.artifact_cache import CACHE_ENV
from tests.experiment_oracle import assert_equal_to_log
from tests.gateway.experiments.support import (
    AS_SENT,
    CANDIDATES,
    QUERY,
    REVERSED,
    act,
    arm_of,
    codes,
    report_of,
    scored_by,
    search,
    trying,
    user_in,
)
from tests.providers.local.tiny_models import write_model
from tests.server import COMMAND, Server, eventually, write_config
from tests.shop import ids, mistakes_in, opened

ONLY_NEW = {"action": "bury", "when": "pipeline == 'new'", "where": "item.id == 'i5'"}
ROUTES = [{"when": f"locale == '{name}'", "pipeline": name} for name in ("de", "fr")]


def run(config, *arguments, data=None):
    where = ["--config", config, *(["--data", data] if data else [])]
    done = subprocess.run([*COMMAND, *arguments, *where], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def loaded(folder, policy, settings=None):
    config = load_config(write_config(folder, settings, shop=policy))
    assert not config.all_mistakes()
    return config


def digest(folder, policy, settings=None):
    config = loaded(folder, policy, settings)
    shop = config.policies["shop"]
    return ExperimentVersion.of("shop", shop, shop.experiments[0], config.settings.providers).digest


def routed(mode="split", **experiment):
    policy = trying(mode, experiment=experiment, routes=ROUTES)
    policy["pipelines"] |= {"de": {}, "fr": scored_by("lexical"), "plain": {}}
    return policy


@pytest.mark.parametrize(
    ("condition", "tells_apart"),
    [
        ({"when": "pipeline == 'new'"}, True),
        ({"when": "locale == 'de' && !(pipeline in ['default', 'de'])"}, True),
        ({"when": "'new' == pipeline"}, True),
        ({"when": "pipeline == 'de' || pipeline.startsWith('n')"}, True),
        ({"where": "item.tags.exists(tag, tag == pipeline)"}, True),
        ({"where": "relevance < 0.2"}, True),
        ({"when": "pipeline != 'de'"}, False),
        ({"when": "pipeline in ['default', 'new']"}, False),
        ({"when": "query == 'pipeline' && attributes.pipeline == 'new'"}, False),
    ],
)
def test_a_rule_changes_the_version_if_it_may_tell_the_arms_apart(tmp_path, condition, tells_apart):
    rule = {"action": "hide", "where": "item.stock == 0"} | condition
    with_rule = digest(tmp_path, routed() | {"rules": [rule]})
    assert (with_rule != digest(tmp_path, routed())) == tells_apart
    moved = [{"action": "bury", "where": "item.old"}, rule | {"name": "other", "campaign": "x"}]
    assert digest(tmp_path, routed() | {"rules": moved}) == with_rule


def test_swapping_arms_that_differ_only_by_a_rule_changes_the_version(tmp_path):
    forward = routed(variant="plain")
    held_back = routed(control="plain", variant="default")
    assert digest(tmp_path, forward) == digest(tmp_path, held_back)
    rules = {"rules": [ONLY_NEW | {"when": "pipeline == 'plain'"}]}
    assert digest(tmp_path, forward | rules) != digest(tmp_path, held_back | rules)


def test_disabling_an_arms_provider_changes_the_version(tmp_path):
    policy = trying("split", scored_by("own", "lexical"))
    versions = {
        digest(tmp_path, policy, {"providers": {"own": {"type": "lexical", "enabled": enabled}}})
        for enabled in (True, False)
    }
    assert len(versions) == 2


async def test_a_model_counts_by_its_contents_and_not_its_path(tmp_path, monkeypatch):
    monkeypatch.setenv(CACHE_ENV, str(tmp_path / "cache"))
    here, there = tmp_path / "here", tmp_path / "there"

    async def samples_after_a_search(folder):
        providers = {"own": {"type": "local", "model": str(folder)}}
        async with opened(tmp_path, trying("split", scored_by("own")), providers) as shop:
            await search(shop, "u1")
            return [period.samples for period in (await report_of(shop)).periods]

    def samples_by_command():
        shown = run(tmp_path / "config", "report", "try", "--json", data=tmp_path / "data")
        return json.loads(shown)["samples"]

    write_model(here)
    assert await samples_after_a_search(here) == [1]
    shutil.move(here, there)
    assert await samples_after_a_search(there) == [2]
    write_model(there, seed=1)
    assert await samples_after_a_search(there) == [1, 2]
    assert samples_by_command() == 1
    # A model that cannot be loaded enrols nobody, and the report stays with the one last served.
    shutil.rmtree(there)
    assert await samples_after_a_search(there) == [1, 2]


def test_reports_outlive_edits_and_removal():
    policy = trying("split", experiment={"metric": "carts"})
    with Server({"admin_key_env": "ADMIN_KEY"}, {"shop": policy}, env={"ADMIN_KEY": "a"}) as server:
        admin = {"Authorization": "Bearer a"}

        def get(path="/try", **params):
            return server.client.get(f"/v1/experiments{path}", params=params, headers=admin)

        def visit(count):
            for number in range(count):
                server.rank(QUERY, CANDIDATES, user={"id": number + 1}, locale="de-DE")

        def by_command(*arguments):
            return run(server.config, "report", *arguments, data=server.data)

        visit(3)
        first = get().json()["version"]
        published = {"base_version": 0, "curations": [], "rules": [ONLY_NEW]}
        server.client.put("/v1/merchandising", json=published, headers=admin).raise_for_status()
        visit(2)
        periods = [(one["samples"], one["ended_by"]) for one in get().json()["periods"]]
        assert periods == [(2, None), (3, "edit")]
        assert json.loads(by_command("try", "--json")) == get().json()

        write_config(
            server.config, {"admin_key_env": "ADMIN_KEY"}, shop=policy | {"experiments": []}
        )
        eventually(lambda: get().json()["ended_by"] == "removal")
        [listed] = get("").json()["experiments"]
        assert (listed["name"], listed["status"], listed["periods"]) == ("try", "ended", 2)
        earlier = get(version=first, by="locale").json()
        assert (earlier["metric"], earlier["variant"]["pipeline"]) == ("carts", "new")
        assert [(group["value"], group["samples"]) for group in earlier["groups"]] == [("de-de", 3)]
        assert first in get(version="nope").text
        assert [get("/%00").status_code, get(by="\0").status_code] == [404, 200]
        shown = by_command("try", "--period", first, "--by", "locale")
        assert "samples 3" in shown and "de-de" in shown and "--period VERSION" in shown
        assert "Removed experiments" in by_command()


@pytest.mark.parametrize("mode", ["split", "interleave", "shadow"])
async def test_one_experiment_covers_several_routed_pipelines(open_shop, mode):
    shop = await open_shop(routed(mode, control=["de", "fr"], variant=["new", "plain"]))
    orders = {"de": (AS_SENT, REVERSED), "fr": (REVERSED, AS_SENT)}
    for number in range(12):
        answers = {name: await search(shop, f"u{number}", locale=name) for name in orders}
        assert len({arm_of(answer) for answer in answers.values()}) == 1
        for name, answer in answers.items():
            assert mode == "interleave" or ids(answer) == orders[name][arm_of(answer) == "variant"]
    assert arm_of(await search(shop, "u1", locale="nl")) is None
    report = await report_of(shop, by="pipeline")
    assert (report.control.pipeline, report.variant.pipeline) == ("de, fr", "new, plain")
    assert [(group.value, group.samples) for group in report.groups] == [("de", 12), ("fr", 12)]
    assert mode != "shadow" or report.agreement.identical_rate == 0
    shop.gateway.database.read_sync(lambda connection: assert_equal_to_log(connection, report))


@pytest.mark.parametrize(
    ("written", "said"),
    [
        ({"control": ["de", "de"]}, "control: names a pipeline twice"),
        ({"control": ["de", "dee"]}, 'control[1]: unknown pipeline "dee"'),
        ({"control": []}, "control"),
        ({"control": ["de", "new"]}, "variant: is also the control"),
        ({"variant": ["new", "plain"]}, "or one for each of `control`"),
    ],
)
def test_mistakes_in_lists_of_pipelines_are_named(tmp_path, written, said):
    [mistake] = mistakes_in(tmp_path, routed(**written))
    assert said in mistake


def test_check_warns_of_traffic_that_an_experiment_misses(tmp_path):
    def warnings(policy):
        return [text for _, text in missed_traffic(loaded(tmp_path, policy).policies["shop"])]

    assert warnings(trying("split")) == warnings(routed(control=["default", "de", "fr"])) == []
    assert 'no route leads to "plain"' in warnings(routed(control="plain"))[0]
    twice = trying("split")
    twice["experiments"].append({"name": "late", "mode": "shadow", "variant": "new"})
    assert warnings(twice) == []
    twice["experiments"].reverse()
    assert '"try" enrols nobody, as "late" takes' in warnings(twice)[0]
    loaded(tmp_path, routed())
    assert "`control: [default, de, fr]`" in run(tmp_path, "check")


async def test_a_breakdown_finds_the_one_locale_that_gains(open_shop):
    shop = await open_shop(trying("split"))
    for locale in ("de", "fr"):
        answers = [await search(shop, f"{locale}{n}", locale=locale) for n in range(200)]
        gains = [locale == "de" and arm_of(answer) == "variant" for answer in answers]
        clicked = [one for n, one in enumerate(answers) if n % 10 < (9 if gains[n] else 2)]
        await act(shop, *((answer, "i1") for answer in clicked))
    report = await report_of(shop, by="locale")
    assert {one.value: one.verdict for one in report.groups} == {"de": "variant", "fr": "undecided"}
    assert codes(await report_of(shop, by="provider")) == ["no_groups"]


@pytest.mark.parametrize(
    ("metric", "event", "patience", "advice"),
    [
        ("purchases", None, 2000, "each answer's request_id"),
        ("purchases", "click", 2000, "Leave it running"),
        ("purchases", "click", 200, "other events arrive"),
        ("revenue", "purchase", 2000, "each purchase's `value`"),
    ],
)
async def test_missing_feedback_is_told_from_rare_events(
    open_shop, monkeypatch, metric, event, patience, advice
):
    monkeypatch.setattr(summary, "SAMPLES_WITHOUT_METRIC", patience)
    shop = await open_shop(trying("split", experiment={"metric": metric}))
    answers = [await search(shop, f"u{number}") for number in range(200)]
    if event:
        await act(shop, *((answer, "i1", {"type": event}) for answer in answers[::5]))
    assert advice in (await report_of(shop)).next_step.message


async def test_one_huge_order_is_capped_and_said(open_shop):
    shop = await open_shop(trying("split", experiment={"metric": "revenue"}))
    answers = [await search(shop, f"u{number}") for number in range(400)]

    def buying(answer, value):
        return answer, "i1", {"type": "purchase", "value": value}

    await act(shop, *(buying(one, 10 + n % 20) for n, one in enumerate(answers[1::5])))
    usual = await report_of(shop)
    await act(shop, buying(answers[0], 50_000))
    report = await report_of(shop)
    before, after = (one.metrics["revenue"] for one in (usual, report))
    assert after.high - after.low < 1.5 * (before.high - before.low)
    assert (usual.revenue_cap, codes(usual), codes(report)) == (None, [], ["revenue_capped"])
    cap = report.revenue_cap
    assert (cap.value, cap.users) == (128, 1) and max(cap.control, cap.variant) > 200


def test_a_caller_who_hangs_up_counts_against_the_slow_arm(vendor):
    vendor.behave("hang")
    settings = {"providers": {"jina": vendor.settings("jina")}}
    policy = trying("split", scored_by("jina"), experiment={"variant_share": 0.999})
    with Server(settings, {"shop": policy}) as server:
        body = {"query": QUERY, "candidates": CANDIDATES, "user": {"id": "u1"}, "explain": True}
        with pytest.raises(httpx.ReadTimeout):
            server.client.post("/v1/rank", json=body, timeout=1)
        eventually(lambda: server.client.get("/v1/experiments/try").json()["samples"])
        report = server.client.get("/v1/experiments/try").json()
    variant = report["variant"]
    assert (variant["samples"], variant["abandoned"], variant["failure_rate"]) == (1, 1, 1)
    assert report["metrics"]["clicks"]["variant"] == 0
    assert "abandoned" in [warning["code"] for warning in report["warnings"]]


async def test_an_abandoned_interleaving_counts_against_the_side_still_at_work(open_shop, vendor):
    vendor.behave("hang")
    shop = await open_shop(
        trying("interleave", scored_by("jina")), {"jina": vendor.settings("jina")}
    )
    searching = asyncio.create_task(search(shop, "u1"))
    async with asyncio.timeout(20):
        while not vendor.calls:  # noqa: ASYNC110
            await asyncio.sleep(0.01)
    searching.cancel()
    with suppress(asyncio.CancelledError):
        await searching
    report = await report_of(shop)
    sides = [
        (one.samples, one.abandoned, one.failure_rate) for one in (report.control, report.variant)
    ]
    assert sides == [(1, 0, 0), (1, 1, 1)]
    assert "counts once, under the control" in report.notes[0]


async def test_a_request_that_only_the_control_refuses_counts_against_it(open_shop):
    control = {"stages": [{"type": "score", "providers": ["lexical"], "fields": ["title"]}]}
    shop = await open_shop(trying("split", None, control))
    user = await user_in(shop, "control")
    with pytest.raises(BadRequest):
        await search(shop, user, candidates=[{"id": "a", "name": "no title"}])
    side = (await report_of(shop)).control
    assert (side.samples, side.failure_rate, side.abandoned) == (1, 1, 0)


async def test_a_verdict_comes_about_when_the_report_said_it_would(open_shop):
    shop, seen = await open_shop(trying("split")), {"control": 0, "variant": 0}
    began = datetime.now(UTC) - timedelta(days=1)

    async def visit(count):
        """400 users a day. Of each ten, 3 click in the control and 4 in the variant."""
        clicks = []
        for number in range(sum(seen.values()), sum(seen.values()) + count):
            options = RunOptions(now=began + timedelta(days=number / 400))
            answer = await search(shop, f"u{number}", options=options)
            seen[arm := arm_of(answer)] += 1
            clicks += [(answer, "i1")] * (seen[arm] * 3 % 10 < (4 if arm == "variant" else 3))
        await act(shop, *clicks)
        return await report_of(shop)

    assert (await report_of(shop)).next_step.code == "send_traffic"
    early = await visit(400)
    left = early.outlook.samples_left
    assert (early.verdict, early.next_step.code) == ("undecided", "wait")
    assert early.outlook.days_left == pytest.approx(left / 400, rel=0.01)
    assert "more requests" in early.summary
    near = await visit(int(0.7 * left))
    assert near.verdict == "undecided" and early.confidence < near.confidence < 0.95
    done = await visit(int(0.8 * left))  # The first 400 happened to overstate the lead by 5%.
    assert (done.verdict, done.outlook, done.next_step.code) == ("variant", None, "ship")
    assert done.confidence > 0.95


async def test_equal_arms_are_told_to_stop_after_a_week(open_shop):
    shop, seen = await open_shop(trying("split")), {"control": 0, "variant": 0}
    for number in range(200):
        options = RunOptions(now=datetime.now(UTC) - timedelta(days=8 - number / 25))
        answer = await search(shop, f"u{number}", options=options)
        seen[arm_of(answer)] += 1
        if seen[arm_of(answer)] % 2:
            await act(shop, (answer, "i1"))
    assert (await report_of(shop)).next_step.code == "stop"
