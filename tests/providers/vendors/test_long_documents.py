"""What is sent to the vendors that split long documents themselves."""

import json

import httpx
import pytest

from providers.errors import RequestRejected
from tests.providers.jobs import job_of

LONG = "word " * 9000
V3 = "jina-reranker-v3"


@pytest.mark.parametrize(
    ("kind", "model", "limit", "sent", "option"),
    [
        ("cohere", "rerank-v3.5", 12_000, len(LONG), {"max_tokens_per_doc": 12_000}),
        ("cohere", "rerank-v3.5", None, 4 * 4096, {"max_tokens_per_doc": 4096}),
        ("jina", "jina-reranker-v2-base-multilingual", None, len(LONG), {}),
        ("jina", "jina-reranker-v2-base-multilingual", 2000, 8000, {}),
        ("jina", V3, None, 4 * 2048, {}),
        ("jina", V3, 12_000, 4 * 8192, {"max_doc_length": 8192}),
        ("voyage", "rerank-2.5", None, len(LONG), {}),
    ],
)
async def test_as_much_is_sent_as_the_stage_allows(vendor, start, kind, model, limit, sent, option):
    provider = await start(vendor.settings(kind, model=model))
    scores = await provider.score(job_of("bag", [LONG] * 70, max_tokens_per_doc=limit))
    (request,) = vendor.requests
    assert len(request.documents[-1]) == pytest.approx(sent, abs=1)
    assert bool(scores.truncated) == (sent < len(LONG))
    limits = request.body.keys() & {"max_tokens_per_doc", "max_doc_length"}
    assert {name: request.body[name] for name in limits} == option


async def test_estimates_follow_the_text_and_count_the_query_in_each_chunk(vendor, start):
    cohere, jina = [await start(vendor.settings(kind)) for kind in ("cohere", "jina")]
    job = job_of("bag", [LONG] * 100, max_tokens_per_doc=12_000)
    assert cohere.likely_usage(job).searches == 23  # 11,250 tokens each, in pieces of 500.
    job = job_of("bag " * 400, [LONG])
    chunks = 19  # 11,250 tokens, and the query leaves 616 of the window.
    likely = jina.likely_usage(job).input_tokens
    assert likely == pytest.approx(11_250 + chunks * 400, rel=0.01)
    assert jina.greatest_usage(job).input_tokens > 4 * likely


async def test_a_call_to_cohere_stays_within_its_chunks(vendor, start):
    provider = await start(vendor.settings("cohere"))
    for limit, sizes in {12_000: [1000], 100_000: [400, 400, 200], 10**9: [100] * 10}.items():
        plan = provider.split(job_of("bag", ["hat"] * 1000, max_tokens_per_doc=limit))
        assert list(map(len, plan)) == sizes


async def test_a_list_that_jina_refuses_is_cut_to_one_window(router, start):
    def answer(request):
        documents = json.loads(request.content)["documents"]
        if sum(map(len, documents)) > 4 * 131_072 or documents == ["refused"]:
            return httpx.Response(400, json={"code": "INPUT_TOKEN_LIMIT_EXCEEDED"})
        results = [{"index": index, "relevance_score": 0.5} for index in range(len(documents))]
        return httpx.Response(200, json={"results": results})

    router.post().side_effect = answer
    provider = await start({"type": "jina", "model": V3, "base_url": "http://127.0.0.1:9"})
    assert len((await provider.score(job_of("bag", ["word " * 1000] * 200))).truncated) == 200
    with pytest.raises(RequestRejected, match="max_tokens_per_doc"):
        await provider.score(job_of("bag", ["refused"]))
    assert router.calls.call_count == 3
