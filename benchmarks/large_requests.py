"""What a 30 MB request does to the others, and how soon input past a limit is refused.

python -m benchmarks.large_requests
"""

import asyncio
import random
import time

import msgspec
import uvloop

from benchmarks.harness import Client, Server, VendorProcess, made_up_texts


def body(candidates, **rest):
    return msgspec.json.encode({"query": "red backpack", "candidates": candidates} | rest)


def large_bodies():
    chance = random.Random(0)
    vectors = ([round(chance.uniform(-1, 1), 4) for _ in range(400)] for _ in range(10_000))
    variants = [{"s": n, "c": {"k": [1]}} for n in range(135)]
    yield "text", body(made_up_texts(10_000, words=470))
    yield "text that is all read", body(made_up_texts(10_000, words=470), pipeline="lexical")
    yield "one text", body(made_up_texts(1, words=4_700_000))
    yield "vectors", body([{"title": "mug", "embedding": vector} for vector in vectors])
    yield "nested objects", body([{"title": "mug", "variants": variants}] * 10_000)
    yield "one nested object", body([{"title": "mug", "variants": variants * 10_000}])
    yield "nested objects that are read", body([{"title": variants * 100}] * 100)
    yield "nested attributes", body(["mug"], attributes={"variants": variants * 10_000})
    yield "one list of numbers", body(["mug"], attributes={"sizes": [1] * 15_000_000})
    yield "query", body(["mug"], query=made_up_texts(1, words=4_700_000)[0])


async def beside(client, large):
    """The large request's reply, and those of small ones sent all the while."""
    small, replies = body(made_up_texts(10, words=8)), []
    request = asyncio.create_task(client.post(large))
    settled = None
    while settled is None or time.monotonic() < settled:
        replies.append(await client.post(small))
        await asyncio.sleep(0.005)
        if settled is None and request.done():
            settled = time.monotonic() + 1  # Freeing it takes time too.
    assert all(reply.status == 200 for reply in replies)
    return request.result(), replies


async def refusal_ms(server, harmless, offending, announced):
    reader, writer = await asyncio.open_connection("127.0.0.1", server.port)
    head = f"POST /v1/rank HTTP/1.1\r\nHost: localhost\r\nContent-Length: {announced}\r\n\r\n"
    if harmless:
        writer.write(head.encode() + harmless)
        await writer.drain()
        await asyncio.sleep(1)
    began = time.perf_counter()
    writer.write(offending if harmless else head.encode())
    status = (await reader.readline()).split()[1].decode()
    writer.close()
    return f"{status} after {(time.perf_counter() - began) * 1000:.0f} ms"


async def main():
    stages = [{"type": "score", "providers": ["jina", "lexical"], "depth": 100}]
    rules = [{"action": "hide", "where": 'item.title == "sold out"'}]
    lexical = [{"type": "score", "providers": ["lexical"]}]
    pipelines = {"default": {"stages": stages}, "lexical": {"stages": lexical, "deadline_ms": 5000}}
    shop = {"deadline_ms": 300, "pipelines": pipelines, "rules": rules}
    with (
        VendorProcess() as vendor,
        Server({"providers": {"jina": vendor.settings("jina")}}, {"shop": shop}) as server,
    ):
        async with Client(server.url) as client:
            for name, large in large_bodies():
                reply, others = await beside(client, large)
                print(
                    f"{name}, {len(large) / 1e6:.0f} MB: {reply.status} in {reply.ms:.0f} ms; "
                    f"the slowest of {len(others)} others took {max(r.ms for r in others):.0f} ms"
                )
        start = body(made_up_texts(10_000, words=400))[:-2]
        size = len(start) + 1000
        print("too large:", await refusal_ms(server, b"", b"", 40 * 2**20))
        print("too many candidates:", await refusal_ms(server, start, b',"one more"', size))
        keys = msgspec.json.encode(dict.fromkeys(map(str, range(120_000)), 1))
        first, rest = keys.split(b',"100000"')
        begun = b'{"user":{"attributes":' + first
        print("too many keys:", await refusal_ms(server, begun, b',"100000"' + rest, size))
        print("too deep:", await refusal_ms(server, start + b'],"a":', b"[" * 40, size))


if __name__ == "__main__":
    uvloop.run(main())
