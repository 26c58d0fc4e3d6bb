import itertools
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from gateway.experiments.version import ExperimentVersion
from gateway.runtime import Gateway
from gateway.tenants.config.loading import load_config
from policies.run.context import RunOptions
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
from tests.search_sessions import searched, small_shop, trained
from tests.server import write_config
from tests.shop import Shop, ids, mistakes_in, opened


async def arms(shop, count=200):
    return [arm_of(await search(shop, f"u{number}")) for number in range(count)]


async def test_a_user_keeps_their_arm_in_every_gateway_and_as_the_sample_grows(open_shop):
    everyone = await arms(await open_shop(trying("split")))
    some = await arms(await open_shop(trying("split", experiment={"sample": 0.3})))
    assert 70 < everyone.count("variant") < 130
    assert 110 < some.count(None) < 170
    assert all(early in (None, later) for early, later in zip(some, everyone, strict=True))


async def test_each_arm_is_served_by_its_pipeline_on_every_page(open_shop):
    shop = await open_shop(trying("split"))
    for arm, order in (("control", AS_SENT), ("variant", REVERSED)):
        user = await user_in(shop, arm)
        first = await search(shop, user, top_n=2)
        by_offset = await search(shop, user, top_n=2, offset=2)
        by_id = await search(shop, None, top_n=2, offset=4, page_of=first["request_id"])
        assert ids(first) + ids(by_offset) + ids(by_id) == order
        assert {arm_of(first), arm_of(by_offset), arm_of(by_id)} == {arm}
    report = await report_of(shop)
    assert (report.users, report.samples, report.left_out["no_user"]) == (2, 4, 2)


async def test_who_is_left_out(open_shop):
    shop = await open_shop(trying("split"))
    assert arm_of(await search(shop)) is None
    assert arm_of(await search(shop, "u1", private=True)) is None
    assert arm_of(await search(shop, "u1", pipeline="new")) is None
    assert arm_of(await search(shop, "u1", shown=0))
    assert arm_of(await shop.rank(QUERY, CANDIDATES, user={"session_id": "s1"}))
    report = await report_of(shop)
    assert (report.samples, report.left_out) == (1, {"no_user": 1, "not_shown": 1})
    assert codes(report) == ["no_user"]


async def test_the_first_experiment_that_wants_a_request_takes_it(open_shop):
    policy = trying("split", experiment={"when": "locale == 'de'", "until": "2030-01-01T00:00:00Z"})
    policy["experiments"].append({"name": "rest", "mode": "interleave", "variant": "new"})
    shop = await open_shop(policy)

    async def taker(year, **rest):
        options = RunOptions(now=datetime(year, 1, 1, tzinfo=UTC))
        return (await search(shop, "u1", options=options, **rest))["meta"]["experiment"]["name"]

    assert await taker(2029, locale="de") == "try"
    assert await taker(2029, locale="fr") == "rest"
    assert await taker(2030, locale="de") == "rest"


async def shop_with_a_better_variant(shop):
    answers = [await search(shop, f"u{number}") for number in range(200)]
    clicked = [
        one for n, one in enumerate(answers) if n % 10 < (8 if arm_of(one) == "variant" else 2)
    ]
    bought = [one for n, one in enumerate(answers) if n % 2 and arm_of(one) == "control"]
    await act(shop, *((one, "i1") for one in clicked))
    await act(shop, *((one, "i1", {"type": "purchase", "value": 10}) for one in bought))
    return shop


async def test_each_metric_has_its_own_verdict_and_the_chosen_one_decides(open_shop, monkeypatch):
    # The history's points follow the searches' times, so those must not depend on the machine.
    began = datetime.now(UTC) - timedelta(seconds=10)
    times = (began + timedelta(milliseconds=tick) for tick in itertools.count())
    monkeypatch.setattr("policies.run.context.datetime", SimpleNamespace(now=lambda _: next(times)))
    report = await report_of(await shop_with_a_better_variant(await open_shop(trying("split"))))
    assert {name: effect.verdict for name, effect in report.metrics.items()} == {
        "clicks": "variant",
        "carts": "undecided",
        "purchases": "control",
        "revenue": "control",
    }
    clicks, last = report.metrics["clicks"], report.history[-1]
    assert (report.verdict, report.samples, report.warnings) == ("variant", 200, [])
    assert clicks.low < 0.6 < clicks.high
    assert (last.samples, last.low, last.high) == (200, clicks.low, clicks.high)
    assert report.history[0].low is None and 30 <= len(report.history) <= 60

    by_purchases = await open_shop(trying("split", experiment={"metric": "purchase"}))
    assert (await report_of(await shop_with_a_better_variant(by_purchases))).verdict == "control"


async def test_reports_on_postgresql(tmp_path, postgres, monkeypatch):
    monkeypatch.setenv("LOG_URL", postgres.url)
    policy = trying("split")
    policy["experiments"].append({"name": "dark", "mode": "shadow", "variant": "new"})
    config = write_config(tmp_path, {"database_url_env": "LOG_URL"}, shop=policy)
    async with Gateway(load_config(config), tmp_path) as gateway:
        shop = await shop_with_a_better_variant(Shop(gateway))
        await search(shop)
        assert (await report_of(shop)).verdict == "variant"
        assert (await report_of(shop, "dark")).agreement.differences[0].variant == REVERSED


async def test_repeated_stray_and_later_page_events_do_not_inflate_a_side(open_shop):
    shop = await open_shop(trying("split"))
    user = await user_in(shop, "variant")
    first, second = await search(shop, user, top_n=3), await search(shop, user, offset=3)
    ignored = await search(shop, user)
    sale = (first, "i5", {"type": "purchase", "value": 30})
    await act(shop, *[(first, "i5"), sale] * 5, (second, "i0"), (ignored, "not-on-the-page"))
    metrics = (await report_of(shop)).metrics
    assert (metrics["clicks"].variant, metrics["revenue"].variant) == (0.5, 15)


async def test_a_search_with_no_results_counts_against_its_arm(open_shop):
    shop = await open_shop(trying("split"))
    user = await user_in(shop, "variant")
    await act(shop, (await search(shop, user), "i5"))
    await search(shop, user, candidates=[])
    assert (await report_of(shop)).metrics["clicks"].variant == 0.5


async def test_a_skewed_split_is_warned_of(open_shop):
    shop = await open_shop(trying("split"))
    for number in range(300):
        if arm_of(await search(shop, f"u{number}", shown=0)) == "control" or number % 4 == 0:
            await search(shop, f"u{number}")
    assert "sample_ratio_mismatch" in codes(await report_of(shop))


@pytest.mark.parametrize("mode", ["split", "interleave"])
async def test_a_spent_budget_stops_enrolment_and_degrades_nobody(open_shop, vendor, mode):
    policy = trying(mode, scored_by("cohere"), experiment={"budget_usd": {"month": 0.0101}})
    shop = await open_shop(policy, {"cohere": vendor.settings("cohere")})
    answers = [await search(shop, f"u{n}", f"{QUERY} q{n}") for n in range(40)]
    enrolled = [answer for answer in answers if arm_of(answer)]
    assert vendor.calls["cohere"] == 5
    assert enrolled == answers[: len(enrolled)]
    assert all(ids(answer) == AS_SENT for answer in answers[len(enrolled) :])
    assert not any(answer["meta"]["degraded"] for answer in answers)
    report = await report_of(shop)
    assert (report.variant.samples, report.variant.failure_rate) == (5, 0)
    assert (report.variant.cost_per_1k_usd, report.control.cost_per_1k_usd) == (2, 0)
    assert report.left_out == {"budget": 40 - len(enrolled)}


async def test_the_tenants_own_cap_degrades_a_variant_as_it_would_if_shipped(open_shop, vendor):
    roomy = {"budget_usd": {"day": 9}}
    policy = trying("interleave", scored_by("cohere"), experiment=roomy, budget_usd={"day": 0})
    shop = await open_shop(policy, {"cohere": vendor.settings("cohere")})
    assert arm_of(await search(shop, "u1")) == "interleaved"
    assert codes(await report_of(shop)) == ["degraded"]


@pytest.mark.parametrize("mode", ["split", "interleave", "shadow"])
async def test_a_variant_that_cannot_read_a_request_does_not_fail_it(open_shop, mode):
    variant = {"stages": [{"type": "score", "providers": ["lexical"], "fields": ["titel"]}]}
    shop = await open_shop(trying(mode, variant))
    assert all([ids(await search(shop, f"u{number}")) == AS_SENT for number in range(10)])
    report = await report_of(shop)
    assert "variant_refused" in codes(report) and not report.agreement
    assert report.next_step.code == "fix"


@pytest.mark.parametrize("mode", ["split", "interleave", "shadow"])
async def test_a_variant_whose_provider_is_down_is_to_be_fixed_first(open_shop, vendor, mode):
    vendor.behave("status", status=401)
    shop = await open_shop(trying(mode, scored_by("jina")), {"jina": vendor.settings("jina")})
    for number in range(10):
        await search(shop, f"u{number}")
    step = (await report_of(shop)).next_step
    assert step.code == "fix" and '"new", was degraded in 100%' in step.message


async def test_requests_that_only_the_control_can_read_count_in_both_arms(open_shop):
    """Nobody clicks on them. If only the control bore them, an equal variant would win."""
    variant = {"stages": [{"type": "score", "providers": ["lexical"], "fields": ["title"]}]}
    shop = await open_shop(trying("split", variant, scored_by("lexical")))
    for number in range(60):
        await act(shop, (await search(shop, f"u{number}"), "i5"))
        await search(shop, f"u{number}", candidates=["A text, with no title"])
    report = await report_of(shop)
    assert (report.metrics["clicks"].difference, report.verdict) == (0, "undecided")
    assert (report.samples, report.variant.failure_rate) == (120, 0.5)


async def test_a_variant_that_fails_a_drop_in_caller_is_held_to_it(open_shop, vendor):
    vendor.behave("status", status=400)
    shop = await open_shop(trying("split", scored_by("jina")), {"jina": vendor.settings("jina")})
    await search(shop, await user_in(shop, "variant"), options=RunOptions(needs_scores=True))
    report = await report_of(shop)
    assert (report.variant.samples, report.variant.failure_rate) == (1, 1)


async def test_figures_outlive_a_restart_and_start_afresh_with_a_pipeline(tmp_path):
    async with opened(tmp_path, trying("split")) as shop:
        await arms(shop, 5)
    async with opened(tmp_path, trying("split", rate_limit="9/second")) as shop:
        assert (await report_of(shop)).samples == 5
    async with opened(tmp_path, trying("split", scored_by("lexical", deadline_ms=900))) as shop:
        assert (await report_of(shop)).samples == 0


def test_only_what_is_compared_changes_the_version(tmp_path):
    def version(control=None, cohere=None, **rest):
        settings = {"providers": {"cohere": {"type": "cohere", "model": "rerank-v3.5"}}}
        settings["providers"]["cohere"] |= cohere or {}
        policy = trying("split", scored_by("cohere"), control, **rest)
        config = load_config(write_config(tmp_path, settings, shop=policy))
        loaded = config.policies["shop"]
        return ExperimentVersion.of(
            "shop", loaded, loaded.experiments[0], config.settings.providers
        ).digest

    assert {
        version(rules=[{"action": "hide", "where": "item.stock == 0"}]),
        version(experiment={"sample": 0.5, "metric": "carts", "budget_usd": {"day": 1}}),
        version(cohere={"api_key_env": "NEW_KEY", "timeout_ms": 50, "retries": 0}),
        version(control={"stages": []}),
    } == {version()}
    edited = [
        version(cohere={"model": "rerank-v4.0-pro"}),
        version(control=scored_by("lexical")),
        version(experiment={"variant_share": 0.2}),
        version(experiment={"mode": "interleave"}),
    ]
    assert len({version(), *edited}) == 5


@pytest.mark.parametrize("expand", [0, 1])
def test_a_new_expansion_model_changes_the_version_if_a_side_uses_it(tmp_path, expand):
    variant = {"stages": [{"type": "score", "providers": ["lexical"], "expand": expand}]}
    policy = trying("split", variant, expansion={"model": str(tmp_path / "model")})
    versions = set()
    for events in (small_shop(), small_shop() + searched("kicks", "shoe", 99)):
        (tmp_path / "model").write_bytes(trained(events))
        config = load_config(write_config(tmp_path / "config", shop=policy))
        loaded = config.policies["shop"]
        version = ExperimentVersion.of(
            "shop", loaded, loaded.experiments[0], config.settings.providers
        )
        versions.add(version.digest)
    assert len(versions) == 1 + expand


@pytest.mark.parametrize(
    ("written", "said"),
    [
        ({"variant": "nwe"}, 'variant: unknown pipeline "nwe"'),
        ({"variant": "default"}, "variant: is also the control"),
        ({"mode": "shadow", "variant_share": 0.1}, "applies only to mode: split"),
        ({"sample": 10}, "sample"),
        ({"metric": "smiles"}, "purchases"),
    ],
)
def test_mistakes_are_named(tmp_path, written, said):
    [mistake] = mistakes_in(tmp_path, trying("split", experiment=written))
    assert said in mistake


def test_names_differ_and_a_budget_needs_a_price(tmp_path, vendor):
    twice = trying("split")
    twice["experiments"] *= 2
    assert "an earlier experiment has this name" in mistakes_in(tmp_path, twice)[0]
    policy = trying("split", scored_by("own"), experiment={"budget_usd": {"day": 1}})
    unpriced = {"providers": {"own": vendor.settings("jina", model="unheard-of")}}
    assert "has no known price" in mistakes_in(tmp_path, policy, unpriced)[0]
