"""Options that several commands take."""

import re
import time
from datetime import datetime
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators
from platformdirs import user_data_path

from gateway.environment.errors import UsageError
from gateway.storage.clock import DAY_S, HOUR_S, timestamp

_SECONDS = {"m": 60, "h": HOUR_S, "d": DAY_S, "w": 7 * DAY_S}
DEFAULT_DATA = user_data_path("rerank-gateway")

ConfigFolder = Annotated[
    Path | None,
    Parameter(
        env_var="RERANK_GATEWAY_CONFIG",
        help="The folder of gateway.yaml and tenants/. Default: one tenant on the local model.",
    ),
]
DataFolder = Annotated[
    Path, Parameter(env_var="RERANK_GATEWAY_DATA", help="Where the gateway keeps its state.")
]
Encoding = Annotated[str, Parameter(help="The encoding of a text file, such as cp1252 or utf-16.")]
AsJson = Annotated[bool, Parameter(name="--json", help="Print JSON.")]
Yes = Annotated[bool, Parameter(name=["--yes", "-y"], help="Spend without asking first.")]
MaxCost = Annotated[
    float | None,
    Parameter(
        validator=validators.Number(gte=0), help="Refuse to spend more than this many US dollars."
    ),
]


def parse_since(since: str | None) -> float:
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
