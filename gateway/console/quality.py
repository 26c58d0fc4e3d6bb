"""The figures of the search-quality page."""

import time
from functools import partial
from typing import Any

from gateway.reports.search_quality.analysis import WEEK_S, search_quality
from gateway.runtime import Gateway
from gateway.storage.units import period_around
from policies.ranker import Tenant

WEEKS = 26


async def quality_of(gateway: Gateway, tenant: Tenant, by: str | None) -> dict[str, Any]:
    # From a midnight, so that those who ask while a long report runs can share it.
    start = period_around("day", time.time())[1] - WEEKS * WEEK_S
    await gateway.request_log.flush()
    work = partial(search_quality, tenant=tenant.name, start=start, by=by)
    return {
        "report": await gateway.reports.run(work),
        "query_map": tenant.policy.query_map(),
        "retention_days": tenant.policy.log.retention_days,
        "unmatched": await gateway.feedback.unmatched(tenant.name, since=time.time() - WEEK_S),
    }
