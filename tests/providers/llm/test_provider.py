import asyncio
import json

import httpx
import pytest

from prompts.answers import SCHEMA
from providers.base import BatchResult
from providers.billing.pricing import Usage
from providers.errors import InvalidProviderResponse, ProviderUnavailable, RequestRejected
from tests.providers.jobs import job_of, score_whole

JOB = job_of("red bag", ["hat", "red bag", "red hat"])
USAGE = {"prompt_tokens": 100, "completion_tokens": 10}


@pytest.fixture
async def openai(router, start, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "key")
    return await start({"type": "llm", "model": "gpt-6-luna"})


def completion(content, finish_reason="stop", usage=USAGE, **message):
    choice = {"message": {"content": content, **message}, "finish_reason": finish_reason}
    return httpx.Response(200, json={"choices": [choice], "usage": usage})


def codes(scores):
    return [warning.code for warning in scores.warnings]


async def test_the_wire_format(openai, router):
    details = {"prompt_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 30}}
    route = router.post("https://api.openai.com/v1/chat/completions")
    route.return_value = completion('{"ids": [2, 3, 1]}', usage=USAGE | details)
    scores = await openai.score(JOB)
    body = json.loads(route.calls.last.request.content)
    assert [message["role"] for message in body.pop("messages")] == ["system", "user"]
    schema = {"name": "order", "strict": True, "schema": SCHEMA}
    assert body == {
        "model": "gpt-6-luna",
        "max_completion_tokens": 1024,
        "response_format": {"type": "json_schema", "json_schema": schema},
    }
    assert route.calls.last.request.headers["authorization"] == "Bearer key"
    assert scores.values[1] > scores.values[2] > scores.values[0] and not scores.warnings
    assert scores.usage == Usage(1, 100, 10, 60, 30)
    assert openai.price.of(scores.usage) == pytest.approx((1 + 0.6 + 3.75 + 5) / 1e6)


async def test_the_reservation_covers_the_dearest_kind_of_input(openai):
    greatest = openai.greatest_usage(JOB)
    dearest = Usage(1, greatest.input_tokens, 1024, cache_write_tokens=greatest.input_tokens)
    assert openai.price.of(greatest) == openai.price.of(dearest)


async def test_repairs_are_reported(openai, router):
    router.post().return_value = completion('```json\n{"ids": [3, 3, 9]}\n```')
    scores = await openai.score(JOB)
    assert scores.values == [0, 0, 1]
    assert codes(scores) == ["llm_repaired"] * 4


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (completion(None, refusal="No."), "refused"),
        (completion('{"ids": [1, 2, 3]}', "content_filter"), "refused"),
        (completion('{"ids": [1, 2', "length"), "cut off"),
        (completion(""), "empty"),
        (completion("I cannot rank these 3 items."), "no ranking"),
    ],
)
async def test_unusable_answers_fail_with_their_usage(openai, router, reply, words):
    router.post().return_value = reply
    with pytest.raises(InvalidProviderResponse, match=words) as caught:
        await openai.score(JOB)
    assert caught.value.usage == Usage(1, 100, 10)
    assert not caught.value.unhealthy


@pytest.mark.parametrize(
    ("status", "body"),
    [(400, {"code": "content_filter"}), (403, {"message": "Your input was flagged"})],
)
async def test_a_content_filter_refuses_one_prompt_once(openai, router, status, body):
    router.post().respond(status, json={"error": body})
    with pytest.raises(RequestRejected, match="content filter"):
        await openai.score(JOB)
    assert router.calls.call_count == 1


async def test_a_failure_in_mid_answer_is_the_providers(openai, router):
    router.post().return_value = completion('{"ids": [1, 2', "error")
    with pytest.raises(ProviderUnavailable) as caught:
        await openai.score(JOB)
    assert caught.value.billed


async def test_an_answer_in_parts_is_read_without_its_thinking(openai, router):
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "[1, 2, 3]?"}]}
    router.post().return_value = completion([thinking, {"type": "text", "text": "[3, 1, 2]"}])
    assert (await openai.score(JOB)).values[2] == 1


@pytest.mark.parametrize(
    ("counts", "written"),
    [
        ({"total_tokens": 1010}, 910),
        ({"total_tokens": 1010, "completion_tokens": None}, 910),
        ({"completion_tokens_details": {"reasoning_tokens": 900}}, 910),
        ({"total_tokens": 110, "completion_tokens_details": {"reasoning_tokens": 4}}, 10),
        ({"total_tokens": 1e12}, 10),
    ],
)
async def test_thinking_is_charged_once(openai, router, counts, written):
    router.post().return_value = completion("[1, 2, 3]", usage=USAGE | counts)
    assert (await openai.score(JOB)).usage == Usage(1, 100, written)


@pytest.mark.parametrize(
    "usage",
    [
        None,
        {"prompt_tokens": 9},
        USAGE | {"completion_tokens": -1},
        USAGE | {"prompt_tokens": 1e12},
    ],
)
async def test_unbelievable_usage_counts_as_unreported(openai, router, usage):
    router.post().return_value = completion('{"ids": [1, 2, 3]}', usage=usage)
    assert (await openai.score(JOB)).usage is None


@pytest.mark.parametrize(
    ("refused", "accepted"),
    [
        (["response_format"], {"max_tokens"}),
        (["max_tokens"], {"max_completion_tokens", "response_format"}),
        (["max_completion_tokens"], {"max_tokens", "response_format"}),
        (["max_tokens", "response_format"], {"max_completion_tokens"}),
    ],
)
async def test_what_a_server_refused_is_remembered(vendor, start, refused, accepted):
    vendor.behave(refuse=refused)
    provider = await start(vendor.settings("llm"))
    assert (await provider.score(JOB)).values[1] == 1
    vendor.calls.clear()
    await provider.score(JOB)
    assert vendor.calls["llm"] == 1
    assert vendor.requests[-1].body.keys() == {"model", "messages", *accepted}


async def test_a_server_need_not_say_what_it_refused(openai, router):
    def answer(request):
        return (
            httpx.Response(400) if b"response_format" in request.content else completion("3, 2, 1")
        )

    router.post().side_effect = answer
    for scores in await asyncio.gather(*(openai.score(JOB) for _ in range(15))):
        assert scores.values[2] == 1


async def test_only_one_call_guesses_at_a_server_that_refuses_everything(vendor, start):
    provider = await start(vendor.settings("llm"))
    vendor.behave("status", status=400)
    for _ in range(2):
        calls = [provider.score(JOB) for _ in range(15)]
        errors = await asyncio.gather(*calls, return_exceptions=True)
        assert all(isinstance(error, RequestRejected) for error in errors)
    assert vendor.calls["llm"] == 2 * 15 + 2


async def test_a_prompt_refused_in_every_dialect_changes_nothing(vendor, start):
    provider = await start(vendor.settings("llm"))
    vendor.behave("status", status=400, times=3)
    with pytest.raises(RequestRejected):
        await provider.score(JOB)
    await provider.score(JOB)
    assert "response_format" in vendor.requests[-1].body


async def test_the_prompt_has_the_context_the_tenants_words_and_the_options(vendor, start):
    provider = await start(vendor.settings("llm", temperature=0, reasoning_effort="none"))
    template = "Prefer vegan goods. {{ query }} {{ context }}\n{{ documents }}"
    await provider.score(job_of("bag", ["hat"], context="likes red", prompt=template))
    body = vendor.requests[0].body
    assert body["messages"][1]["content"] == (
        "Prefer vegan goods. <query>bag</query> <context>likes red</context>\n"
        "<documents>\n[1] hat\n</documents>"
    )
    assert (body["temperature"], body["reasoning_effort"]) == (0, "none")


async def test_the_prompt_fits_a_small_window(vendor, start):
    provider = await start(vendor.settings("llm", context_tokens=2048, max_output_tokens=256))
    long = "word " * 5000
    scores = await provider.score(job_of(long, [long] * 20, context=long))
    assert vendor.ledger["llm"]["input_tokens"] <= 2048 - 256
    assert len(scores.truncated) == 20
    assert codes(scores) == ["query_truncated", "context_truncated"]


async def test_blocks_that_did_not_answer_are_reported(vendor, start):
    provider = await start(vendor.settings("llm"))
    job = job_of("red bag", [f"hat {number}" for number in range(100)])
    first, *others = provider.split(job)
    parts = [
        BatchResult(first, await provider.score(job.part(first))),
        *(BatchResult(p, None) for p in others),
    ]
    scores = provider.merge(job, parts)
    assert scores.partial and len(set(scores.values) - {None}) == 100
    assert "1 of 15 blocks" in scores.warnings[0].message


async def test_a_very_long_list_takes_a_bounded_number_of_calls(vendor, start):
    provider = await start(vendor.settings("llm"))
    scores = await score_whole(provider, job_of("bag", [f"hat {n}" for n in range(10_000)]))
    assert vendor.calls["llm"] == 50
    assert scores.values.index(None) == 500
    assert scores.partial and codes(scores) == ["llm_list_too_long"]
