"""The figures of the search-quality page."""

import time
from functools import partial
from typing import Any

from gateway.reports.runner import ReportRunner
from gateway.reports.search_quality.analysis import WEEK_S, search_quality
from gateway.storage.clock import period_around
from gateway.storage.feedback import FeedbackStore
from gateway.storage.request_log import RequestLog
from policies.ranker import Tenant

WEEKS = 26


async def quality_figures(
    reports: ReportRunner,
    request_log: RequestLog,
    feedback: FeedbackStore,
    tenant: Tenant,
    by: str | None,
) -> dict[str, Any]:
    # Starting at a midnight makes concurrent requests equal, so that they share one long report.
    start = period_around("day", time.time())[1] - WEEKS * WEEK_S
    await request_log.flush()
    work = partial(search_quality, tenant=tenant.name, start=start, by=by)
    return {
        "report": await reports.run(work),
        "query_map": tenant.policy.query_map(),
        "retention_days": tenant.policy.log.retention_days,
        "unmatched": await feedback.unmatched(tenant.name, since=time.time() - WEEK_S),
    }
