"""Vertex, NVIDIA, Pinecone and the hosts behind `compatible`: addresses, errors and costs."""

import json
import os
import re
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from pydantic import ValidationError
from ruamel.yaml import YAML

from providers.errors import InvalidProviderResponse, ProviderError
from tests.mock_vendor import COMPATIBLE_HOSTS, NONSENSE, overlap
from tests.providers.jobs import job_of

JOB = job_of("bag", ["bag"])
RANK = "rankingConfigs/default_ranking_config:rank"
DOCS = (Path(__file__).parents[3] / "docs/providers.md").read_text()
ENTRIES = {
    name: entry
    for block in re.findall(r"```yaml\n(providers:.*?)```", DOCS, re.S)
    for name, entry in YAML(typ="safe").load(block)["providers"].items()
}


@pytest.mark.parametrize("name", ENTRIES)
def test_the_documented_entries_are_valid(parse, name):
    parse(ENTRIES[name])


@pytest.mark.parametrize("host", COMPATIBLE_HOSTS.values())
async def test_a_documented_host_scores_every_document(vendor, start, parse, monkeypatch, host):
    entry = ENTRIES[host]
    monkeypatch.setenv(entry.get("api_key_env", "UNUSED"), "key")
    url = f"{vendor.url}/{host}{urlsplit(entry['base_url']).path}"
    provider = await start(entry | {"base_url": url})
    texts = [f"hat {number}" for number in range(30)] + ["red bag"]
    scores = await provider.score(job_of("red bag", texts))
    assert scores.values == [overlap("red bag", text) for text in texts]
    assert vendor.requests[0].body.items() >= entry.get("extra_body", {}).items()
    reported = None if host in ("sglang", "contextual") else vendor.ledger[host]["input_tokens"]
    assert scores.usage.input_tokens == reported
    for sort in NONSENSE:
        vendor.behave("nonsense", nonsense=sort)
        with pytest.raises(InvalidProviderResponse):
            await provider.score(job_of("red bag", texts[:3]))

    bare = parse({"type": "compatible", "base_url": entry["base_url"]}).known_price()
    assert bare.free if host == "sglang" else bare is None


async def test_a_result_without_a_score_is_invalid(vendor, start):
    vendor.behave("status", status=200, body='{"data": [{"index": 0, "logit": 1}]}')
    with pytest.raises(InvalidProviderResponse):
        await (await start(vendor.settings("compatible"))).score(JOB)


async def test_batches_are_never_read_on_different_scales(chain_on, vendor):
    vendor.judge = lambda query, text: float(text)
    chain = await chain_on(compatible={"batch_size": 1, "max_concurrency": 1})
    low, high = (await chain.score("bag", ["0.9", "1.5"])).scores.values
    assert low < high


async def test_an_llm_is_sent_its_extra_body(vendor, start):
    extra = {"chat_template_kwargs": {"enable_thinking": False}, "seed": 1}
    await (await start(vendor.settings("llm", extra_body=extra))).score(JOB)
    assert vendor.requests[0].body.items() >= extra.items()


@pytest.mark.parametrize(
    ("kind", "key"), [("llm", "stream"), ("llm", "max_tokens"), ("compatible", "top_n")]
)
def test_an_extra_body_cannot_replace_the_gateways_keys(parse, vendor, kind, key):
    with pytest.raises(ValidationError, match=f"decides {key}"):
        parse(vendor.settings(kind, extra_body={key: 1}))


@pytest.mark.parametrize(
    ("entry", "url"),
    [
        (
            {"type": "vertex"},
            f"https://discoveryengine.googleapis.com/v1/projects/shop/locations/global/{RANK}",
        ),
        (
            {"type": "vertex", "project": 123, "location": "eu"},
            f"https://eu-discoveryengine.googleapis.com/v1/projects/123/locations/eu/{RANK}",
        ),
        (
            {"type": "nvidia", "model": "nvidia/llama-3.2-nv-rerankqa-1b-v2"},
            "https://ai.api.nvidia.com/v1/retrieval/nvidia/llama-3_2-nv-rerankqa-1b-v2/reranking",
        ),
        ({"type": "nvidia", "base_url": "http://nim:8000"}, "http://nim:8000/v1/ranking"),
        ({"type": "pinecone"}, "https://api.pinecone.io/rerank"),
        (
            {"type": "compatible", "base_url": "https://api.mixedbread.com/v1"},
            "https://api.mixedbread.com/v1/reranking",
        ),
        ({"type": "http", "base_url": "http://ours/score/"}, "http://ours/score/"),
        ({"type": "http", "base_url": "http://ours/rerank"}, "http://ours/rerank"),
    ],
)
async def test_addresses(vendor, router, start, monkeypatch, entry, url):
    monkeypatch.setenv("NVIDIA_API_KEY", "key")
    monkeypatch.setenv("PINECONE_API_KEY", "key")
    router.post().respond(503)
    with pytest.raises(ProviderError, match="503"):
        await (await start(entry)).score(JOB)
    assert router.calls.last.request.url == url


@pytest.mark.parametrize(
    ("kind", "status", "body", "outcome", "advice"),
    [
        ("vertex", 403, {"reason": "SERVICE_DISABLED"}, "auth", "enable discoveryengine"),
        ("vertex", 403, {"status": "PERMISSION_DENIED"}, "auth", "rankingConfigs.rank"),
        ("bedrock", 403, {"message": "not authorized"}, "auth", "bedrock:InvokeModel"),
        ("bedrock", 400, {"message": "The model identifier is invalid"}, "error", "and region"),
        ("bedrock", 400, {"message": "Over the service quota"}, "rate_limited", "quota"),
        ("bedrock", 424, {}, "error", "model failed"),
        ("pinecone", 429, {"message": "the limit for the current month"}, "auth", "month"),
    ],
)
async def test_errors_say_what_to_do(vendor, start, kind, status, body, outcome, advice):
    vendor.behave("status", status=status, body=json.dumps(body))
    with pytest.raises(ProviderError, match=advice) as caught:
        await (await start(vendor.settings(kind))).score(JOB)
    assert caught.value.outcome == outcome


async def test_vertex_without_a_project_says_so(vendor, start):
    path = Path(os.environ["GOOGLE_APPLICATION_CREDENTIALS"])
    path.write_text(json.dumps(json.loads(path.read_text()) | {"project_id": None}))  # noqa: ASYNC240
    with pytest.raises(ProviderError, match="set `project`"):
        await (await start(vendor.settings("vertex"))).score(JOB)


async def test_vertex_may_leave_out_a_zero_but_not_every_score(vendor, start):
    provider, job = await start(vendor.settings("vertex")), job_of("bag", ["hat", "bag"])
    vendor.behave("status", status=200, body='{"records": [{"id": "1", "score": 1}, {"id": "0"}]}')
    assert (await provider.score(job)).values == pytest.approx([0, 1], abs=1e-5)
    vendor.behave("status", status=200, body='{"records": [{"id": "1"}, {"id": "0"}]}')
    with pytest.raises(InvalidProviderResponse):
        await provider.score(job)


@pytest.mark.parametrize(
    ("kind", "calls", "dollars", "estimated"),
    [
        ("bedrock", 2, 0.022, True),
        ("vertex", 6, 0.011, False),
        ("pinecone", 11, 0.022, False),
        ("nvidia", 3, 0, False),
    ],
)
async def test_a_long_list_is_split_and_billed(chain_on, vendor, kind, calls, dollars, estimated):
    texts = [f"hat {number}" for number in range(1049)] + ["red bag"]
    answer = await (await chain_on(**{kind: {}})).score("red bag", texts)
    assert answer.scores.values == pytest.approx([overlap("red bag", text) for text in texts])
    assert [attempt.estimated for attempt in answer.attempts] == [estimated] * calls
    assert sum(attempt.cost_usd for attempt in answer.attempts) == pytest.approx(dollars)
