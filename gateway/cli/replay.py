"""`rerank-gateway replay`."""

import asyncio
import re
import time
from datetime import datetime
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter
from cyclopts.validators import Number

from gateway.cli.offline import config_of_one, existing_database
from gateway.cli.options import (
    DEFAULT_DATA,
    AsJson,
    ConfigFolder,
    DataFolder,
    MaxCost,
    TenantName,
    Yes,
)
from gateway.cli.output.experiments import show_replay
from gateway.environment.errors import UsageError
from gateway.environment.terminal import with_progress
from gateway.evaluation.cost import agree_to, forecast
from gateway.evaluation.replay import Replay, ReplayReport
from gateway.evaluation.runner import CostCap, check_pipelines
from gateway.runtime import offline_gateway
from gateway.storage.captures import latest_captures, volume
from gateway.storage.clock import DAY_S, HOUR_S, timestamp
from policies.policy import Policy

_SECONDS = {"m": 60, "h": HOUR_S, "d": DAY_S, "w": 7 * DAY_S}


def command(
    *,
    config: ConfigFolder = None,
    data: DataFolder = DEFAULT_DATA,
    tenant: TenantName = None,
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
    loaded, name = config_of_one(config, tenant)
    policy, start = loaded.policies[name], _start(since)
    check_pipelines(policy, [pipeline] if pipeline else [])
    database = existing_database(loaded, data)
    captures = database.read_sync(lambda c: latest_captures(c, name, start, limit))
    traffic = database.read_sync(lambda c: volume(c, name, start))
    if not captures:
        raise UsageError(_why_none(name, policy, traffic.requests, since, data))

    async def replayed() -> ReplayReport:
        async with offline_gateway(loaded, data) as (_, owner):
            replay, allowance = Replay(owner, pipeline), CostCap(max_cost)
            agree_to(await forecast(owner, map(replay.plan, captures)), yes=yes, max_cost=max_cost)
            for logged in with_progress(captures, "Replaying"):
                allowance.charge(await replay.run(logged))
            return replay.report(traffic)

    report = asyncio.run(replayed())
    if as_json:
        print(report.model_dump_json(indent=2, ensure_ascii=True))
    else:
        show_replay(report)


def _start(since: str | None) -> float:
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


def _why_none(tenant: str, policy: Policy, logged: int, since: str | None, data: Path) -> str:
    found = f"{logged:,} requests of {tenant} are logged{f' since {since}' if since else ''}"
    if not policy.log.capture:
        advice = "Whole requests are kept only on request: serve with `log: {capture: 0.01}`."
    elif logged or since:
        advice = f"log.capture keeps {policy.log.capture:.2%} of them: raise it, or wait for more."
    else:
        advice = f"Is {data} the --data folder that `serve` was given?"
    return f"Nothing to replay: {found}, and none was captured. {advice}"
