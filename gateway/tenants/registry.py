"""The tenants in service, and the providers that they share."""

import asyncio
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace

from gateway.tenants.config.loading import Config
from gateway.tenants.config.settings import KeyVariables
from gateway.tenants.directory import TenantDirectory
from policies.policy import Policy
from policies.ranker import Tenant
from policies.run.context import Services
from providers.resilience.managed import ManagedProvider
from providers.settings import ProviderSettings

GRACE_S = 5.0
"""A replaced provider outlives the longest deadline of the requests that still hold it by this."""


class TenantRegistry:
    def __init__(
        self,
        config: Config,
        make_provider: Callable[[str, ProviderSettings], ManagedProvider],
        make_services: Callable[[str, Policy, Mapping[str, ManagedProvider]], Services],
        with_published: Callable[[Tenant], Tenant],
    ) -> None:
        self._with_published = with_published
        self._make_provider = make_provider
        self._make_services = make_services
        self._pool: dict[tuple[str, ProviderSettings], ManagedProvider] = {}
        self._users: Counter[ManagedProvider] = Counter()
        """How many tenants in service use each."""
        self._retiring: dict[ManagedProvider, asyncio.Task[None]] = {}
        self._longest_deadline_ms = 0.0
        self._was_ready = False
        self.config = config
        """What is in force, and the mistakes in edits that were refused."""
        tenants = [self.build(name, policy) for name, policy in config.policies.items()]
        self.tenants = TenantDirectory(tenants, config.settings.admin_key_env)
        for tenant in tenants:
            self._hold(tenant)

    @property
    def managed_providers(self) -> set[ManagedProvider]:
        """The providers that some policy uses."""
        return {one for one, users in self._users.items() if users and one.settings.enabled}

    def is_ready(self) -> bool:
        """Whether every provider has started, or failed to and can be done without.

        One that a later edit adds cannot undo that, or a mistyped model name would take every
        replica out of service at once.
        """
        self._was_ready = self._was_ready or (
            all(managed.ready or managed.start_failure for managed in self.managed_providers)
            and not any(map(lacks_a_provider, self.tenants.by_name.values()))
        )
        return self._was_ready

    async def start(self) -> None:
        await asyncio.gather(*(managed.start() for managed in self.managed_providers))
        self.is_ready()

    async def close(self) -> None:
        for task in self._retiring.values():
            task.cancel()
        await asyncio.gather(
            *(managed.close() for managed in [*self._pool.values(), *self._retiring])
        )

    def providers_for(self, policy: Policy) -> dict[str, ManagedProvider]:
        """As gateway.yaml has them now. New ones are not yet started."""
        settings = self.config.settings.providers
        return {name: self._provider(name, settings[name]) for name in policy.providers_used()}

    def build(self, name: str, policy: Policy) -> Tenant:
        return Tenant(name, policy, self._make_services(name, policy, self.providers_for(policy)))

    def put(self, tenant: Tenant, keys_env: KeyVariables) -> None:
        self._release(tenant.name)
        self._hold(tenant)
        self.tenants.put(self._with_published(tenant), keys_env)

    def remove(self, name: str) -> None:
        self._release(name)
        self.tenants.remove(name)

    def successors(self, tenant: Tenant) -> dict[str, ManagedProvider]:
        """Its providers that gateway.yaml has changed only in how they are called, as they are now.

        These apply whatever the tenant's file says: a mistake there must not shield it from
        `enabled: false`, a lower cap or its removal from `tenants`.
        """
        found = {}
        for name, old in tenant.services.providers.items():
            settings = self.config.settings.providers.get(name)
            if settings and not settings.allows(tenant.name):
                settings = settings.model_copy(update={"enabled": False})
            new = self._provider(name, settings) if settings else old
            lost_price = old.settings.known_price() and not new.settings.known_price()
            if new is not old and new.fingerprint == old.fingerprint and not lost_price:
                found[name] = new
        return found

    def swap_providers(self, tenant: Tenant, providers: Mapping[str, ManagedProvider]) -> None:
        services = replace(tenant.services, providers={**tenant.services.providers, **providers})
        self.put(replace(tenant, services=services), self.tenants.keys_env[tenant.name])

    def retire_unused(self, but: Collection[ManagedProvider]) -> None:
        """Close them, once the requests that hold them have ended."""
        for key, provider in list(self._pool.items()):
            if not self._users[provider] and provider not in but:
                del self._pool[key], self._users[provider]
                self._retiring[provider] = asyncio.create_task(self._retire(provider))

    def _provider(self, name: str, settings: ProviderSettings) -> ManagedProvider:
        key = (name, settings)
        if key not in self._pool:
            self._pool[key] = self._make_provider(*key)
        return self._pool[key]

    def _hold(self, tenant: Tenant) -> None:
        for provider in tenant.services.providers.values():
            self._users[provider] += 1
            provider.add_tenant(tenant.name)

    def _release(self, name: str) -> None:
        if old := self.tenants.by_name.get(name):
            self._users.subtract(old.services.providers.values())
            deadlines = map(old.policy.pipeline_deadline_ms, old.policy.pipelines)
            self._longest_deadline_ms = max(self._longest_deadline_ms, *deadlines)

    async def _retire(self, provider: ManagedProvider) -> None:
        await asyncio.sleep(self._longest_deadline_ms / 1000 + GRACE_S)
        await provider.close()
        del self._retiring[provider]


def unready(providers: Iterable[ManagedProvider]) -> list[ManagedProvider]:
    return [one for one in providers if one.settings.enabled and not one.ready]


def lacks_a_provider(tenant: Tenant) -> bool:
    needed = tenant.policy.providers_needed()
    return bool(unready(tenant.services.providers[name] for name in needed))
