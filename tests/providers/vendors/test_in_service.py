"""Vendors' quirks as a tenant meets them, behind the cache, breaker and fallback."""

import asyncio

import pytest

from providers.base import sigmoid
from providers.settings import Resources
from tests.mock_vendor import TEI_PERMITS
from tests.providers.chain import outcomes


@pytest.mark.parametrize(("searches", "candidates"), [(1, 1000), (12, 100)])
async def test_tei_is_never_asked_for_more_than_its_permits(
    open_chain, vendor, searches, candidates
):
    vendor.tei_permits = TEI_PERMITS
    vendor.behave(delay_s=0.1)
    chain = await open_chain({"vendor": vendor.settings("tei")})
    texts = [f"bag {number}" for number in range(candidates)]
    for answer in await asyncio.gather(*(chain.score(f"bag {n}", texts) for n in range(searches))):
        assert set(outcomes(answer)) == {("vendor", "ok")}


@pytest.mark.parametrize("workers", [1, 2, 3, 16, 40])
def test_workers_share_teis_permits(parse, vendor, workers):
    tei = parse(vendor.settings("tei")).build(Resources(None, workers))
    assert TEI_PERMITS / 2 < workers * tei.max_concurrency * tei.max_documents <= TEI_PERMITS


def test_teis_limit_can_be_changed(parse, vendor):
    larger = parse(vendor.settings("tei", max_concurrent_requests=2048)).build(Resources(None))
    own = parse(vendor.settings("tei", max_concurrency=50)).build(Resources(None))
    assert (larger.max_concurrency, own.max_concurrency) == (64, None)


async def test_logits_become_probabilities_once_noticed(open_chain, vendor):
    vendor.judge = lambda query, text: float(text)
    chain = await open_chain({"vendor": vendor.settings("compatible")})

    async def relevance(*scores):
        return (await chain.score("bag", list(map(str, scores)))).scores.values

    assert await relevance(1.0000001, 0.5, -0.2) == pytest.approx([1, 0.5, 0], abs=1e-5)
    assert await relevance(7.74, 1.1, -2.34) == pytest.approx(
        list(map(sigmoid, [7.74, 1.1, -2.34]))
    )
    assert await relevance(0.5) == pytest.approx([sigmoid(0.5)])


async def test_a_dead_key_in_a_400_opens_the_breaker(open_chain, vendor):
    vendor.behave("status", status=400, body='{"error": {"message": "API key not valid."}}')
    chain = await open_chain({"vendor": vendor.settings("llm")})
    seen = [outcomes(await chain.score("bag", ["hat", "bag"]))[0][1] for _ in range(10)]
    assert (seen[0], seen[-1]) == ("auth", "breaker_open")
    assert vendor.calls["llm"] == seen.count("auth")


@pytest.mark.parametrize("kind", ["voyage", "llm"])
async def test_a_run_of_unexplained_400s_opens_the_breaker(open_chain, vendor, kind):
    vendor.behave("status", status=400)
    chain = await open_chain({"vendor": vendor.settings(kind)})
    seen = [outcomes(await chain.score(f"bag {n}", ["hat", "bag"]))[0][1] for n in range(15)]
    assert (seen[0], seen[-1]) == ("error", "breaker_open")


@pytest.mark.parametrize(
    ("status", "body"),
    [
        (200, '{"choices": [{"message": {"refusal": "No."}}]}'),
        (200, '{"choices": [{"finish_reason": "length"}]}'),
        (400, '{"error": {"code": "content_filter"}}'),
    ],
)
async def test_refused_prompts_never_open_the_breaker(open_chain, vendor, status, body):
    vendor.behave("status", status=status, body=body)
    chain = await open_chain({"vendor": vendor.settings("llm")})
    for number in range(15):
        await chain.score(f"bag {number}", ["hat", "bag"])
    assert vendor.calls["llm"] == 15
