"""Brings the aggregates up to date for a command, which may run with no server."""

import sys

from gateway.aggregation.election import SMALL_BACKLOG, Aggregation
from gateway.storage.aggregates.cursor import Progress
from gateway.storage.database import Database
from gateway.storage.errors import StorageUnavailable


async def fill_aggregates(database: Database) -> None:
    aggregation, announced = Aggregation(database), False

    def announce(progress: Progress) -> bool:
        nonlocal announced
        if progress.backlog > 10 * SMALL_BACKLOG and not announced:
            print(f"Counting {progress.backlog:,} new rows of the log first.", file=sys.stderr)
            announced = True
        return True

    try:
        await database.verify()  # A long log takes longer to migrate than a read may wait.
        await aggregation.fill(announce)
    except StorageUnavailable as error:
        print(f"The latest rows of the log may be left out: {error}", file=sys.stderr)
    finally:
        await aggregation.close()
