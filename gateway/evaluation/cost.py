"""What running requests through pipelines will cost, told before anything is spent."""

import sys
from collections.abc import AsyncIterator, Iterable
from dataclasses import dataclass, field

from gateway.environment.errors import UsageError
from policies.errors import BadRequest
from policies.ranker import RankCall, Tenant, new_context
from policies.request.rank_request import RankRequest
from policies.run.context import RunOptions
from policies.run.state import RunState
from providers.base import Job
from providers.billing.pricing import in_dollars, total_cost
from providers.resilience.managed import ManagedProvider

Plan = tuple[RankRequest, str, RunOptions]
"""What to run, with the pipeline's name in the middle."""


@dataclass
class Forecast:
    """Supposes that nothing is cached, and that each stage's first choice answers."""

    runs: int = 0
    by_provider: dict[str, float | None] = field(default_factory=dict)
    """Dollars, for the providers that charge. None where the price is not known."""

    @property
    def cost_usd(self) -> float | None:
        return total_cost(self.by_provider.values())

    def __str__(self) -> str:
        shares = ", ".join(f"{name} {in_dollars(cost)}" for name, cost in self.by_provider.items())
        heading = f"Forecast for {self.runs:,} ranking{'s' * (self.runs != 1)}"
        if self.cost_usd is None:
            return f"{heading}: not all prices are known ({shares})."
        total = f"about {in_dollars(self.cost_usd)} ({shares})" if shares else "free"
        return f"{heading}: {total}."


async def forecast(tenant: Tenant, plans: Iterable[Plan]) -> Forecast:
    """The tenant's providers must have started."""
    result = Forecast()
    for plan in plans:
        result.runs += 1
        async for managed, job in _first_choices(tenant, *plan):
            provider, price = managed.provider, managed.settings.known_price()
            if price and price.free:
                continue
            for positions in provider.split(job):
                cost = price.of(provider.likely_usage(job.part(positions))) if price else None
                so_far = result.by_provider.get(managed.name, 0.0)
                result.by_provider[managed.name] = total_cost([so_far, cost])
    return result


def agree_to(expected: Forecast, *, yes: bool, max_cost: float | None) -> None:
    """Print the forecast, and raise `UsageError` unless the spending may go ahead."""
    print(expected, file=sys.stderr)
    cost = expected.cost_usd
    if max_cost is not None and cost is None:
        raise UsageError("--max-cost cannot be kept; give each provider a `price` in gateway.yaml")
    if max_cost is not None and cost and round(cost, 9) > max_cost:
        raise UsageError(f"That is more than --max-cost {max_cost:g}, so nothing was spent.")
    if cost != 0 and not yes and sys.stdin.isatty() and sys.stderr.isatty():
        print("Go ahead? [y/N] ", end="", file=sys.stderr, flush=True)
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise UsageError("Nothing was spent.")


async def _first_choices(
    tenant: Tenant, request: RankRequest, pipeline: str, options: RunOptions
) -> AsyncIterator[tuple[ManagedProvider, Job]]:
    context = new_context(RankCall(tenant, request, options), pipeline, RunState())
    chosen = tenant.policy.pipelines[pipeline]
    try:
        chosen.check_request(context)
    except BadRequest:  # The run would spend nothing either.
        return
    for stage in chosen.stages:
        for managed, job in await stage.planned_jobs(request.candidates, context):
            if not (managed.skip_reason(request.private) or managed.start_failure):
                yield managed, job
                break
