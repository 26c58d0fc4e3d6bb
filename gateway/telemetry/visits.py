"""What is known of the HTTP request under way, for its metrics and its trace."""

import time
from contextvars import ContextVar
from dataclasses import dataclass, field

from gateway.ranking.answer import Answer
from policies.context import Report

CLIENT_LEFT = 499


@dataclass(slots=True)
class Visit:
    arrived: float = field(default_factory=time.monotonic)
    route: str = "other"
    tenant: str = ""
    status: int = CLIENT_LEFT
    ranked: tuple[Answer, Report] | None = None
    deadline: float = 0.0
    """When a ranked request's stages had to be done."""


current_visit: ContextVar[Visit | None] = ContextVar("visit", default=None)


def arrival_time() -> float:
    """When the request under way reached the worker, before any wait for admission."""
    visit = current_visit.get()
    return visit.arrived if visit else time.monotonic()
