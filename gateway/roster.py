"""The providers and tenants in service, kept in step with the configuration."""

import asyncio
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path

import structlog

from gateway.config.loading import Config, load_config
from gateway.config.review import key_mistakes, open_tenants, unset_key
from gateway.config.watch import Snapshot, next_edit
from gateway.tenants import Tenant, Tenants
from policies.context import Services
from policies.policy import Policy
from providers.resilience.guard import Guard
from providers.settings import ProviderSettings

log = structlog.get_logger()

# A replaced provider outlives the longest deadline of the requests that still hold it by this.
GRACE_S = 5.0
# A reload waits this long for a new model, while the old policies go on serving.
LONGEST_START_S = 120.0


class Roster:
    def __init__(
        self,
        config: Config,
        make_guard: Callable[[str, ProviderSettings], Guard],
        make_services: Callable[[str, Policy, Mapping[str, Guard]], Services],
    ) -> None:
        self._make_guard = make_guard
        self._make_services = make_services
        self._retiring: dict[Guard, asyncio.Task[None]] = {}
        self._was_ready = False
        self.config = config
        self.tenants = Tenants()
        self.tenants = self._staff(config)

    @property
    def guards(self) -> set[Guard]:
        """The providers that some policy uses."""
        return _guards_of(self.tenants)

    def is_ready(self) -> bool:
        """Whether every provider has started. One that a later edit adds cannot undo that,
        or a mistyped model name would take every replica out of service at once."""
        self._was_ready = self._was_ready or all(guard.ready for guard in self.guards)
        return self._was_ready

    async def start(self) -> None:
        await _start(self.guards)
        self.is_ready()

    async def close(self) -> None:
        for task in self._retiring.values():
            task.cancel()
        await asyncio.gather(*(guard.close() for guard in {*self.guards, *self._retiring}))

    async def follow(self, folder: Path, host: str) -> None:
        """Reload after every edit, for ever."""
        known: Snapshot = {}  # Unlike any real state, so that no edit during start-up is missed.
        while True:
            known = await next_edit(folder, self.config.files, known)
            try:
                config = await asyncio.to_thread(load_config, folder, self.config.settings)
                await self._reload(config, host)
            except Exception:
                log.exception("reload failed; the last good configuration stays")

    async def _reload(self, config: Config, host: str) -> None:
        for name, policy in list(config.policies.items()):
            if unset := list(unset_key(config, name, policy)):
                config.refuse(name, unset)
        before, tenants = self.tenants, self._staff(config)
        policies = {name: tenant.policy for name, tenant in tenants.by_name.items()}
        unsafe = [*open_tenants(config, policies, host), *key_mistakes(config, policies)]
        if unsafe or not policies:
            config.mistakes.setdefault(None, []).extend(unsafe)
            config.settings, config.policies = self.config.settings, self.config.policies
            tenants = before

        held = _guards_of(before)
        new = _guards_of(tenants) - held
        await asyncio.wait([asyncio.create_task(_start(new))], timeout=LONGEST_START_S)
        working = [self._working(tenant, config) for tenant in tenants.by_name.values()]
        tenants = Tenants(working, config.settings.admin_key_env)
        for mistake in config.all_mistakes():
            log.error("edit refused; the last good version stays", mistake=str(mistake))
        self.config, self.tenants = config, tenants
        for name, tenant in tenants.by_name.items():
            if (
                name not in before.by_name
                or before.by_name[name].policy.version != tenant.policy.version
            ):
                log.info("policy loaded", tenant=name, policy_version=tenant.policy.version)
        for guard in (held | new) - _guards_of(tenants):
            self._retiring[guard] = asyncio.create_task(self._retire(guard, before))

    def _working(self, tenant: Tenant, config: Config) -> Tenant:
        """The tenant as it was, if it worked and an edit gave it a provider that cannot start."""
        old = self.tenants.by_name.get(tenant.name)
        if old is None or _failing(old) or not (failing := _failing(tenant)):
            return tenant
        advice = "mend that, and save this file again"
        config.refuse(
            tenant.name,
            [
                config.locate(None, ("providers", one.name), f"{one.start_failure}; {advice}")
                for one in failing
            ],
        )
        return replace(old, stale=True)

    def _staff(self, config: Config) -> Tenants:
        """The tenants of a configuration. One whose file has mistakes stays as it was."""
        running = {(guard.name, guard.settings): guard for guard in self.guards}

        def guard_for(name: str) -> Guard:
            key = (name, config.settings.providers[name])
            if key not in running:
                running[key] = self._make_guard(*key)
            return running[key]

        def tenant(name: str, policy: Policy) -> Tenant:
            guards = {provider: guard_for(provider) for provider in policy.providers_used()}
            return Tenant(name, policy, self._make_services(name, policy, guards))

        def kept_up(old: Guard) -> Guard:
            """A tenant's mistake must not shield it from `enabled: false` or a lower cap."""
            new = guard_for(old.name) if old.name in config.settings.providers else old
            lost_price = old.settings.known_price() and not new.settings.known_price()
            return new if new.fingerprint == old.fingerprint and not lost_price else old

        def as_it_was(old: Tenant) -> Tenant:
            guards = {name: kept_up(guard) for name, guard in old.services.providers.items()}
            return replace(old, services=replace(old.services, providers=guards), stale=True)

        current = [tenant(name, policy) for name, policy in config.policies.items()]
        stale = [
            as_it_was(old) for name, old in self.tenants.by_name.items() if name in config.mistakes
        ]
        return Tenants(current + stale, config.settings.admin_key_env)

    async def _retire(self, guard: Guard, users: Tenants) -> None:
        policies = [tenant.policy for tenant in users.by_name.values()]
        longest_ms = max(one.deadline_ms_of(name) for one in policies for name in one.pipelines)
        await asyncio.sleep(longest_ms / 1000 + GRACE_S)
        await guard.close()
        del self._retiring[guard]


def _guards_of(tenants: Tenants) -> set[Guard]:
    return {
        guard
        for tenant in tenants.by_name.values()
        for guard in tenant.services.providers.values()
        if guard.settings.enabled
    }


def _failing(tenant: Tenant) -> list[Guard]:
    return [guard for guard in tenant.services.providers.values() if guard.start_failure]


async def _start(guards: Iterable[Guard]) -> None:
    await asyncio.gather(*(guard.start() for guard in guards))
