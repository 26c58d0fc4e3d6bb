"""`GET /v1/usage`."""

from datetime import UTC, date, datetime, time, timedelta
from typing import Annotated, cast, get_args

from litestar import get
from litestar.handlers import HTTPRouteHandler
from litestar.params import QueryParameter

from gateway.http.auth import AnyRequest, require_tenant
from gateway.http.database_calls import DatabaseCalls
from gateway.http.openapi import NEEDS_KEY, documented_errors
from gateway.quotas.ledger import SqlLedger
from gateway.reports.usage import Dimension, UsageReport, usage_report
from policies.config.references import unknown
from policies.errors import BadRequest

DIMENSIONS = get_args(Dimension)
PARAMETERS = ("from", "to", "group_by")

From = Annotated[str | None, QueryParameter(name="from", description="A date or a time, in UTC.")]
To = Annotated[str | None, QueryParameter(description="Likewise. A date includes that whole day.")]
GroupBy = Annotated[
    list[str] | None, QueryParameter(description=f"Any of {', '.join(DIMENSIONS)}.")
]


def usage_route(ledger: SqlLedger, calls: DatabaseCalls) -> HTTPRouteHandler:
    @get(
        "/v1/usage",
        summary="Requests and spend",
        responses=documented_errors(400, 401, 403, 429, 503),
        security=NEEDS_KEY,
    )
    async def usage(
        request: AnyRequest, start: From = None, to: To = None, group_by: GroupBy = None
    ) -> UsageReport:
        """For today (UTC) unless a range is given. The admin key spans all tenants."""
        tenant = None if request.user.is_admin else require_tenant(request)
        for name in request.query_params:
            if name not in PARAMETERS:
                raise BadRequest(unknown("parameter", name, PARAMETERS))
        dimensions = [name.strip() for names in group_by or () for name in names.split(",") if name]
        for name in dimensions:
            if name not in DIMENSIONS:
                raise BadRequest(f"group_by: {unknown('dimension', name, DIMENSIONS)}")
        today = datetime.combine(datetime.now(UTC), time(), UTC)
        since = _parse_time("from", start) or today
        until = _parse_time("to", to) or today + timedelta(days=1)
        if until <= since:
            raise BadRequest("to: should be after `from`; each is today unless you give it")
        async with calls.one_at_a_time(tenant):
            return await usage_report(
                ledger,
                tenant=tenant.name if tenant else None,
                start=since,
                end=until,
                group_by=cast(list[Dimension], dimensions),
            )

    return usage


def _parse_time(name: str, written: str | None) -> datetime | None:
    if not written:
        return None
    try:
        if len(written) <= len("2027-01-31"):
            day = date.fromisoformat(written) + timedelta(days=name == "to")
            return datetime.combine(day, time(), UTC)
        moment = datetime.fromisoformat(written)
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise BadRequest(
            f"{name}: write it like 2027-01-31 or 2027-01-31T09:00:00Z (a + goes in a URL as %2B)"
        ) from None
