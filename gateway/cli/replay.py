"""`rerank-gateway replay`."""

import asyncio
from typing import Annotated

from cyclopts import Parameter
from cyclopts.validators import Number

from gateway.cli.offline import DEFAULT_TENANT, TenantOptions
from gateway.cli.options import AsJson, MaxCost, Yes, parse_since
from gateway.cli.output.experiments import show_replay
from gateway.environment.errors import UsageError
from gateway.environment.terminal import with_progress
from gateway.evaluation.cost import CostCap
from gateway.evaluation.offline import OfflineTenant
from gateway.evaluation.replay import Replay, ReplayReport
from gateway.storage.captures import latest_captures, volume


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
    start = parse_since(since)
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


def _explain_no_captures(tenant: OfflineTenant, logged: int, since: str | None) -> str:
    found = f"{logged:,} requests of {tenant.name} are logged{f' since {since}' if since else ''}"
    if not (share := tenant.policy.log.capture):
        advice = "Whole requests are kept only on request: serve with `log: {capture: 0.01}`."
    elif logged or since:
        advice = f"log.capture keeps {share:.2%} of them: raise it, or wait for more."
    else:
        advice = f"Is {tenant.data} the --data folder that `serve` was given?"
    return f"Nothing to replay: {found}, and none was captured. {advice}"
