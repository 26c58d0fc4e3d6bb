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


current_visit: ContextVar[Visit | None] = ContextVar("visit", default=None)
