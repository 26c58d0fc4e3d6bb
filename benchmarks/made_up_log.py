"""Fills a database with a made-up shop's searches and feedback, and aggregates them."""

import asyncio
import random
import sqlite3
import time
from collections.abc import Callable
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import partial

from gateway.aggregation.aggregator import Aggregator
from gateway.storage.aggregates.cursor import LOG_TABLES, read_progress
from gateway.storage.clock import DAY_S
from gateway.storage.database import FILE_NAME, Database
from gateway.storage.engines import postgresql_engine
from gateway.storage.log_entries import LogEntry, pack, to_row
from gateway.storage.pseudonyms import Pseudonyms
from gateway.storage.sql import insert_new
from gateway.storage.tables import feedback, metadata, requests
from tests.services import Postgres, running

DATABASES = ("sqlite", "postgresql")
PRODUCTS = 50_000
PAGE = 10
CLICKED_SHARE = 0.3
SEARCHES_PER_USER = 5
LOCALES = ("en-GB", "en-GB", "en-GB", "de-DE", "nl-NL")
BATCH = 50_000


def zipf(chance, most):
    """A number from 1 to `most`, with a chance that falls as 1 / the number."""
    return int((most + 1) ** chance.random())


def product_ids(query, count):
    return [f"sku-{(query * 7919 + place) % PRODUCTS}" for place in range(count)]


@dataclass
class MadeUpLog:
    """Searches at an even rate, which end now. A third are clicked, and a few lead to orders."""

    tenants: list[str]
    searches: int
    queries: int
    days: float = 28
    exposure: Callable = lambda user, chance: None
    """A search's `LoggedExposure`."""
    chance: random.Random = field(default_factory=lambda: random.Random(0))

    async def write(self, database):
        pseudonyms, now = await database.run(Pseudonyms.load), time.time()
        for first in range(0, self.searches, BATCH):
            numbers = range(first, min(first + BATCH, self.searches))
            entries = [self._search(number, now) for number in numbers]
            rows = [to_row(pack(entry), pseudonyms) for entry in entries]
            events = [event for entry in entries for event in self._events(entry)]
            await database.run(partial(_insert, rows=rows, events=events), timeout_s=3600)
        await database.run(_analyze, timeout_s=3600)

    def _search(self, number, now):
        chance = self.chance
        at = now - self.days * DAY_S * (1 - number / self.searches)
        query, user = (
            zipf(chance, self.queries),
            chance.randrange(self.searches // SEARCHES_PER_USER),
        )
        return LogEntry(
            request_id=f"{int(at * 1000):012x}{number:020x}",
            tenant=chance.choice(self.tenants),
            time=at,
            retention_days=30,
            pipeline="default",
            policy_version="made-up",
            query=f"query {query}",
            ids=product_ids(query, PAGE),
            locale=LOCALES[user % len(LOCALES)],
            attributes={"device": "phone" if user % 3 else "desktop"},
            user_id=user,
            provider="lexical",
            latency_ms=chance.lognormvariate(3, 0.5),
            experiment=self.exposure(user, chance),
        )

    def _events(self, entry):
        if (luck := self.chance.random()) < CLICKED_SHARE:
            event = {
                "tenant": entry.tenant,
                "request_id": entry.request_id,
                "item_id": entry.ids[zipf(self.chance, PAGE) - 1],
                "time": entry.time,
                "received": entry.time,
                "expires": entry.time + 30 * DAY_S,
            }
            yield event | {"type": "click", "value": None}
            if luck < CLICKED_SHARE / 10:
                yield event | {"type": "purchase", "value": self.chance.lognormvariate(3.5, 1)}


def _insert(connection, rows, events):
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql("PRAGMA cache_size = -500000")
    insert_new(connection, requests, rows)
    insert_new(connection, feedback, events)


def _analyze(connection):
    """What PostgreSQL would have done by itself while such a log grew."""
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql("ANALYZE")


async def aggregate_all(database):
    """Aggregate the log in large batches, with no server beside it. Returns the seconds it took."""
    began, aggregator = time.perf_counter(), Aggregator(database)
    while (progress := await database.read(read_progress, timeout_s=600)).is_behind:
        await aggregator.apply(progress, leader=0, rows=BATCH // 2)
    return time.perf_counter() - began


def copy_to_postgresql(data, url):
    """Copy the SQLite database in `data` into one that has been migrated."""
    engine = postgresql_engine(url)
    with closing(sqlite3.connect(data / FILE_NAME)) as source, engine.begin() as target:
        target.exec_driver_sql("SET maintenance_work_mem = '1GB'")
        for table in metadata.tables.values():
            names = ", ".join(f'"{column.name}"' for column in table.c)
            target.exec_driver_sql(f"TRUNCATE {table.name}")
            for index in table.indexes:
                index.drop(target)
            with target.connection.cursor().copy(f"COPY {table.name} ({names}) FROM STDIN") as copy:
                for row in source.execute(f"SELECT {names} FROM {table.name}"):
                    copy.write_row(row)
            for index in table.indexes:
                index.create(target)
        for table in LOG_TABLES:
            sequence = f"pg_get_serial_sequence('{table.name}', 'seq')"
            target.exec_driver_sql(f"SELECT setval({sequence}, max(seq)) FROM {table.name}")
        _analyze(target)
    engine.dispose()


@contextmanager
def database_of(kind):
    """The URL of an empty database of that kind, and what `Server` needs to use it."""
    with running(Postgres) if kind == "postgresql" else nullcontext() as postgres:
        url = postgres and postgres.url
        yield url, *settings_for(url)


def settings_for(url):
    """The settings and the environment of a `Server` that uses this database."""
    return ({"database_url_env": "DATABASE_URL"}, {"DATABASE_URL": url}) if url else ({}, {})


def with_database(data, url, work):
    """Run `await work(database)` from synchronous code."""

    async def run():
        database = Database(data, url)
        try:
            return await work(database)
        finally:
            await database.close()

    return asyncio.run(run())
