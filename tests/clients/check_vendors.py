"""Check that each vendor's own SDK sends what the gateway sends, and reads the same scores.

`make vendor-sdks`. The SDKs are heavy, so they get an environment of their own.
"""

import asyncio
import json
import os
import subprocess
from pathlib import Path

from pydantic import TypeAdapter
from pytest import approx

from benchmarks.peers.environments import install
from providers.base import sigmoid
from providers.registry import AnyProvider
from providers.settings import Resources
from tests.clouds import NO_METADATA
from tests.mock_vendor import BASE_PATHS, COMPATIBLE_HOSTS, MockVendor
from tests.providers.jobs import job_of

QUERY, TEXTS = "red bag", ["blue hat", "red bag 🎒", "red hat"]
COMPARED_HEADERS = ("authorization", "api-key", "x-pinecone-api-version")


async def our_scores(vendor, kind):
    if kind in BASE_PATHS:
        entry = vendor.settings(kind) | ({"project": "shop"} if kind == "vertex" else {})
    else:
        [path] = [path for path, host in COMPATIBLE_HOSTS.items() if host == kind]
        entry = {"type": "compatible", "base_url": vendor.url + path}
    entry |= {"model": "mock", "api_key_env": "VENDOR_KEY"}
    provider = TypeAdapter(AnyProvider).validate_python(entry).build(Resources(None))
    await provider.start()
    try:
        return (await provider.score(job_of(QUERY, TEXTS))).values
    finally:
        await provider.close()


def main():
    script = [install("vendor-sdks") / "python", Path(__file__).with_name("vendor_sdks.py")]
    os.environ["VENDOR_KEY"] = "key"
    with MockVendor() as vendor:
        environment = NO_METADATA | {"LANGSMITH_TRACING": "false"}
        read = json.loads(
            subprocess.check_output([*script, vendor.url, QUERY, *TEXTS], env=environment)
        )
        sent = {request.kind: request for request in vendor.requests}
        for kind, scores in read.items():
            values = asyncio.run(our_scores(vendor, kind))
            ours, theirs = vendor.requests[-1], sent[kind]
            assert (ours.kind, ours.body) == (kind, theirs.body), (ours, theirs)
            for name in COMPARED_HEADERS if kind != "vertex" else ():  # Its SDK is anonymous here.
                assert ours.headers.get(name) == theirs.headers.get(name), (kind, name)
            assert values == approx(list(map(sigmoid, scores)) if kind == "nvidia" else scores)
            print(f"{kind}: the same route, request and scores")


if __name__ == "__main__":
    main()
