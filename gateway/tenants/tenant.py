"""Tenants in service, and the keys that tell them apart."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass

from gateway.tenants.config.settings import secret
from policies.context import Services
from policies.policy import Policy
from providers.allowances import Budget


@dataclass(frozen=True)
class Tenant:
    """One version of a tenant. A request keeps the one it began with through any reload."""

    name: str
    policy: Policy
    services: Services
    stale: bool = False
    """True if its file has since been edited and has mistakes."""

    @property
    def budgets(self) -> list[Budget]:
        caps = self.policy.budget_usd
        return [Budget(f"tenant:{self.name}", caps)] if caps else []


class Tenants:
    def __init__(self, tenants: Iterable[Tenant] = (), admin_key_env: str | None = None) -> None:
        self.by_name = {tenant.name: tenant for tenant in tenants}
        # Looking up digests leaks nothing about a key through timing.
        self._by_key = {
            _digest(key): tenant
            for tenant in self.by_name.values()
            for variable in tenant.policy.api_keys_env
            if (key := secret(variable))
        }
        admin_key = secret(admin_key_env)
        self._admin = _digest(admin_key) if admin_key else None
        only, *others = self.by_name.values() or [None]
        self.keyless = only if only and not others and not only.policy.api_keys_env else None
        """The tenant that needs no key, if there is one."""

    def with_key(self, key: str) -> Tenant | None:
        return self.keyless or self._by_key.get(_digest(key))

    def is_admin(self, key: str) -> bool:
        return _digest(key) == self._admin


def _digest(key: str) -> bytes:
    return hashlib.sha256(key.encode(errors="replace")).digest()
