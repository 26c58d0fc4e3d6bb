"""A worker process: `python -m tests.gateway.storage.worker JOB DATA_DIR URL`."""

import asyncio
import itertools
import sys
from pathlib import Path

from gateway.quotas import ledger
from gateway.storage import feedback
from gateway.storage.database import Database
from gateway.storage.pseudonyms import Pseudonyms
from tests.gateway.storage.support import budget, call, click, exhaust

ledger.LEASE_WAIT_S = feedback.WAIT_S = 20


async def spend_all(database):
    """Prints the number of calls it was allowed, and a hash."""
    books = ledger.SqlLedger(database)
    await books.start()
    hashed = (await database.run(Pseudonyms.load)).of("acme", "u1")
    print(await exhaust(books, budget(month=2), 0.002, clients=22), hashed)
    await books.close()


async def work_until_killed(database):
    """Prints a number once that call is paid for and its feedback is acknowledged."""
    books, store = ledger.SqlLedger(database), feedback.FeedbackStore(database)
    await books.start()
    await store.start()
    for number in itertools.count():
        assert await call(books, budget(month=20), 0.002)
        await store.add("acme", [click(str(number))], 30)
        print(number, flush=True)


async def report_imports(_database):
    print("alembic" in sys.modules)


async def main(job, data_dir, url):
    database = Database(Path(data_dir), url)
    await database.start()
    await globals()[job](database)
    await database.close()


if __name__ == "__main__":
    print("ready", flush=True)
    input()
    asyncio.run(main(*sys.argv[1:]))
