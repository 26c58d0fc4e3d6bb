"""The figures of the search-quality page."""

import time
from functools import partial
from typing import Any

from gateway.reports.runner import ReportRunner
from gateway.reports.search_quality.analysis import search_quality
from gateway.storage.clock import DAY_S, monday_of
from policies.ranker import Tenant

WEEKS = 26


def first_week() -> float:
    """When the weeks that the console shows begin."""
    return (monday_of(int(time.time() // DAY_S)) - 7 * (WEEKS - 1)) * DAY_S


async def quality_figures(reports: ReportRunner, tenant: Tenant, by: str | None) -> dict[str, Any]:
    read = partial(search_quality, tenant=tenant.name, start=first_week(), by=by)
    return {
        "report": await reports.read(read),
        "query_map": tenant.policy.query_map(),
        "retention_days": tenant.policy.log.retention_days,
    }
