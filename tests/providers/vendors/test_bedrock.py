"""Bedrock, against botocore's own service model, client and signature."""

from datetime import datetime

import pytest
from botocore import auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from botocore.session import Session
from botocore.validate import validate_parameters

from providers.errors import InvalidProviderResponse, ProviderError, ProviderRateLimited
from tests.providers.jobs import job_of, score_whole

TEXTS = ["blue hat", "red bag 🎒", "red hat", "teapot", "a bag"]
JOB = job_of("red bag", TEXTS)
ARN = "arn:aws:bedrock:eu-central-1::foundation-model/amazon.rerank-v1:0"


@pytest.mark.parametrize("model", ["cohere.rerank-v3-5:0", ARN])
async def test_requests_keep_to_the_service_model(vendor, start, model):
    shape = (
        Session().get_service_model("bedrock-agent-runtime").operation_model("Rerank").input_shape
    )
    document = shape.members["sources"].member.members["inlineDocumentSource"]
    longest = document.members["textDocument"].members["text"].metadata["max"]
    provider = await start(vendor.settings("bedrock", model=model))
    await score_whole(provider, job_of("a", ["word " * 20_000, *TEXTS * 300]))
    await provider.score(job_of("word " * 20_000, TEXTS))
    assert len(vendor.requests) == 3
    for request in vendor.requests:
        validate_parameters(request.body, shape)  # It does not check upper bounds.
        assert len(request.documents) <= shape.members["sources"].metadata["max"]
        assert max(map(len, [request.query, *request.documents])) <= longest


async def test_botocores_client_sends_the_same_and_reads_the_same_pages(vendor, start):
    vendor.behave(page_size=2)
    scores = await (await start(vendor.settings("bedrock"))).score(JOB)
    ours = [request.body for request in vendor.requests]
    vendor.requests.clear()
    client = Session().create_client(
        "bedrock-agent-runtime", "us-west-2", endpoint_url=vendor.base_url("bedrock")
    )
    results = client.get_paginator("rerank").paginate(**ours[0]).build_full_result()["results"]
    assert [request.body for request in vendor.requests] == ours and len(ours) == 3
    assert {one["index"]: one["relevanceScore"] for one in results} == dict(
        enumerate(scores.values)
    )


async def test_the_signature_is_that_of_the_request_as_it_arrived(vendor, start, monkeypatch):
    monkeypatch.setenv("AWS_SESSION_TOKEN", "session")
    await (await start(vendor.settings("bedrock"))).score(JOB)
    [sent] = vendor.requests
    then = datetime.strptime(sent.headers["x-amz-date"], auth.SIGV4_TIMESTAMP)
    monkeypatch.setattr(auth, "get_current_datetime", lambda: then)
    url = f"http://{sent.headers['host']}/bedrock/rerank"
    again = AWSRequest("POST", url, data=sent.raw.encode())
    keys = Credentials("AKIDEXAMPLE", "secret-key", sent.headers["x-amz-security-token"])
    auth.SigV4Auth(keys, "bedrock", "us-west-2").add_auth(again)
    assert sent.headers["authorization"] == again.headers["Authorization"]


@pytest.mark.parametrize(
    ("entry", "region", "partition", "domain"),
    [
        ({}, "us-west-2", "aws", "com"),
        ({"model": ARN}, "eu-central-1", "aws", "com"),
        ({"region": "us-gov-west-1"}, "us-gov-west-1", "aws-us-gov", "com"),
        ({"region": "cn-north-1"}, "cn-north-1", "aws-cn", "com.cn"),
    ],
)
async def test_the_region_decides_address_signature_and_model(
    vendor, router, start, entry, region, partition, domain
):
    router.post().respond(json={"results": [{"index": 0, "relevanceScore": 0.5}]})
    await (await start({"type": "bedrock", **entry})).score(job_of("bag", ["bag"]))
    request = router.calls.last.request
    assert request.url == f"https://bedrock-agent-runtime.{region}.amazonaws.{domain}/rerank"
    assert f"/{region}/bedrock/aws4_request" in request.headers["authorization"]
    assert f'"arn:{partition}:bedrock:{region}::foundation-model/'.encode() in request.content


@pytest.mark.parametrize(("entry", "key"), [({}, "region"), ({"profile": "none"}, "profile")])
async def test_a_missing_region_or_profile_is_named(vendor, start, monkeypatch, entry, key):
    monkeypatch.delenv("AWS_REGION")
    with pytest.raises(ProviderError, match=key):
        await start(vendor.settings("bedrock", **entry))


@pytest.mark.parametrize("results", ["[]", '[{"index": 0, "relevanceScore": 1}]'])
async def test_pages_that_never_end_are_invalid(vendor, start, results):
    vendor.behave("status", status=200, body=f'{{"results": {results}, "nextToken": "1"}}')
    with pytest.raises(InvalidProviderResponse):
        await (await start(vendor.settings("bedrock"))).score(JOB)
    assert vendor.calls["bedrock"] <= len(TEXTS)


async def test_a_failure_on_a_later_page_is_billed(vendor, router, start):
    first = {"results": [{"index": 0, "relevanceScore": 0.5}], "nextToken": "1"}
    router.post(json__nextToken="1").respond(429)
    router.post().respond(json=first)
    with pytest.raises(ProviderRateLimited) as caught:
        await (await start({"type": "bedrock"})).score(JOB)
    assert caught.value.billed
