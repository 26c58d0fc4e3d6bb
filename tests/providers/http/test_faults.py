"""Every remote provider, over real sockets, against an upstream that misbehaves."""

import asyncio
import re
import socket
import time
from email.utils import formatdate
from pathlib import Path

import pytest

from providers.errors import (
    InvalidProviderResponse,
    ProviderAuthError,
    ProviderError,
    ProviderRateLimited,
    ProviderTimeout,
    ProviderUnavailable,
    RequestRejected,
)
from providers.http import transport
from tests.mock_vendor import BASE_PATHS, NONSENSE
from tests.providers.jobs import job_of, until

JOB = job_of("red bag", ["blue hat", "red bag", "red hat"])
every_kind = pytest.mark.parametrize("kind", BASE_PATHS)


@pytest.fixture
async def provider(kind, vendor, start, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", "secret-key\n")
    key = {} if kind in ("bedrock", "vertex") else {"api_key_env": "SHOP_KEY"}
    return await start(vendor.settings(kind, **key))


async def failure(provider):
    with pytest.raises(ProviderError) as caught:
        await provider.score(JOB)
    assert "upstream" not in str(caught.value) and "secret" not in str(caught.value)
    return caught.value


@every_kind
async def test_statuses_have_their_meaning_and_cost_nothing(provider, vendor, kind):
    await provider.score(JOB)
    for status, meaning in {
        400: RequestRejected,
        401: ProviderAuthError,
        402: ProviderAuthError,
        403: ProviderAuthError,
        404: ProviderError,
        413: RequestRejected,
        429: ProviderRateLimited,
        500: ProviderUnavailable,
        503: ProviderUnavailable,
        504: ProviderTimeout,
    }.items():
        vendor.reset()
        vendor.behave("status", status=status, body="upstream saw secret-key")
        error = await failure(provider)
        assert isinstance(error, meaning) and error.outcome == meaning.outcome
        assert f"HTTP {status}" in str(error) and not error.billed
        assert vendor.calls[kind] == 1


@every_kind
async def test_redirects_are_not_followed(provider, vendor):
    elsewhere = {"location": vendor.base_url("jina") + "/rerank"}
    vendor.behave("status", status=307, headers=elsewhere, times=1)
    assert "base_url" in str(await failure(provider))
    assert vendor.calls.total() == 1


@pytest.mark.parametrize("kind", ["cohere", "jina", "llm"])
async def test_retry_after_is_passed_on(provider, vendor):
    for header, seconds in [
        (2, 2),
        (0.5, 0.5),
        (None, None),
        ("soon", None),
        ("nan", None),
        (-1, None),
    ]:
        vendor.behave("throttle", retry_after=header)
        assert (await failure(provider)).retry_after_s == seconds
    vendor.behave("throttle", retry_after=formatdate(time.time() + 600, usegmt=True))
    assert 500 < (await failure(provider)).retry_after_s <= 600
    vendor.behave("status", status=429, headers={"retry-after": 1, "retry-after-ms": 20})
    assert (await failure(provider)).retry_after_s == 0.02


@every_kind
@pytest.mark.parametrize(
    ("message", "outcome"),
    [
        ("API key not valid. Please pass a valid API key.", "auth"),
        ("Your credit balance is too low to access the API.", "auth"),
        ("Model x is not supported. Supported models are y.", "error"),
    ],
)
async def test_a_lasting_failure_in_a_400_is_the_providers(provider, vendor, message, outcome):
    vendor.behave("status", status=400, body=f'{{"error": {{"message": "{message}"}}}}')
    error = await failure(provider)
    assert (error.outcome, error.unhealthy, vendor.calls.total()) == (outcome, True, 1)


@every_kind
@pytest.mark.parametrize("query", ["API key ring", "credit balance", "Temperature gauge"])
async def test_an_echo_of_the_query_is_not_the_providers_failure(provider, vendor, query):
    vendor.behave("status", status=422, body=f'{{"detail": [{{"input": "{query}"}}]}}')
    with pytest.raises(RequestRejected):
        await provider.score(job_of(query, ["hat"]))


@every_kind
async def test_an_error_inside_a_200_has_its_own_status(provider, vendor):
    vendor.behave("status", status=200, body='{"id": "x", "error": {"code": 429}}')
    error = await failure(provider)
    assert isinstance(error, ProviderRateLimited) and not error.billed


@every_kind
async def test_nonsense_is_invalid_and_billed(provider, vendor):
    for behaviour in [
        *({"mode": "nonsense", "nonsense": sort} for sort in NONSENSE),
        {"mode": "status", "status": 200, "body": '{"usage":' + "[" * 200_000},
        {"mode": "endless"},
    ]:
        vendor.behave(**behaviour)
        error = await failure(provider)
        assert isinstance(error, InvalidProviderResponse) and error.billed, behaviour
    await until(lambda: vendor.open_connections == 0)


@every_kind
async def test_a_connection_lost_after_sending_is_billed(provider, vendor):
    vendor.behave("reset")
    error = await failure(provider)
    assert isinstance(error, ProviderUnavailable) and error.billed
    assert vendor.calls.total() == 1


@every_kind
async def test_a_refused_connection_is_not_billed(kind, vendor, start):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        error = await failure(await start(vendor.settings(kind, base_url=url)))
    assert isinstance(error, ProviderUnavailable) and not error.billed


@every_kind
async def test_a_pool_of_stale_connections_fails_no_call(provider, vendor, monkeypatch):
    monkeypatch.setattr(transport, "STALE_WITHIN_S", 60)
    expected, *_ = await asyncio.gather(*(provider.score(JOB) for _ in range(4)))
    vendor.behave("stale")
    for _ in range(6):
        assert await provider.score(JOB) == expected


@pytest.mark.parametrize("kind", ["jina"])
async def test_a_call_that_breaks_late_is_not_sent_again(provider, vendor):
    await provider.score(JOB)
    vendor.behave("reset", delay_s=transport.STALE_WITHIN_S + 0.05)
    assert (await failure(provider)).billed
    assert vendor.calls.total() == 2


@every_kind
@pytest.mark.parametrize("mode", ["hang", "drip"])
async def test_cancelling_frees_the_connections(provider, vendor, mode):
    tasks_before = len(asyncio.all_tasks())
    vendor.behave(mode, drip_s=1)
    calls = [asyncio.create_task(provider.score(JOB)) for _ in range(20)]
    await until(lambda: vendor.open_connections == 20)
    for call in calls:
        call.cancel()
    await asyncio.wait(calls)
    await until(lambda: vendor.open_connections == 0)
    assert all(call.cancelled() for call in calls)
    assert len(asyncio.all_tasks()) == tasks_before
    vendor.behave("ok")
    assert len((await provider.score(JOB)).values) == 3


async def test_cancelling_frees_a_connection_whose_request_was_never_read(start):
    with socket.create_server(("127.0.0.1", 0)) as deaf:
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        provider = await start({"type": "compatible", "base_url": url, "context_tokens": 10**7})
        call = asyncio.create_task(provider.score(job_of("bag", ["word " * 4_000_000])))
        deaf.setblocking(False)
        peer, _ = await asyncio.get_running_loop().sock_accept(deaf)
        with peer:
            await asyncio.get_running_loop().sock_recv(peer, 1)
            before = open_files()
            call.cancel()
            await until(lambda: open_files() < before)


def open_files():
    return len(list(Path("/dev/fd").iterdir()))


@every_kind
async def test_one_connection_serves_many_calls_and_keeps_no_cookie(provider, vendor, kind):
    vendor.behave("status", headers={"set-cookie": "visit=1"}, times=1)
    await failure(provider)
    await provider.score(JOB)
    assert vendor.connections_made == 1
    assert "cookie" not in vendor.requests[-1].headers
    header, value = {
        "bedrock": ("authorization", "AWS4-HMAC-SHA256 Credential=AKIDEXAMPLE/.*"),
        "vertex": ("authorization", "Bearer token-1"),
        "pinecone": ("api-key", "secret-key"),
    }.get(kind, ("authorization", "Bearer secret-key"))
    assert re.fullmatch(value, vendor.requests[-1].headers[header])


@every_kind
@pytest.mark.parametrize("text", ["a", "word " * 900, "背包🎒" * 300, "1,2;" * 500])
async def test_usage_is_the_vendors_and_within_the_reservation(provider, vendor, kind, text):
    job = job_of(text, [f"{number} {text}" for number in range(20)])
    likely, greatest = provider.likely_usage(job), provider.greatest_usage(job)
    usage = (await provider.score(job)).usage
    billed = vendor.ledger[kind]
    for unit in billed.keys() - {"calls"}:
        assert usage is None if kind == "bedrock" else getattr(usage, unit) == billed[unit]
        assert billed[unit] <= getattr(greatest, unit)
        assert 0 < getattr(likely, unit) <= getattr(greatest, unit)


@pytest.mark.parametrize("kind", ["jina"])
async def test_calls_go_through_the_proxy_that_the_environment_names(
    kind, vendor, start, monkeypatch
):
    seen = []

    async def proxy(reader, writer):
        seen.append(await reader.readline())
        writer.close()

    async with await asyncio.start_server(proxy, "127.0.0.1", 0) as server:
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}")
        monkeypatch.setenv("no_proxy", "")
        await failure(await start(vendor.settings(kind)))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        await (await start(vendor.settings(kind))).score(JOB)
    assert seen == [f"POST {vendor.base_url(kind)}/rerank HTTP/1.1\r\n".encode()]
