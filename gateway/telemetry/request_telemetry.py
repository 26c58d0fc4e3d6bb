"""What is known of the HTTP request under way, for its metrics and its trace."""

import time
from contextvars import ContextVar
from dataclasses import dataclass, field

from policies.run.response import RankResponse
from policies.run.state import RunState

CLIENT_LEFT = 499


@dataclass(slots=True)
class RequestTelemetry:
    arrived: float = field(default_factory=time.monotonic)
    route: str = "other"
    tenant: str = ""
    status: int = CLIENT_LEFT
    ranked: tuple[RankResponse, RunState] | None = None
    deadline: float = 0.0
    """When a ranked request's stages had to be done."""


current_request: ContextVar[RequestTelemetry | None] = ContextVar("request", default=None)


def arrival_time() -> float:
    """When the request under way reached the worker, before any wait for admission."""
    telemetry = current_request.get()
    return telemetry.arrived if telemetry else time.monotonic()
