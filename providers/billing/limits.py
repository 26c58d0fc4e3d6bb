"""Budgets and rate limits: how they are written, and the services that enforce them."""

import math
from collections.abc import Sequence
from typing import Annotated, NamedTuple, Protocol

from pydantic import AfterValidator

from providers.billing.pricing import Dollars
from providers.schema import Settings


class Caps(Settings):
    """The most to spend in each calendar period, in US dollars. Periods follow UTC."""

    hour: Dollars | None = None
    day: Dollars | None = None
    month: Dollars | None = None


# A scope names the owner of a budget or rate limit, as `KIND:NAME`. Scopes are stored.


def tenant_scope(tenant: str) -> str:
    return f"tenant:{tenant}"


def provider_scope(provider: str) -> str:
    return f"provider:{provider}"


def experiment_scope(tenant: str, experiment: str) -> str:
    return f"experiment:{tenant}/{experiment}"


def parse_scope(scope: str) -> tuple[str, str]:
    """Split a scope into its kind and name."""
    kind, _, name = scope.partition(":")
    return kind, name


class Budget(NamedTuple):
    scope: str
    caps: Caps


class Charge(NamedTuple):
    """One call to a provider, as it is accounted for."""

    tenant: str
    pipeline: str
    provider: str
    cost_usd: float | None
    """None if the provider has no known price."""
    estimated: bool = False
    background: bool = False


class Reservation(Protocol):
    def settle(self, cost_usd: float) -> None:
        """Spend this much and free the rest. Called once, also from cancelled tasks."""


class Ledger(Protocol):
    async def reserve(
        self, budgets: Sequence[Budget], amount_usd: float, *, background: bool = False
    ) -> Reservation:
        """Hold an amount in all of the budgets or in none, even when cancelled.

        Background work leaves part of each budget to live traffic. Raises `OverBudget`.
        """

    def record(self, charge: Charge) -> None:
        """Add a call to the usage figures, without waiting."""


def _valid_rate(rate: str) -> str:
    import limits  # Slow to import, and most configurations set no rate.

    try:
        first, *others = limits.parse_many(rate)
        valid = first.amount > 0 and not others
    except ValueError:
        valid = False
    if not valid:
        raise ValueError("write one rate, like 200/second, 1000/minute or 50000/day")
    return rate


Rate = Annotated[str, AfterValidator(_valid_rate)]


class RateLimiter(Protocol):
    async def take(
        self, scope: str, rate: Rate, *, background: bool = False, tenant: str | None = None
    ) -> float:
        """Count one request and return 0, or refuse it and return the seconds until one fits.

        Background work leaves part of the rate to live traffic. Give `tenant` where tenants share
        the scope, to keep each `within_fair_share`.
        """


MAX_HELD_PER_FREE = 6


def within_fair_share(held: int, free: int) -> bool:
    """Whether a tenant that holds this much of a shared limit may take one more.

    This is a dynamic threshold, as in a network switch's shared buffer. Busy tenants end up with
    equal shares, and part of the limit stays free, so that a quiet tenant need not wait.
    """
    return held < MAX_HELD_PER_FREE * free


def max_fair_share(limit: int) -> int:
    """The most that `within_fair_share` lets one tenant hold."""
    return math.ceil(limit * MAX_HELD_PER_FREE / (MAX_HELD_PER_FREE + 1))
