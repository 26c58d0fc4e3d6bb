"""What running requests through pipelines will cost, told before anything is spent."""

import sys
from collections.abc import AsyncIterator, Iterable
from dataclasses import dataclass, field
from typing import Annotated

from cyclopts import Parameter, validators

from gateway.ranking.request import RankRequest
from gateway.ranking.run import Occasion
from gateway.tenants import Tenant
from policies.errors import BadRequest
from policies.fields import TEXT_FIELDS, documents_of
from policies.stages.score import Score
from providers.base import Job
from providers.resilience.guard import Guard

Plan = tuple[RankRequest, str, Occasion]
"""What to run, with the pipeline's name in the middle."""

Yes = Annotated[bool, Parameter(name=["--yes", "-y"], help="Spend without asking first.")]
MaxCost = Annotated[
    float | None,
    Parameter(
        validator=validators.Number(gte=0), help="Refuse to spend more than this many US dollars."
    ),
]


@dataclass
class Forecast:
    """Supposes that nothing is cached, and that each stage's first choice answers."""

    runs: int = 0
    by_provider: dict[str, float | None] = field(default_factory=dict)
    """Dollars, for the providers that charge. None where the price is not known."""

    @property
    def cost_usd(self) -> float | None:
        costs = self.by_provider.values()
        return None if None in costs else sum(filter(None, costs), 0.0)

    def __str__(self) -> str:
        shares = ", ".join(f"{name} {dollars(cost)}" for name, cost in self.by_provider.items())
        if self.cost_usd is None:
            return f"Forecast for {self.runs:,} rankings: not all prices are known ({shares})."
        total = f"about {dollars(self.cost_usd)} ({shares})" if shares else "free"
        return f"Forecast for {self.runs:,} rankings: {total}."


async def forecast(tenant: Tenant, plans: Iterable[Plan]) -> Forecast:
    """The tenant's providers must have started."""
    result = Forecast()
    for plan in plans:
        result.runs += 1
        async for guard, job in _first_choices(tenant, *plan):
            provider, price = guard.provider, guard.settings.known_price()
            if price and price.free:
                continue
            for positions in provider.split(job):
                cost = price.of(provider.likely_usage(job.part(positions))) if price else None
                so_far = result.by_provider.get(guard.name, 0.0)
                result.by_provider[guard.name] = (
                    None if cost is None or so_far is None else so_far + cost
                )
    return result


def agree_to(expected: Forecast, *, yes: bool, max_cost: float | None) -> None:
    """Print the forecast, and raise `BadRequest` unless the spending may go ahead."""
    print(expected, file=sys.stderr)
    cost = expected.cost_usd
    if max_cost is not None and cost is None:
        raise BadRequest("--max-cost cannot be kept; give each provider a `price` in gateway.yaml")
    if max_cost is not None and cost and round(cost, 9) > max_cost:
        raise BadRequest(f"That is more than --max-cost {max_cost:g}, so nothing was spent.")
    if cost != 0 and not yes and sys.stdin.isatty() and sys.stderr.isatty():
        print("Go ahead? [y/N] ", end="", file=sys.stderr, flush=True)
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise BadRequest("Nothing was spent.")


def dollars(cost: float | None) -> str:
    if cost is None:
        return "unknown"
    return f"${cost:,.2f}" if cost >= 0.1 or not cost else f"${cost:.6f}".rstrip("0")


async def _first_choices(
    tenant: Tenant, request: RankRequest, pipeline: str, occasion: Occasion
) -> AsyncIterator[tuple[Guard, Job]]:
    for stage in tenant.policy.pipelines[pipeline].stages if request.query.strip() else ():
        if not isinstance(stage, Score):
            continue
        for guard in (tenant.services.providers[name] for name in stage.providers):
            if not guard.settings.enabled or guard.start_failure:
                continue
            if request.private and guard.provider.remote:
                continue
            names = occasion.fields or stage.fields or guard.provider.fields or TEXT_FIELDS
            every = await documents_of(request.candidates[: stage.depth], names)
            if documents := list(filter(None, every)):
                job = Job(request.query, documents, deadline=0, context=request.user.context)
                limits = filter(None, (stage.max_tokens_per_doc, occasion.max_tokens_per_doc))
                job.max_tokens_per_doc = min(limits, default=None)
                job.prompt = stage.prompt or stage.prompt_file
                yield guard, job
                break
