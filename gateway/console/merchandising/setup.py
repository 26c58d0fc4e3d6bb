"""What the page needs to know before anything is typed."""

import time
from collections import Counter
from contextlib import suppress
from functools import partial
from urllib.parse import urlencode

import msgspec
from msgspec import Struct
from sqlalchemy import Connection, select

from gateway.sources.candidates import demo_request
from gateway.storage.database import Database
from gateway.storage.errors import StorageUnavailable
from gateway.storage.sql import read_all
from gateway.storage.tables import requests
from policies.ranker import Tenant
from policies.request.search import normalised

RECENT_REQUESTS = 5000
MAX_SUGGESTIONS = 100


class Setup(Struct):
    version: int
    """The one in force on this worker. `GET /v1/merchandising` has the latest."""
    time_zone: str
    has_source: bool
    captures: bool
    picture_hosts: list[str]
    page_url: str
    """The console's address under which the browser may load this tenant's pictures."""
    queries: list[str]
    """The commonest in the latest requests, as are the next two."""
    categories: list[str]
    locales: list[str]


async def describe_setup(tenant: Tenant, database: Database) -> Setup:
    policy, suggestions = tenant.policy, [list[str]() for _ in range(3)]
    with suppress(StorageUnavailable):
        suggestions = await database.report(partial(_commonest, tenant), timeout_s=5)
    queries, categories, locales = suggestions
    return Setup(
        version=tenant.merchandising.version,
        time_zone=str(policy.zone),
        has_source=policy.source is not None,
        captures=bool(policy.log.capture and policy.log.retention_days),
        picture_hosts=list(policy.pictures.hosts) if policy.pictures else [],
        page_url=f"/console?{urlencode({'tenant': tenant.name})}",
        queries=queries,
        categories=categories,
        locales=locales,
    )


def _commonest(tenant: Tenant, connection: Connection) -> list[list[str]]:
    recent = (
        select(requests.c.query, requests.c.attributes, requests.c.locale)
        .where(requests.c.tenant == tenant.name, requests.c.expires + 0 > time.time())
        .order_by(requests.c.time.desc())
        .limit(RECENT_REQUESTS)
    )
    queries, categories, locales = Counter[str](), Counter[str](), Counter[str]()
    for query, attributes, locale in read_all(connection, recent, tuple[str, str, str | None]):
        queries[normalised(query)] += 1
        locales[locale or ""] += 1
        sent = msgspec.json.decode(attributes).get("category")
        listed = sent if isinstance(sent, list) else [sent]
        categories.update(str(one) for one in listed if type(one) in (str, int))
    if not (categories or tenant.policy.source):
        categories.update(item.fields["category"] for item in demo_request("").candidates)
    return [
        [value for value, _ in counts.most_common(MAX_SUGGESTIONS) if value]
        for counts in (queries, categories, locales)
    ]
