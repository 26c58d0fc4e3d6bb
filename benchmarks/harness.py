"""What the benchmarks share: servers in their own processes, made-up searches and a client."""

import asyncio
import random
import subprocess
import sys
import time
from typing import NamedTuple

import aiohttp
import httpx
import msgspec

from tests.mock_vendor import BASE_PATHS, MODELS
from tests.server import Server

__all__ = ["Client", "Reply", "Server", "VendorProcess", "made_up_texts"]

VOCABULARY = """red blue green small large wooden steel leather cotton kids travel kitchen garden
school office gift set mug bag lamp chair towel bottle candle jacket backpack with for and
soft strong light classic modern waterproof handmade pockets lid handle zip"""
WORDS = VOCABULARY.split()


def made_up_texts(count, words, seed=0):
    chance = random.Random(seed)
    return [" ".join(chance.choices(WORDS, k=words)) for _ in range(count)]


class VendorProcess:
    """The mock vendor, out of the way of the client's and the gateway's event loops."""

    def __init__(self, prefix=()):
        self._command = [*prefix, sys.executable, "-m", "tests.mock_vendor"]

    def __enter__(self):
        self._process = subprocess.Popen(self._command, stdout=subprocess.PIPE, text=True)
        self.url = self._process.stdout.readline().strip()
        self._client = httpx.Client(base_url=self.url, trust_env=False)
        return self

    def __exit__(self, *_):
        self._client.close()
        self._process.terminate()
        self._process.wait()

    def settings(self, kind, **changes):
        base_url = self.url + BASE_PATHS[kind]
        return {"type": kind, "model": MODELS[kind], "base_url": base_url, **changes}

    def behave(self, mode="ok", **details):
        self._client.post("/behave", json={"mode": mode, **details}).raise_for_status()

    def reset(self):
        self._client.post("/reset").raise_for_status()

    def state(self):
        return self._client.get("/state").json()


class Reply(NamedTuple):
    status: int
    body: dict
    ms: float
    """As the client saw it."""


class Client:
    def __init__(self, url):
        self._url = url

    async def __aenter__(self):
        self._session = aiohttp.ClientSession(self._url, connector=aiohttp.TCPConnector(limit=0))
        return self

    async def __aexit__(self, *_):
        await self._session.close()

    async def post(self, body, key="", path="/v1/rank"):
        data = body if isinstance(body, bytes) else msgspec.json.encode(body)
        headers = {"authorization": f"Bearer {key}", "content-type": "application/json"}
        began = time.perf_counter()
        async with self._session.post(path, data=data, headers=headers) as response:
            content = await response.read()
        ms = (time.perf_counter() - began) * 1000
        return Reply(response.status, msgspec.json.decode(content), ms)

    async def in_turn(self, bodies, clients, key=""):
        """Each client sends its next request when it has its answer."""
        waiting, replies = iter(bodies), []

        async def client():
            for body in waiting:
                replies.append(await self.post(body, key))

        await asyncio.gather(*(client() for _ in range(clients)))
        return replies

    async def at_rate(self, bodies, per_second, key=""):
        """Requests arrive on time, however slow the answers are."""
        began, sent = time.perf_counter(), []
        for number, body in enumerate(bodies):
            await asyncio.sleep(began + number / per_second - time.perf_counter())
            sent.append(asyncio.create_task(self.post(body, key)))
        return await asyncio.gather(*sent)
