"""Short-lived credentials: their renewal, and each cloud's library against the mock vendor."""

import asyncio
import os
import sys
import threading
import time
from pathlib import Path

import pytest
from pydantic import ValidationError

from providers.errors import ProviderAuthError, ProviderError
from providers.http import credentials
from providers.http.credentials import Credentials, Lease
from tests.providers.chain import outcomes
from tests.providers.jobs import job_of, until

JOB = job_of("bag", ["bag", "hat"])
ENTRA = {"entra_id": True}
CLOUDS = [("vertex", {}), ("bedrock", {}), ("cohere", ENTRA), ("llm", ENTRA)]


class Issuer:
    """A source that blocks while `open` is clear."""

    def __init__(self):
        self.calls, self.valid_s, self.error = 0, 3600, None
        self.open = threading.Event()
        self.open.set()

    def __call__(self):
        self.calls += 1
        self.open.wait()
        if self.error:
            raise self.error
        headers = {"token": self.calls}
        return Lease(lambda _: headers, self.valid_s)


@pytest.fixture
def issuer():
    return Issuer()


@pytest.fixture
async def held(issuer, monkeypatch):
    monkeypatch.setattr(credentials, "RETRY_AFTER_S", 0.01)
    held = Credentials(lambda: issuer, "sign in")
    yield held
    issuer.open.set()
    held.close()


async def test_many_callers_share_one_renewal_that_outlives_any_of_them(held, issuer):
    issuer.open.clear()
    first, *others = [asyncio.create_task(held.wait()) for _ in range(50)]
    await until(lambda: issuer.calls)  # The loop runs while the source blocks.
    first.cancel()
    issuer.open.set()
    await asyncio.gather(*others)
    assert (held.headers(b""), issuer.calls) == ({"token": 1}, 1)


async def test_an_expired_lease_is_never_used(held, issuer, monkeypatch):
    await held.wait()
    issuer.open.clear()
    later = time.time() + 3601
    monkeypatch.setattr(time, "time", lambda: later)
    await held.wait(0.01)
    with pytest.raises(ProviderAuthError, match="not arrived"):
        held.headers(b"")
    issuer.open.set()
    await held.wait()
    assert held.headers(b"") == {"token": 2}


async def test_a_failed_renewal_keeps_the_lease_that_is_still_good(held, issuer):
    await held.wait()
    await asyncio.sleep(0.02)
    issuer.error = OSError("secret")
    held.refused()
    await until(lambda: issuer.calls > 2)
    assert held.headers(b"") == {"token": 1}


async def test_a_failure_is_explained_without_its_text_and_mends_itself(held, issuer):
    issuer.error = OSError("secret")
    await held.wait()
    with pytest.raises(ProviderAuthError, match=r"^no credentials \(OSError\); sign in$"):
        held.headers(b"")
    issuer.error, failed = None, issuer.calls
    await until(lambda: issuer.calls > failed)
    await until(lambda: not held._failure)
    assert held.headers(b"")["token"] > 1


@pytest.fixture
def temporary_aws_keys(vendor, monkeypatch):
    """As in a container, whose keys come from an address that the environment gives."""
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    monkeypatch.setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", f"{vendor.url}/token")


def token_in(request):
    headers = request.headers
    return headers.get("x-amz-security-token") or headers["authorization"].removeprefix("Bearer ")


@pytest.mark.parametrize(("kind", "entry"), CLOUDS)
async def test_one_token_serves_many_calls(vendor, start, temporary_aws_keys, kind, entry):
    provider = await start(vendor.settings(kind, **entry))
    await asyncio.gather(*(provider.score(JOB) for _ in range(20)))
    assert (set(map(token_in, vendor.requests)), vendor.tokens_issued) == ({"token-1"}, 1)


async def test_a_token_is_renewed_before_it_expires_with_no_traffic(vendor, start):
    vendor.token_life_s = 2
    provider = await start(vendor.settings("vertex"))
    vendor.token_life_s = 3600
    await until(lambda: vendor.tokens_issued == 2)
    await until(lambda: provider._credentials.headers(b"")["authorization"].endswith("2"))
    await provider.score(JOB)
    assert token_in(vendor.requests[0]) == "token-2"


async def test_replaced_keys_are_read_again_after_a_refusal(vendor, start, monkeypatch):
    def write_keys(key):
        keys = f"[shop]\naws_access_key_id = {key}\naws_secret_access_key = secret\n"
        Path(os.environ["AWS_SHARED_CREDENTIALS_FILE"]).write_text(keys)

    write_keys("OLD")
    provider = await start(vendor.settings("bedrock", profile="shop"))
    write_keys("NEW")
    monkeypatch.setattr(credentials, "RETRY_AFTER_S", 0)
    vendor.behave(
        "status", status=403, body='{"message": "The security token is expired"}', times=1
    )
    with pytest.raises(ProviderAuthError, match="refused the credentials"):
        await provider.score(JOB)
    await until(lambda: "NEW" in provider._credentials.headers(b"")["Authorization"])
    assert "Credential=OLD/" in vendor.requests[0].headers["authorization"]


@pytest.mark.parametrize(
    ("kind", "variable"),
    [("bedrock", "AWS_ACCESS_KEY_ID"), ("vertex", "GOOGLE_APPLICATION_CREDENTIALS")],
)
async def test_without_credentials_the_next_provider_answers(
    chain_on, vendor, monkeypatch, kind, variable
):
    monkeypatch.delenv(variable)
    answer = await (await chain_on(**{kind: {}, "jina": {}})).score("bag", ["bag", "hat"])
    assert outcomes(answer) == [(kind, "auth"), ("jina", "ok")]
    assert variable in answer.attempts[0].detail
    assert (answer.attempts[0].cost_usd, vendor.calls[kind]) == (0, 0)


@pytest.mark.parametrize(
    ("kind", "entry", "module", "extra"),
    [
        ("bedrock", {}, "botocore", "aws"),
        ("vertex", {}, "google.auth", "google"),
        ("llm", ENTRA, "azure.identity", "azure"),
    ],
)
async def test_a_missing_extra_names_its_command(
    vendor, start, monkeypatch, kind, entry, module, extra
):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ProviderError, match=rf"pip install '\.\[{extra}\]'"):
        await start(vendor.settings(kind, **entry))


@pytest.mark.parametrize("entry", [{}, {"base_url": "https://r.azure.com", "api_key_env": "KEY"}])
def test_entra_id_needs_an_address_and_no_key(parse, entry):
    with pytest.raises(ValidationError, match="entra_id"):
        parse({"type": "cohere", **ENTRA, **entry})
