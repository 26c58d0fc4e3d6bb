"""Connection pools for each form of Redis URL. Importing this needs the `fleet` extra."""

import re
from typing import Any
from urllib.parse import urlsplit

from redis.asyncio import BlockingConnectionPool
from redis.asyncio.connection import parse_url
from redis.asyncio.sentinel import Sentinel, SentinelConnectionPool

SENTINEL_PORT = 26379
SENTINEL_TIMEOUT_S = 0.25
"""Short enough to try several sentinels within one call."""

_SENTINEL_URL = re.compile(r"(rediss?)\+sentinel://([^/]*@)?([^@/]+)/([^/?]+)(.*)")


class _SentinelPool(SentinelConnectionPool, BlockingConnectionPool):  # type: ignore[misc]
    """Waits for a free connection, as the ordinary pool does."""


def pool_for(url: str, connections: int) -> BlockingConnectionPool:
    """Build a pool, without connecting. Raises `ValueError` or `TypeError` if the URL is wrong."""
    url = re.sub(r"^valkey", "redis", url.strip())
    pool: BlockingConnectionPool
    if found := _SENTINEL_URL.fullmatch(url):
        scheme, login, hosts, service, rest = found.groups("")
        options: dict[str, Any] = dict(parse_url(f"redis://{login}{rest}"))
        tls = {name: value for name, value in options.items() if name.startswith("ssl_")}
        addresses = [urlsplit(f"//{host}") for host in hosts.split(",")]
        sentinels = Sentinel(
            [(one.hostname or "", one.port or SENTINEL_PORT) for one in addresses],
            sentinel_kwargs={
                "password": options.pop("sentinel_password", None),
                "socket_timeout": SENTINEL_TIMEOUT_S,
                "socket_connect_timeout": SENTINEL_TIMEOUT_S,
                "ssl": scheme == "rediss",
                **tls,
            },
        )
        pool = _SentinelPool(  # type: ignore[no-untyped-call]
            service, sentinels, ssl=scheme == "rediss", max_connections=connections, **options
        )
    else:
        pool = BlockingConnectionPool.from_url(url, max_connections=connections)
    pool.make_connection()  # type: ignore[no-untyped-call]  # Checks the options.
    return pool
