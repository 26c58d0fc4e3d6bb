"""The figures of the search-quality page.

Over a long log, a thread would keep taking the GIL from the event loop. So this module then runs
as a process of its own, at a low priority.
"""

import asyncio
import os
import sys
import time
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from gateway.config.settings import secret
from gateway.experiments.reporter import MOST_REQUESTS_IN_A_THREAD, NICENESS
from gateway.insights.quality import WEEK_S, search_quality
from gateway.insights.report import SearchQuality
from gateway.runtime import Gateway
from gateway.storage.database import Database
from gateway.storage.errors import StorageUnavailable
from gateway.tenants import Tenant

WEEKS = 26

Errand = tuple[str, float, str | None, str, str | None]
"""The tenant, the start, the break-down, the data folder and the database's URL."""

_one_at_a_time = asyncio.Lock()


async def quality_of(gateway: Gateway, tenant: Tenant, by: str | None) -> dict[str, Any]:
    start = time.time() - WEEKS * WEEK_S
    await gateway.request_log.flush()
    # The log is read in windows that hold every tenant's rows.
    usage = await gateway.ledger.usage(start=datetime.fromtimestamp(start, UTC))
    if usage.requests <= MOST_REQUESTS_IN_A_THREAD:
        read = partial(search_quality, tenant=tenant.name, start=start, by=by)
        report = await gateway.database.report(read)
    else:
        url = secret(gateway.roster.config.settings.database_url_env)
        report = await _in_a_process((tenant.name, start, by, str(gateway.data.absolute()), url))
    return {
        "report": report,
        "query_map": tenant.policy.query_map(),
        "retention_days": tenant.policy.log.retention_days,
        "unmatched": await gateway.feedback.unmatched(tenant.name, since=time.time() - WEEK_S),
    }


async def _in_a_process(errand: Errand) -> SearchQuality:
    async with _one_at_a_time:
        command, pipe = (sys.executable, "-P", "-m", __name__), asyncio.subprocess.PIPE
        child = await asyncio.create_subprocess_exec(*command, stdin=pipe, stdout=pipe)
        try:
            written, _ = await child.communicate(msgspec.json.encode(errand))
        finally:
            with suppress(ProcessLookupError):
                child.kill()
    if child.returncode:
        raise StorageUnavailable("the search-quality report's process failed")
    return SearchQuality.model_validate_json(written)


def _main() -> None:
    if sys.platform != "win32":
        os.nice(NICENESS)
    tenant, start, by, data, url = msgspec.json.decode(sys.stdin.buffer.read(), type=Errand)
    read = partial(search_quality, tenant=tenant, start=start, by=by)
    sys.stdout.buffer.write(Database.at(Path(data), url).read_sync(read).model_dump_json().encode())


if __name__ == "__main__":
    _main()
