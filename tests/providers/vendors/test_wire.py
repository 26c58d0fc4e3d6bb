"""Each vendor's exact format, against respx."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from ruamel.yaml import YAML

from providers.errors import (
    InvalidProviderResponse,
    ProviderAuthError,
    ProviderError,
    ProviderUnavailable,
    RequestRejected,
)
from providers.http.replies import soft_clamp
from tests.providers.jobs import job_of

JOB = job_of("red bag", ["Hat", {"title": "Bag", "colour": "red"}])
TEXTS = ["Hat", "title: Bag\ncolour: red"]
RESULTS = [{"index": 1, "relevance_score": 0.75}, {"index": 0, "relevance_score": 0.25}]
OWN_SERVER = "http://127.0.0.1:9"
TEI = {"type": "tei", "base_url": OWN_SERVER}
COMPATIBLE = {"type": "compatible", "base_url": f"{OWN_SERVER}/v1"}


@pytest.fixture(autouse=True)
def keys(router, monkeypatch):
    for name in ("COHERE", "JINA", "VOYAGE", "OPENAI"):
        monkeypatch.setenv(f"{name}_API_KEY", f"{name.lower()}-key")


def sent(router):
    request = router.calls.last.request
    return request.headers.get("authorization"), json.loads(request.content)


async def test_cohere(router, start):
    reply = {"id": "r", "results": RESULTS, "meta": {"billed_units": {"search_units": 1}}}
    router.post("https://api.cohere.com/v2/rerank").respond(json=reply)
    provider = await start({"type": "cohere"})
    scores = await provider.score(JOB)
    assert sent(router) == (
        "Bearer cohere-key",
        {
            "model": "rerank-v3.5",
            "query": "red bag",
            "documents": TEXTS,
            "max_tokens_per_doc": 4096,
        },
    )
    assert scores.values == [0.25, 0.75]
    assert provider.price.of(scores.usage) == 0.002


async def test_cohere_v5_bills_tokens(router, start):
    router.post().respond(
        json={"results": RESULTS, "meta": {"billed_units": {"input_tokens": 2e3}}}
    )
    provider = await start({"type": "cohere", "model": "rerank-v5.0-pro"})
    assert provider.price.of((await provider.score(JOB)).usage) == pytest.approx(0.0001)


async def test_cohere_gets_several_fields_as_yaml(start):
    fields = {"title": "Bag: red #1", "text": "- big\n- light", "note": '"new', "size": "Size:"}
    call = (await start({"type": "cohere"})).prepare(job_of("bag", [fields]))
    assert list(YAML(typ="safe").load(call.texts[0]).items()) == list(fields.items())


@pytest.mark.parametrize(
    ("count", "text", "searches"), [(100, "bag", 1), (101, "bag", 2), (100, "a bag " * 500, 2)]
)
async def test_cohere_searches_are_estimated_by_the_hundred(start, count, text, searches):
    provider, job = await start({"type": "cohere"}), job_of("bag", [text] * count)
    assert provider.likely_usage(job).searches == searches <= provider.greatest_usage(job).searches


async def test_jina(router, start):
    route = router.post("https://api.jina.ai/v1/rerank")
    route.respond(json={"results": RESULTS, "usage": {"total_tokens": 40}})
    provider = await start({"type": "jina"})
    scores = await provider.score(JOB)
    model = "jina-reranker-v2-base-multilingual"
    assert sent(router) == (
        "Bearer jina-key",
        {"model": model, "query": "red bag", "documents": TEXTS, "return_documents": False},
    )
    assert scores.values == [0.25, 0.75] and not provider.listwise
    assert provider.price.of(scores.usage) == pytest.approx(2e-6)


@pytest.mark.parametrize("model", ["jina-reranker-v3", "jina-reranker-v3.5", "jina-reranker-v9"])
async def test_jinas_listwise_models_get_one_list_of_whole_documents(router, start, model):
    results = [{"index": 0, "relevance_score": -0.2}, {"index": 1, "relevance_score": -0.1}]
    router.post().respond(json={"results": results})
    provider = await start({"type": "jina", "model": model})
    low, high = (await provider.score(JOB)).values
    assert 0 <= low < high
    long = job_of("bag", ["word " * 1000] * 500)
    assert provider.listwise and provider.split(long) == [range(500)]
    assert not provider.prepare(long).truncated


@pytest.mark.parametrize(
    ("key", "base"), [("pa-key", "https://api.voyageai.com"), ("al-key", "https://ai.mongodb.com")]
)
async def test_voyage(router, start, monkeypatch, key, base):
    monkeypatch.setenv("VOYAGE_API_KEY", key)
    router.post(f"{base}/v1/rerank").respond(json={"data": RESULTS, "usage": {"total_tokens": 38}})
    scores = await (await start({"type": "voyage"})).score(JOB)
    assert sent(router) == (
        f"Bearer {key}",
        {"model": "rerank-2.5", "query": "red bag", "documents": TEXTS, "truncation": True},
    )
    assert (scores.values, scores.usage.input_tokens) == ([0.25, 0.75], 38)


async def test_tei(router, start):
    reply = [{"index": 1, "score": 1}, {"index": 0, "score": 0.0}]
    router.post(f"{OWN_SERVER}/rerank").respond(json=reply, headers={"x-compute-tokens": "12"})
    scores = await (await start(TEI)).score(JOB)
    assert sent(router) == (None, {"query": "red bag", "texts": TEXTS, "truncate": True})
    assert (scores.values, scores.usage.input_tokens) == ([0, 1], 12)


async def test_compatible(router, start):
    echoed = [{**result, "document": {"text": "…"}} for result in RESULTS]
    router.post(f"{OWN_SERVER}/v1/rerank").respond(json={"results": echoed})
    scores = await (await start(COMPATIBLE | {"model": "bge"})).score(JOB)
    assert sent(router) == (
        None,
        {"model": "bge", "query": "red bag", "documents": TEXTS, "top_n": 2},
    )
    assert scores.values == [0.25, 0.75]


async def test_logits_keep_their_order_and_can_be_read_as_such(router, start):
    logits = [-1e9, -8.5, 0, 0.5, 3, 9, 60, 95]
    results = [{"index": index, "relevance_score": logit} for index, logit in enumerate(logits)]
    router.post().respond(json={"results": results})
    for scores, of_zero in {"probabilities": 0, "logits": 0.5, "auto": 0.5}.items():
        provider = await start(COMPATIBLE | {"scores": scores})
        values = (await provider.score(job_of("q", "abcdefgh"))).values
        assert values == sorted(set(values)) and values[0] >= 0 and values[-1] <= 1
        assert values[2] == pytest.approx(of_zero, abs=1e-5)


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1))
def test_squeezing_keeps_order_and_ignores_the_neighbours(scores):
    values = soft_clamp(sorted(scores))
    assert values == sorted(values) and values[0] >= 0 and values[-1] <= 1
    assert values == [soft_clamp([score])[0] for score in sorted(scores)]


async def test_a_score_outside_a_documented_range_is_invalid(router, start):
    results = [RESULTS[0], {"index": 0, "relevance_score": 7}]
    router.post().respond(json={"results": results, "meta": {"billed_units": {"search_units": 3}}})
    with pytest.raises(InvalidProviderResponse) as caught:
        await (await start({"type": "cohere"})).score(JOB)
    assert caught.value.usage.searches == 3


@pytest.mark.parametrize("amount", [None, -5, 0, 1e15, 10**30, True, "12", [1], {}])
@pytest.mark.parametrize("kind", ["cohere", "jina"])
async def test_unbelievable_usage_counts_as_unreported(router, start, kind, amount):
    usage = {"usage": {"total_tokens": amount}, "meta": {"billed_units": {"search_units": amount}}}
    router.post().respond(json={"results": RESULTS, **usage})
    provider = await start({"type": kind})
    scores = await provider.score(JOB)
    assert scores.values == [0.25, 0.75]
    assert provider.price.of(scores.usage) is None


@pytest.mark.parametrize(
    ("entry", "status", "body", "meaning", "words"),
    [
        ({"type": "cohere"}, 498, "", RequestRejected, "forbids"),
        ({"type": "cohere"}, 499, "", ProviderUnavailable, "cancelled"),
        ({"type": "jina"}, 403, "AUTHZ_INSUFFICIENT_BALANCE", ProviderAuthError, "credit"),
        ({"type": "jina"}, 400, "INPUT_MODEL_NOT_FOUND", ProviderError, "check model"),
        (TEI, 422, "", RequestRejected, "batch_size"),
        (TEI, 424, "", ProviderUnavailable, "model failed"),
        (COMPATIBLE, 500, "input is too large to process", RequestRejected, "context_tokens"),
        ({"type": "llm", "model": "m"}, 429, "insufficient_quota", ProviderAuthError, "credit"),
    ],
)
async def test_a_vendors_own_errors(router, start, entry, status, body, meaning, words):
    router.post().respond(status, json={"detail": body})
    with pytest.raises(ProviderError, match=words) as caught:
        await (await start(entry)).score(JOB)
    assert type(caught.value) is meaning


@pytest.mark.parametrize(
    ("entry", "count", "text", "sizes"),
    [
        ({"type": "cohere"}, 1001, "bag", [1000, 1]),
        ({"type": "voyage"}, 1001, "bag", [1000, 1]),
        ({"type": "voyage"}, 12, "bag " * 25_000, [5, 5, 2]),
        ({"type": "voyage"}, 12, "袋" * 20_000, [9, 3]),
        ({"type": "voyage", "model": "rerank-1"}, 7, "bag " * 25_000, [2, 2, 2, 1]),
        (TEI, 33, "bag", [32, 1]),
        (TEI | {"context_tokens": 32_000}, 12, "bag " * 25_000, [9, 3]),
    ],
    ids=["cohere", "voyage", "voyage-tokens", "voyage-cjk", "voyage-1", "tei", "tei-bytes"],
)
async def test_batches_respect_the_vendors_limits(start, entry, count, text, sizes):
    plan = (await start(entry)).split(job_of("bag", [text] * count))
    assert list(map(len, plan)) == sizes
    assert [position for batch in plan for position in batch] == list(range(count))


async def test_the_query_counts_against_the_window(start):
    provider, document = await start(TEI), "bag " * 400
    assert not provider.prepare(job_of("bag", [document])).truncated
    assert provider.prepare(job_of("bag " * 200, [document])).truncated == {0}
