"""`rerank-gateway rank`."""

import asyncio
import sys
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import msgspec
from cyclopts import Parameter

from gateway.cli.offline import DEFAULT_TENANT, TenantOptions
from gateway.cli.options import AsJson, Encoding
from gateway.datasets.files import DataFile
from gateway.environment.errors import UsageError
from policies.conditions.schedule import parse_moment
from policies.errors import BadRequest
from policies.ranker import RankCall, run_pipeline
from policies.request.json_body import read_object
from policies.request.rank_request import RankRequest, read_request
from policies.run.context import RunOptions
from policies.run.response import RankResponse
from policies.run.state import RunState


def command(
    file: Annotated[Path, Parameter(allow_leading_hyphen=True)],
    /,
    *,
    options: TenantOptions = DEFAULT_TENANT,
    at: str | None = None,
    encoding: Encoding = "utf-8",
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
    tenant = options.load()
    request = _read_request(file, encoding, tenant.policy.id_field)

    async def rank() -> RankResponse:
        async with tenant.running() as running:
            state = RunState()
            pipeline = running.policy.route(request, request.pipeline, state)
            run = await run_pipeline(
                RankCall(running, request, RunOptions(now=now)), pipeline, state
            )
            return run.response()

    sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(asyncio.run(rank()))) + b"\n")


def _read_request(file: Path, encoding: str, id_field: str | None) -> RankRequest:
    content = sys.stdin.buffer.read() if str(file) == "-" else file.read_bytes()
    body = "".join(DataFile(content, file, encoding).lines()).encode(errors="replace")
    try:
        return read_request(read_object(body), id_field)
    except BadRequest as error:
        raise UsageError(f"{file}: {error}") from None
