"""Forecasts what a command's rankings will cost, and holds them to `--max-cost`."""

import sys
from collections.abc import AsyncIterator, Iterable
from dataclasses import dataclass

from gateway.environment.errors import UsageError
from policies.errors import BadRequest
from policies.ranker import RankCall, new_context
from policies.run.state import RunState
from providers.base import Job
from providers.billing.pricing import in_dollars, total_cost
from providers.resilience.managed import ManagedProvider


@dataclass
class CostCap:
    max_cost: float | None
    yes: bool = False
    """True to spend without asking."""
    spent: float = 0.0

    async def approve(self, runs: Iterable[tuple[RankCall, str]]) -> None:
        """Print a forecast for calls and their pipelines. Raises `UsageError` to refuse them.

        It supposes that nothing is cached, and that each stage's first choice answers.
        """
        runs = list(runs)
        self.confirm(f"{len(runs):,} ranking{'s' * (len(runs) != 1)}", await forecast(runs))

    def confirm(self, work: str, costs: dict[str, float | None]) -> None:
        """As `approve`, for any work whose cost is known by provider."""
        print(f"Forecast for {work}: {_describe(costs)}.", file=sys.stderr)
        nothing = "nothing more" if self.spent else "nothing"
        cost, limit = total_cost(costs.values()), self.max_cost
        if limit is not None and cost is None:
            raise UsageError(
                "--max-cost cannot be kept; give each provider a `price` in gateway.yaml"
            )
        if limit is not None and cost and round(self.spent + cost, 9) > limit:
            raise UsageError(f"That is more than --max-cost {limit:g}, so {nothing} was spent.")
        if cost != 0 and not self.yes and sys.stdin.isatty() and sys.stderr.isatty():
            print("Go ahead? [y/N] ", end="", file=sys.stderr, flush=True)
            if sys.stdin.readline().strip().lower() not in ("y", "yes"):
                raise UsageError(f"{nothing.capitalize()} was spent.")

    def charge(self, cost_usd: float | None) -> None:
        """Add a real cost, and stop the command if that passes the limit."""
        if cost_usd is None and self.max_cost is not None:  # A fallback, which no forecast covers.
            raise UsageError(
                "Stopped: a provider with no known price was called, so --max-cost cannot be kept; "
                "give it a `price` in gateway.yaml."
            )
        self.spent += cost_usd or 0.0
        if self.max_cost is not None and round(self.spent, 9) > self.max_cost:
            raise UsageError(f"Stopped at ${self.spent:.4f}, past --max-cost {self.max_cost:g}.")


async def forecast(runs: Iterable[tuple[RankCall, str]]) -> dict[str, float | None]:
    """The dollars that each paid provider would bill; None where its price is unknown."""
    costs: dict[str, float | None] = {}
    for call, pipeline in runs:
        async for provider, cost in _expected_costs(call, pipeline):
            costs[provider] = total_cost([costs.get(provider, 0.0), cost])
    return costs


def likely_cost(managed: ManagedProvider, job: Job) -> float | None:
    provider, price = managed.provider, managed.settings.known_price()
    if price is None or price.free:
        return 0.0 if price else None
    parts = map(job.part, provider.split(job))
    return total_cost([price.of(provider.likely_usage(part)) for part in parts])


def _describe(costs: dict[str, float | None]) -> str:
    shares = ", ".join(f"{name} {in_dollars(cost)}" for name, cost in costs.items())
    if (total := total_cost(costs.values())) is None:
        return f"not all prices are known ({shares})"
    return f"about {in_dollars(total)} ({shares})" if shares else "free"


async def _expected_costs(call: RankCall, pipeline: str) -> AsyncIterator[tuple[str, float | None]]:
    """Yield the provider and dollars of each paid stage; None for an unknown price."""
    request, context = call.request, new_context(call, pipeline, RunState())
    chosen = call.tenant.policy.pipelines[pipeline]
    try:
        chosen.check_request(context)
    except BadRequest:  # The run would spend nothing either.
        return
    for stage in chosen.stages:
        for managed, job in await stage.planned_jobs(request.candidates, context):
            if managed.skip_reason(request.private) or managed.start_failure:
                continue
            if (cost := likely_cost(managed, job)) != 0:
                yield managed.name, cost
            break
