"""A worker process: `python -m tests.gateway.storage.worker JOB DATA_DIR URL`."""

import asyncio
import itertools
import os
import sys
from pathlib import Path

from gateway.storage import feedback, ledger
from gateway.storage.database import Database
from gateway.storage.request_log import RequestLog
from tests.gateway.storage.support import budget, call, click, entry, exhaust

ledger.LEASE_WAIT_S = feedback.WAIT_S = 20


async def spend_all(database):
    """Prints the number of calls it was allowed, and a hash."""
    books, log = ledger.SqlLedger(database), RequestLog(database)
    await books.start()
    await log.flush()
    print(await exhaust(books, budget(month=2), 0.002, clients=22), log.hash("acme", "u1"))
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


async def log_and_click(database):
    log, store = RequestLog(database), feedback.FeedbackStore(database)
    await store.start()
    for number in range(60):
        request_id = f"{os.getpid()}-{number}"
        log.add(entry(request_id))
        if number % 2:
            await log.flush()
        await store.add("acme", [click(request_id)], 30)
    await store.close()


async def report_imports(_database):
    print("alembic" in sys.modules)


async def main(job, data_dir, url):
    database = Database.at(Path(data_dir), url)
    await database.start()
    await globals()[job](database)
    await database.close()


if __name__ == "__main__":
    print("ready", flush=True)
    input()
    asyncio.run(main(*sys.argv[1:]))
