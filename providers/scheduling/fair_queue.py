"""Whose work a free core takes next."""

from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any

from providers.scheduling.jobs import InferenceJob

_used = attrgetter("used")


@dataclass(eq=False)
class _Tenant:
    used: float
    waiting: list[InferenceJob[Any]] = field(default_factory=list)


class FairQueue:
    """Serves the tenant that has had the least time, and its work that has had the least.

    A newcomer starts level with the least served, so it has neither credit nor debt.
    """

    def __init__(self) -> None:
        self.tenants: dict[str, _Tenant] = {}

    def add(self, work: InferenceJob[Any]) -> None:
        level = min(map(_used, self.tenants.values()), default=0.0)
        tenant = self.tenants.setdefault(work.tenant, _Tenant(level))
        work.used = min(map(_used, tenant.waiting), default=0.0)
        # Of equals the newest goes first: the oldest might not finish its run in time.
        tenant.waiting.insert(0, work)

    def discard(self, work: InferenceJob[Any]) -> None:
        tenant = self.tenants.get(work.tenant)
        if tenant and work in tenant.waiting:
            tenant.waiting.remove(work)
            if not tenant.waiting:
                del self.tenants[work.tenant]

    def next(self, now: float) -> InferenceJob[Any] | None:
        for tenant in sorted(self.tenants.values(), key=_used):
            for work in sorted(tenant.waiting, key=_used):
                if work.unstarted and work.deadline() > now:
                    return work
        return None

    def charge(self, work: InferenceJob[Any], seconds: float) -> None:
        work.used += seconds
        if tenant := self.tenants.get(work.tenant):
            tenant.used += seconds

    def seconds_until_done(self, name: str, seconds: float) -> float:
        """The time on one core until new work of this size ends, given everyone's fair share."""
        left = {
            other: [work.seconds_left() for work in tenant.waiting]
            for other, tenant in self.tenants.items()
        }
        own = seconds + sum(min(seconds, rival) for rival in left.pop(name, []))
        return own + sum(min(own, sum(rivals)) for rivals in left.values())
