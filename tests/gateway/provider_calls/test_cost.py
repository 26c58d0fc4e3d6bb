"""What calls to providers cost, in a response and in the ledger."""

import asyncio

import pytest

from gateway.environment.errors import UsageError
from gateway.evaluation.cost import CostCap
from gateway.reports.usage import usage_report
from policies.run.context import RunOptions
from providers.billing.limits import Budget, Caps
from tests.shop import outcomes

TEXTS = ["blue suitcase", "red backpack", "red wine"]
PRICED = [
    ("cohere", {"per_1k_searches": 2.0}, {"searches": 2 / 1e3}),
    ("jina", {"per_1m_tokens": 50}, {"input_tokens": 50 / 1e6}),
    (
        "llm",
        {"per_1m_input_tokens": 1, "per_1m_output_tokens": 5},
        {"input_tokens": 1 / 1e6, "output_tokens": 5 / 1e6},
    ),
]


def invoice(vendor, kind, rates):
    return sum(vendor.ledger[kind][unit] * rate for unit, rate in rates.items())


@pytest.mark.parametrize(("kind", "price", "rates"), PRICED)
@pytest.mark.parametrize("owner", ["tenant", "provider"])
async def test_spend_matches_the_invoice_and_never_passes_a_budget(
    shop_on, vendor, kind, price, rates, owner
):
    budget = {"budget_usd": {"month": 0.02}}
    paid = {"price": price} | (budget if owner == "provider" else {})
    shop = await shop_on(budget if owner == "tenant" else {}, **{kind: paid}, tei={})

    async def client(number):
        return [await shop.rank(f"red {number} {turn}", TEXTS) for turn in range(3)]

    answers = [one for some in await asyncio.gather(*map(client, range(64))) for one in some]
    billed = invoice(vendor, kind, rates)
    assert 0 < billed <= 0.02
    assert sum(answer["meta"]["cost_usd"] for answer in answers) == pytest.approx(billed)
    assert (await usage_report(shop.gateway.ledger)).cost_usd == pytest.approx(billed)
    assert [(kind, "budget"), ("tei", "ok")] in map(outcomes, answers)


async def test_a_reply_without_usage_is_an_estimate(shop_on, vendor):
    shop = await shop_on(cohere={})
    vendor.behave("status", status=200, body='{"results": [{"index": 0, "relevance_score": 0.5}]}')
    [attempt] = (await shop.rank("red", ["wine"]))["meta"]["attempts"]
    assert (attempt["outcome"], attempt["cost_usd"], attempt["estimated"]) == ("ok", 0.002, True)


@pytest.mark.parametrize(
    ("mode", "cost", "estimated"), [("hang", 0.002, True), ("status", 0.0, False)]
)
async def test_an_abandoned_call_counts_and_a_refused_one_does_not(
    shop_on, vendor, mode, cost, estimated
):
    shop = await shop_on(cohere={}, tei={})
    vendor.behave(mode, only="cohere")
    attempt = (await shop.rank("red", TEXTS, deadline_ms=1000))["meta"]["attempts"][0]
    assert (attempt["cost_usd"], attempt["estimated"]) == (cost, estimated)
    assert (await usage_report(shop.gateway.ledger)).cost_usd == cost


async def test_an_unknown_price_is_not_zero(shop_on):
    shop = await shop_on(llm={"model": "home-made"})
    assert (await shop.rank("red", TEXTS))["meta"]["cost_usd"] is None


async def test_a_call_with_no_price_is_refused_under_a_budget(shop_on, vendor):
    shop = await shop_on(llm={"model": "home-made"}, jina={})
    budgeted = RunOptions(budgets=[Budget("experiment:shop/new", Caps(day=1))])
    answer = await shop.rank("red", TEXTS, options=budgeted)
    assert outcomes(answer) == [("llm", "budget"), ("jina", "ok")]
    assert "no known price" in answer["meta"]["attempts"][0]["detail"]
    assert not vendor.calls["llm"]


def test_a_command_with_a_cost_limit_stops_at_an_unknown_cost():
    CostCap(None).charge(None)
    with pytest.raises(UsageError, match="no known price"):
        CostCap(5.0).charge(None)
