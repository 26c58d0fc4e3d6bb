"""Options that several commands take."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators
from platformdirs import user_data_path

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
