"""The figures of the search-quality page."""

import time
from functools import partial
from typing import Any

from gateway.reports.runner import ReportRunner
from gateway.reports.search_quality.analysis import search_quality
from gateway.storage.clock import DAY_S, monday_of
from policies.ranker import Tenant

WEEKS = 26


async def quality_figures(reports: ReportRunner, tenant: Tenant, by: str | None) -> dict[str, Any]:
    start = (monday_of(int(time.time() // DAY_S)) - 7 * (WEEKS - 1)) * DAY_S
    report = await reports.read(partial(search_quality, tenant=tenant.name, start=start, by=by))
    return {
        "report": report,
        "query_map": tenant.policy.query_map(),
        "retention_days": tenant.policy.log.retention_days,
        "unmatched": report.unmatched,
    }
