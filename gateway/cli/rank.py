"""`rerank-gateway rank`."""

import asyncio
import sys
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import msgspec
from cyclopts import Parameter

from gateway.cli.offline import config_of_one
from gateway.cli.options import DEFAULT_DATA, AsJson, ConfigFolder, DataFolder, TenantName
from gateway.environment.errors import UsageError
from gateway.runtime import offline_gateway
from policies.conditions.schedule import parse_moment
from policies.errors import BadRequest
from policies.ranker import RankCall, run_pipeline
from policies.request.json_body import MAX_BODY_BYTES, read_object
from policies.request.rank_request import RankRequest, read_request
from policies.run.context import RunOptions
from policies.run.response import RankResponse
from policies.run.state import RunState


def command(
    file: Annotated[Path, Parameter(allow_leading_hyphen=True)],
    /,
    *,
    config: ConfigFolder = None,
    tenant: TenantName = None,
    at: str | None = None,
    data: DataFolder = DEFAULT_DATA,
    as_json: Annotated[AsJson, Parameter(show=False)] = True,
) -> None:
    """Rank one request from a file, with no server, and print the response.

    Parameters
    ----------
    file
        A body for POST /v1/rank, or - for standard input.
    at
        Apply the rules as of this time, such as 2027-12-24T09:00:00Z.
    """
    try:
        now = parse_moment(at) if at else datetime.now(UTC)
    except ValueError as error:
        raise UsageError(f"--at: {error}") from None
    loaded, name = config_of_one(config, tenant)
    request = _read_request(file, loaded.policies[name].id_field)

    async def rank() -> RankResponse:
        async with offline_gateway(loaded, data) as (_, owner):
            state = RunState()
            pipeline = owner.policy.route(request, request.pipeline, state)
            run = await run_pipeline(RankCall(owner, request, RunOptions(now=now)), pipeline, state)
            return run.response()

    sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(asyncio.run(rank()))) + b"\n")


def _read_request(file: Path, id_field: str | None) -> RankRequest:
    with sys.stdin.buffer if str(file) == "-" else file.open("rb") as stream:
        saved = stream.read(MAX_BODY_BYTES + 1)
    try:
        return read_request(read_object(saved), id_field)
    except BadRequest as error:
        raise UsageError(f"{file}: {error}") from None
