"""`rerank-gateway replay`."""

import asyncio
import re
import time
from datetime import datetime
from typing import Annotated

from cyclopts import Parameter
from cyclopts.validators import Number

from gateway.cli.offline import DEFAULT_TENANT, TenantOptions
from gateway.cli.options import AsJson, MaxCost, Yes
from gateway.cli.output.experiments import show_replay
from gateway.environment.errors import UsageError
from gateway.environment.terminal import with_progress
from gateway.evaluation.cost import CostCap
from gateway.evaluation.offline import OfflineTenant
from gateway.evaluation.replay import Replay, ReplayReport
from gateway.storage.captures import latest_captures, volume
from gateway.storage.clock import DAY_S, HOUR_S, timestamp

_SECONDS = {"m": 60, "h": HOUR_S, "d": DAY_S, "w": 7 * DAY_S}


def command(
    *,
    options: TenantOptions = DEFAULT_TENANT,
    pipeline: str | None = None,
    since: str | None = None,
    limit: Annotated[int, Parameter(validator=Number(gte=1, lte=1_000_000))] = 1000,
    max_cost: MaxCost = None,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Run captured requests through an edited policy: what moves, and what it would cost.

    Parameters
    ----------
    pipeline
        Run this one for every request. Default: follow the policy's routes.
    since
        An age such as 12h or 7d, or a date or time in UTC. Default: all that the log holds.
    limit
        How many of the latest captured requests to run.
    """
    tenant = options.load()
    start = _parse_since(since)
    tenant.check_pipelines(pipeline)
    database = tenant.database()
    captures = database.read_sync(lambda c: latest_captures(c, tenant.name, start, limit))
    traffic = database.read_sync(lambda c: volume(c, tenant.name, start))
    if not captures:
        raise UsageError(_explain_no_captures(tenant, traffic.requests, since))

    async def run() -> ReplayReport:
        async with tenant.running() as running:
            replay, cost_cap = Replay(running, pipeline), CostCap(max_cost, yes)
            await cost_cap.approve(map(replay.plan, captures))
            for logged in with_progress(captures, "Replaying"):
                cost_cap.charge(await replay.run(logged))
            return replay.report(traffic)

    report = asyncio.run(run())
    if as_json:
        print(report.model_dump_json(indent=2, ensure_ascii=True))
    else:
        show_replay(report)


def _parse_since(since: str | None) -> float:
    if since is None:
        return 0
    if age := re.fullmatch(r"(\d{1,6}) ?([mhdw])", since.strip().lower()):
        return time.time() - int(age[1]) * _SECONDS[age[2]]
    try:
        return timestamp(datetime.fromisoformat(since.strip()))
    except ValueError:
        raise UsageError(
            "--since: write it like 12h, 7d, 2027-01-31 or 2027-01-31T09:00Z"
        ) from None


def _explain_no_captures(tenant: OfflineTenant, logged: int, since: str | None) -> str:
    found = f"{logged:,} requests of {tenant.name} are logged{f' since {since}' if since else ''}"
    if not (share := tenant.policy.log.capture):
        advice = "Whole requests are kept only on request: serve with `log: {capture: 0.01}`."
    elif logged or since:
        advice = f"log.capture keeps {share:.2%} of them: raise it, or wait for more."
    else:
        advice = f"Is {tenant.data} the --data folder that `serve` was given?"
    return f"Nothing to replay: {found}, and none was captured. {advice}"
