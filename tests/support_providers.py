"""Providers as the gateway manages them, with an in-memory ledger and limiter."""

import time
from collections import defaultdict
from contextlib import asynccontextmanager

import limits
from pydantic import TypeAdapter

from providers.errors import OverBudget
from providers.registry import BUILT_IN, AnyProvider
from providers.resilience.managed import ManagedProvider
from providers.scheduling.inference import InferenceScheduler
from providers.settings import Resources

_SETTINGS = TypeAdapter(dict[str, AnyProvider])


class MemoryLedger:
    """Keeps each budget's lowest cap, as if no period ever ended."""

    def __init__(self):
        self.charges = []
        self.spent = defaultdict(float)
        """By scope, with what is reserved."""

    async def reserve(self, budgets, amount_usd, *, background=False):
        for scope, caps in budgets:
            if any(self.spent[scope] + amount_usd > cap for _, cap in caps if cap is not None):
                raise OverBudget(f"the budget of {scope} is spent")
        reservation = _Reservation(self.spent, budgets)
        reservation.settle(amount_usd)
        return reservation

    def record(self, charge):
        self.charges.append(charge)


class _Reservation:
    def __init__(self, spent, budgets):
        self._spent, self._budgets, self._held = spent, budgets, 0.0

    def settle(self, cost_usd):
        for budget in self._budgets:
            self._spent[budget.scope] += cost_usd - self._held
        self._held = cost_usd


class MemoryLimiter:
    """A moving window for each scope, with no share kept for live traffic or other tenants."""

    def __init__(self):
        self._windows = limits.strategies.MovingWindowRateLimiter(limits.storage.MemoryStorage())

    async def take(self, scope, rate, *, background=False, tenant=None):
        limit = limits.parse(rate)
        if self._windows.hit(limit, scope):
            return 0.0
        return max(self._windows.get_window_stats(limit, scope).reset_time - time.time(), 1e-3)


def provider_settings(written=None):
    """By name, the built-in providers and those written as in gateway.yaml."""
    return _SETTINGS.validate_python(BUILT_IN | (written or {}))


@asynccontextmanager
async def started_providers(settings, ledger=None):
    """By name, a `ManagedProvider` that has started, or failed to, for each of these settings."""
    scheduler, ledger, limiter = InferenceScheduler(1), ledger or MemoryLedger(), MemoryLimiter()
    providers = {
        name: ManagedProvider(name, one, one.build(Resources(scheduler)), ledger, limiter)
        for name, one in settings.items()
    }
    try:
        for managed in providers.values():
            if managed.settings.enabled:
                await managed.start()
        yield providers
    finally:
        for managed in providers.values():
            await managed.close()
        scheduler.close()
