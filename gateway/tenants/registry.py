"""The providers and tenants in service, kept in step with the configuration."""

import asyncio
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import structlog

from gateway.tenants.config.checks import key_mistakes, open_tenants, unset_key
from gateway.tenants.config.loading import Config, load_config
from gateway.tenants.config.watch import Snapshot, next_edit
from gateway.tenants.tenant import Tenant, Tenants
from policies.context import Services
from policies.policy import Policy
from providers.resilience.managed import ManagedProvider
from providers.settings import ProviderSettings

log = structlog.get_logger()

# A replaced provider outlives the longest deadline of the requests that still hold it by this.
GRACE_S = 5.0
# A reload waits this long for new providers. Tenants that need slower ones switch later.
MAX_START_WAIT_S = 5.0


class TenantRegistry:
    def __init__(
        self,
        config: Config,
        make_guard: Callable[[str, ProviderSettings], ManagedProvider],
        make_services: Callable[[str, Policy, Mapping[str, ManagedProvider]], Services],
    ) -> None:
        self._make_guard = make_guard
        self._make_services = make_services
        self._pool: dict[tuple[str, ProviderSettings], ManagedProvider] = {}
        self._awaited: dict[ManagedProvider, bool] = {}
        """The providers that an edit is waiting for, and whether each had failed to start."""
        self._retiring: dict[ManagedProvider, asyncio.Task[None]] = {}
        self._was_ready = False
        self.config = config
        self.tenants = Tenants()
        self.tenants = self._build_tenants(config)

    @property
    def guards(self) -> set[ManagedProvider]:
        """The providers that some policy uses."""
        return {guard for guard in _guards_of(self.tenants) if guard.settings.enabled}

    def is_ready(self) -> bool:
        """Whether every provider has started, or failed to and can be done without.

        One that a later edit adds cannot undo that, or a mistyped model name would take every
        replica out of service at once.
        """
        self._was_ready = self._was_ready or (
            all(guard.ready or guard.start_failure for guard in self.guards)
            and not any(map(_lacks_a_provider, self.tenants.by_name.values()))
        )
        return self._was_ready

    async def start(self) -> None:
        await asyncio.gather(*(guard.start() for guard in self.guards))
        self.is_ready()

    async def close(self) -> None:
        for task in self._retiring.values():
            task.cancel()
        await asyncio.gather(*(guard.close() for guard in [*self._pool.values(), *self._retiring]))

    async def watch_config(self, folder: Path, host: str) -> None:
        """Reload after every edit, and when a provider that one waits for starts or fails."""
        known: Snapshot = {}  # Unlike any real state, so that no edit during start-up is missed.
        while True:
            known = await next_edit(folder, self.config.files, known, self._has_news)
            try:
                config = await asyncio.to_thread(load_config, folder, self.config.settings)
                await self._reload(config, host)
            except Exception:
                log.exception("reload failed; the last good configuration stays")

    def _has_news(self) -> bool:
        return any(
            guard.ready or bool(guard.start_failure) != had_failed
            for guard, had_failed in self._awaited.items()
        )

    async def _reload(self, config: Config, host: str) -> None:
        self._awaited = {}
        before, known = self.tenants, set(self._pool.values())
        for name, policy in list(config.policies.items()):
            if unset := list(unset_key(config, name, policy)):
                config.refuse(name, unset)
        by_tenant = {name: self._guards_for(one, config) for name, one in config.policies.items()}
        wanted = {guard for guards in by_tenant.values() for guard in guards.values()}
        await _start_briefly(wanted - known)
        for name, guards in by_tenant.items():
            self._hold_back(name, guards.values(), config)

        # Judged with the tenants that stay as they were, whose keys the edit may have given away.
        policies = {one.name: one.policy for one in self._staying(config)} | config.policies
        unsafe = [*open_tenants(config, policies, host), *key_mistakes(config, policies)]
        if unsafe or not policies:
            config.mistakes.setdefault(None, []).extend(unsafe)
            config.settings, config.policies = self.config.settings, self.config.policies
            tenants = before
        else:
            tenants = self._build_tenants(config)
            await _start_briefly(_guards_of(tenants) - known - wanted)

        for mistake in config.all_mistakes():
            log.error("edit refused; the last good version stays", mistake=str(mistake))
        self.config, self.tenants = config, tenants
        for name, tenant in tenants.by_name.items():
            old = before.by_name.get(name)
            if old is None or old.policy.version != tenant.policy.version:
                log.info("policy loaded", tenant=name, policy_version=tenant.policy.version)
        self._retire_all_but(_guards_of(tenants) | wanted, before)

    def _hold_back(self, name: str, guards: Collection[ManagedProvider], config: Config) -> None:
        """Keep a working tenant as it is, until the providers that an edit gave it have started."""
        old = self.tenants.by_name.get(name)
        if old is None or _lacks_a_provider(old):
            return
        working = {guard.name for guard in old.services.providers.values() if guard.ready}
        wanted = config.policies[name].providers_needed() | working
        if unready := [guard for guard in guards if guard.name in wanted and _is_unready(guard)]:
            self._awaited |= {guard: bool(guard.start_failure) for guard in unready}
            advice = "it is tried again until it starts or its entry changes"
            mistakes = [
                config.locate(None, ("providers", one.name), f"{one.start_failure}; {advice}")
                for one in unready
                if one.start_failure
            ]
            config.refuse(name, mistakes)

    def _staying(self, config: Config) -> list[Tenant]:
        return [old for name, old in self.tenants.by_name.items() if name in config.mistakes]

    def _guard(self, name: str, config: Config) -> ManagedProvider:
        key = (name, config.settings.providers[name])
        if key not in self._pool:
            self._pool[key] = self._make_guard(*key)
        return self._pool[key]

    def _guards_for(self, policy: Policy, config: Config) -> dict[str, ManagedProvider]:
        return {name: self._guard(name, config) for name in policy.providers_used()}

    def _build_tenants(self, config: Config) -> Tenants:
        """The tenants of a configuration. One whose edit was refused stays as it was."""

        def tenant(name: str, policy: Policy) -> Tenant:
            guards = self._guards_for(policy, config)
            return Tenant(name, policy, self._make_services(name, policy, guards))

        def kept_up(old: ManagedProvider) -> ManagedProvider:
            """A tenant's mistake must not shield it from `enabled: false` or a lower cap."""
            new = self._guard(old.name, config) if old.name in config.settings.providers else old
            lost_price = old.settings.known_price() and not new.settings.known_price()
            return new if new.fingerprint == old.fingerprint and not lost_price else old

        def as_it_was(old: Tenant) -> Tenant:
            guards = {name: kept_up(guard) for name, guard in old.services.providers.items()}
            services = replace(old.services, providers=guards)
            return replace(old, services=services, stale=bool(config.mistakes[old.name]))

        current = [tenant(name, policy) for name, policy in config.policies.items()]
        stale = map(as_it_was, self._staying(config))
        return Tenants([*current, *stale], config.settings.admin_key_env)

    def _retire_all_but(self, kept: Collection[ManagedProvider], users: Tenants) -> None:
        for key, guard in list(self._pool.items()):
            if guard not in kept:
                del self._pool[key]
                self._retiring[guard] = asyncio.create_task(self._retire(guard, users))

    async def _retire(self, guard: ManagedProvider, users: Tenants) -> None:
        policies = [tenant.policy for tenant in users.by_name.values()]
        longest_ms = max(one.deadline_ms_of(name) for one in policies for name in one.pipelines)
        await asyncio.sleep(longest_ms / 1000 + GRACE_S)
        await guard.close()
        del self._retiring[guard]


def _guards_of(tenants: Tenants) -> set[ManagedProvider]:
    return {guard for one in tenants.by_name.values() for guard in one.services.providers.values()}


def _is_unready(guard: ManagedProvider) -> bool:
    return guard.settings.enabled and not guard.ready


def _lacks_a_provider(tenant: Tenant) -> bool:
    return any(
        _is_unready(tenant.services.providers[name]) for name in tenant.policy.providers_needed()
    )


async def _start_briefly(guards: Iterable[ManagedProvider]) -> None:
    """Those that take longer go on starting in the background."""
    with suppress(TimeoutError):
        async with asyncio.timeout(MAX_START_WAIT_S):
            await asyncio.gather(*(guard.start() for guard in guards if guard.settings.enabled))
