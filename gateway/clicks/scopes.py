"""The tenants and scopes whose clicks are counted. Workers ask for them, and keep them wanted."""

import time
from collections.abc import Collection, Mapping
from typing import NamedTuple

import msgspec
from sqlalchemy import Connection, or_, select

from gateway.clicks.keys import scope_key
from gateway.storage.aggregates.cursor import request_batch
from gateway.storage.clock import DAY_S
from gateway.storage.sql import among, upsert
from gateway.storage.tables import click_scopes
from policies.run.click_stats import ClickScope

WANTED_S = 7 * DAY_S
"""A scope is counted for this long after a worker last asked for it."""


class CountedScope(NamedTuple):
    key: int
    tenant: str
    scope: ClickScope
    unread: int
    """The tenant's searches up to this number were logged before the scope was wanted, and have
    yet to be counted."""
    wanted_until: float
    expires: float
    """When the last of what it knows of shoppers has expired. Erasures apply to it until then."""


def want_scopes(connection: Connection, wanted: Mapping[tuple[str, ClickScope], float]) -> None:
    """Have these scopes counted, by tenant. The values are their tenants' retention, in seconds."""
    now, cursor = time.time(), request_batch(connection)
    known = {one.key: one for one in read_scopes(connection, {tenant for tenant, _ in wanted})}
    rows = []
    for (tenant, scope), retention_s in wanted.items():
        key, until = scope_key(tenant, scope), now + WANTED_S
        old = known.get(key)
        unread = old.unread if old and old.wanted_until > now else cursor.request
        expires = max(until + retention_s, old.expires if old else 0)
        row = CountedScope(key, tenant, scope, unread, until, expires)._asdict()
        rows.append(row | {"scope": msgspec.json.encode(scope).decode()})
    upsert(connection, click_scopes, rows)


def read_scopes(connection: Connection, tenants: Collection[str]) -> list[CountedScope]:
    """These tenants' scopes, and all that have unread searches."""
    chosen = or_(among(connection, click_scopes.c.tenant, tenants), click_scopes.c.unread > 0)
    rows = connection.execute(select(click_scopes).where(chosen)).all()
    return [
        CountedScope(key, tenant, _read_scope(scope), *rest) for key, tenant, scope, *rest in rows
    ]


_read_scope = msgspec.json.Decoder(ClickScope).decode
