"""Puts edits to the configuration into force, each file by itself.

What restricts applies at once: a revoked key, or a new rule that hides items. What a
half-written file could cause waits until the file has settled.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable
from dataclasses import replace
from pathlib import Path

import structlog

from gateway.tenants.config.checks import EDITOR_KEYS_PLACE, KEYS_PLACE, editors_key, shared_key
from gateway.tenants.config.loading import Owner, no_tenants
from gateway.tenants.config.settings import GatewaySettings, KeyVariables, secret
from gateway.tenants.config.watch import ConfigWatcher, Edit
from gateway.tenants.keys import editor_keys_refusal, keys_left, refused_keys
from gateway.tenants.registry import TenantRegistry, lacks_a_provider
from gateway.tenants.starter import ProviderStarter
from policies.errors import ConfigIssue
from policies.policy import Policy
from providers.resilience.managed import ManagedProvider
from providers.scheduling.yielding import TURN_S

SETTLE_S = 2.5
"""How long a file that may be truncated must stay unchanged."""
QUIET_S = 0.65
"""The same for a file that is new, gone or has mistakes, as files are while being saved."""
MAX_START_WAIT_S = 5.0
"""How long an edit waits for a provider that the tenant can do without, or has never had."""
MAX_CATCH_UP_S = 20.0

log = structlog.get_logger()


class Reloader:
    def __init__(self, registry: TenantRegistry, folder: Path) -> None:
        self._registry = registry
        self._config = registry.config
        self._tenants = registry.tenants
        self._folder = folder
        self._watcher = ConfigWatcher(registry.config, folder)
        self._is_waiting = False
        """Whether the passing of time alone will change what becomes of some edit."""
        self._starter = ProviderStarter(on_started=self._watcher.news.set)
        self._behind: set[str] = set()
        """Tenants that have yet to follow a change to their providers' entries."""

    async def catch_up(self) -> None:
        """Apply what was edited since the configuration was read, which may be long ago."""
        ends = time.monotonic() + MAX_CATCH_UP_S
        await self._step()
        while (self._watcher.is_busy or self._is_waiting) and time.monotonic() < ends:
            await self._step()

    async def run(self) -> None:
        try:
            while True:
                await self._step()
        finally:
            self._watcher.close()
            self._starter.close()

    async def _step(self) -> None:
        try:
            has_news = await self._watcher.wait()
            if has_news or self._is_waiting or self._starter.has_news():
                await self._apply()
        except Exception:
            log.exception("reload failed; the last good configuration stays")

    async def _apply(self) -> None:
        self._is_waiting = False
        self._starter.wanted.clear()
        edits = self._watcher.edits
        if None in edits:
            await self._apply_settings(edits[None])
        async for name in _in_turns(list(self._behind)):
            self._update_providers(name)
        await self._apply_tenants()
        if not self._watcher.is_reading:
            self._registry.retire_unused(but=self._starter.wanted)

    async def _apply_tenants(self) -> None:
        edits = self._watcher.edits
        of_tenants = {name: edit for name, edit in edits.items() if name is not None}
        present = {name: edit for name, edit in of_tenants.items() if edit.paths}
        leaving = {
            name
            for name, edit in of_tenants.items()
            if not edit.paths and self._has_been_unchanged(edit, QUIET_S)
        }
        wanted = {name: self._keys_wanted(name, edit) for name, edit in present.items()}
        changes = {
            name: keys
            for name, keys in wanted.items()
            if name in self._tenants.by_name and keys != self._tenants.keys_env[name]
        }
        changes |= {name: keys for name, keys in wanted.items() if self._may_join(name)}
        refused = refused_keys(changes, leaving, self._tenants)
        async for name in _in_turns(present):
            try:
                self._apply_policy(name, present[name], wanted[name], refused.get(name))
            except Exception:
                log.exception("reload failed; the last good version stays", tenant=name)
        await self._remove(leaving)

    def _has_been_unchanged(self, edit: Edit, seconds: float) -> bool:
        if self._watcher.unchanged_for(edit) < seconds:
            self._is_waiting = True
            return False
        return True

    def _keys_wanted(self, name: str, edit: Edit) -> KeyVariables:
        held = self._tenants.keys_env.get(name)
        if held is not None and (
            (edit.parsed.mistakes and not edit.keys_env)
            or (edit.keys_may_be_truncated and not self._has_been_unchanged(edit, SETTLE_S))
        ):
            return held
        return edit.keys_env

    def _may_join(self, name: str) -> bool:
        return name not in self._tenants.by_name and not self._watcher.edits[name].parsed.mistakes

    def _apply_policy(
        self, name: str, edit: Edit, keys: KeyVariables, keys_refused: str | None
    ) -> None:
        old, policy = self._tenants.by_name.get(name), edit.parsed.policy
        mistakes = list(edit.parsed.mistakes)
        if keys_refused:
            mistakes.append(edit.parsed.locate(KEYS_PLACE, keys_refused))
            keys = keys_left(self._tenants.keys_env.get(name, ()), keys)
        self._revoke_editors(name, edit)
        editors = policy.editor_keys_env if policy else {}
        if refusal := editor_keys_refusal(name, editors, keys, self._tenants):
            mistakes.append(edit.parsed.locate(EDITOR_KEYS_PLACE, refusal))
        is_whole = not (edit.may_be_truncated or edit.keys_may_be_truncated)
        wait_s = SETTLE_S if policy and not is_whole else 0 if old else QUIET_S
        is_settled = not wait_s or self._has_been_unchanged(edit, wait_s)

        if policy and not mistakes and is_settled:
            holding_back = self._providers_holding_back(name, policy, edit)
            if not holding_back:
                self._accept(name, edit, policy, keys)
                return
            mistakes = [self._start_mistake(one) for one in holding_back if one.start_failure]
        if not mistakes or (is_settled and self._has_been_unchanged(edit, QUIET_S)):
            self._report(name, mistakes)
        if old:
            last_good = self._config.policies[name]
            interim = edit.interim if edit.interim and not is_settled else last_good
            stale = name in self._config.mistakes
            if old.policy is not interim or old.stale != stale:
                old = replace(old, policy=interim, stale=stale)
            elif keys == self._tenants.keys_env[name]:
                return
            self._registry.put(old, keys)
            self._watcher.news.set()  # Another tenant may be waiting for a key that this gave up.

    def _revoke_editors(self, name: str, edit: Edit) -> None:
        """Drop the editors whose variables the file has lost, whatever mistakes it has."""
        held = self._tenants.editor_keys_env.get(name, {})
        left = {label: variable for label, variable in held.items() if variable in edit.words}
        if left != held and self._has_been_unchanged(edit, QUIET_S):
            self._tenants.set_editors(name, left)
            self._watcher.news.set()

    def _accept(self, name: str, edit: Edit, policy: Policy, keys: KeyVariables) -> None:
        old = self._config.policies.get(name)
        self._registry.put(self._registry.build(name, policy), keys)
        self._tenants.set_editors(name, policy.editor_keys_env)
        self._config.policies[name] = policy
        self._finish(name, edit)
        if old is None or old.version != policy.version:
            log.info("policy loaded", tenant=name, policy_version=policy.version)

    def _finish(self, owner: Owner, edit: Edit) -> None:
        self._config.parsed_files[owner] = edit.parsed
        self._report(owner, [])
        del self._watcher.edits[owner]
        self._watcher.news.set()  # It may have been in another edit's way.

    def _providers_holding_back(
        self, name: str, policy: Policy, edit: Edit
    ) -> list[ManagedProvider]:
        """A working tenant stays as it is until the providers that it depends on have started."""
        starting = self._starter.start(self._registry.providers_for(policy).values())
        old = self._tenants.by_name.get(name)
        held = list(old.services.providers.values()) if old else []
        needed: set[str] = set()
        if starting and old and not lacks_a_provider(old):
            needed = policy.providers_needed() | {one.name for one in held if one.ready}
        if time.monotonic() < edit.noticed_after + MAX_START_WAIT_S and (
            new := {one.name for one in starting if one not in held and not one.start_failure}
        ):
            needed |= new
            self._is_waiting = True
        return [one for one in starting if one.name in needed]

    def _start_mistake(self, provider: ManagedProvider) -> ConfigIssue:
        advice = "it is tried again until it starts or its entry changes"
        place = ("providers", provider.name)
        return self._config.locate(None, place, f"{provider.start_failure}; {advice}")

    def _update_providers(self, name: str) -> None:
        starting: list[ManagedProvider] = []
        if tenant := self._tenants.by_name.get(name):
            successors = self._registry.successors(tenant)
            starting = self._starter.start(successors.values())
            if ready := {one.name: one for one in successors.values() if one not in starting}:
                self._registry.swap_providers(tenant, ready)
        if not starting:
            self._behind.remove(name)

    async def _remove(self, leaving: set[str]) -> None:
        """The last tenants stay, since an empty folder is most likely one being replaced."""
        if not self._watcher.sees_tenants or leaving >= self._tenants.by_name.keys():
            for name in leaving:
                self._report(name, [no_tenants(self._folder)])
            return
        async for name in _in_turns(leaving):
            if name in self._tenants.by_name:
                self._registry.remove(name)
                del self._config.policies[name]
                log.info("tenant removed", tenant=name)
            self._finish(name, self._watcher.edits[name])
            del self._config.parsed_files[name]

    async def _apply_settings(self, edit: Edit) -> None:
        old, new = self._config.settings, edit.parsed.settings
        if new and edit.may_be_truncated and not self._has_been_unchanged(edit, SETTLE_S):
            return
        mistakes = edit.parsed.mistakes
        if new and (refusal := self._admin_key_refusal(new)):
            mistakes = [edit.parsed.locate(("admin_key_env",), refusal)]
        if mistakes or not new:
            if self._has_been_unchanged(edit, QUIET_S):
                self._report(None, mistakes)
            return

        self._finish(None, edit)
        self._tenants.set_admin_key(new.admin_key_env)
        if new.providers == old.providers:  # The same object keeps validated policies valid.
            self._config.settings = new.model_copy(update={"providers": old.providers})
            return
        self._config.settings = new
        changed = {name for name, one in old.providers.items() if one != new.providers.get(name)}
        users = [
            name
            for name, tenant in self._tenants.by_name.items()
            if not changed.isdisjoint(tenant.services.providers)
        ]
        self._behind.update(users)
        waiting = set(self._watcher.edits)
        self._watcher.read_again(waiting)
        self._watcher.read_again(set(users) - waiting)

    def _admin_key_refusal(self, new: GatewaySettings) -> str | None:
        variable, key = new.admin_key_env, secret(new.admin_key_env)
        if variable and key and (owner := self._tenants.owner_of(key)):
            return shared_key(variable, owner)
        if variable and key and (editor := self._tenants.editor_with(key)):
            return editors_key(variable, editor.tenant)
        if self._config.settings.admin_key_env and not variable and self._tenants.keyless:
            return "a reload never removes the gateway's last key; put it back, or restart"
        return None

    def _report(self, owner: Owner, mistakes: list[ConfigIssue]) -> None:
        known = self._config.mistakes.pop(owner, [])
        if mistakes:
            self._config.mistakes[owner] = mistakes
        for mistake in mistakes:
            if mistake not in known:
                log.error("edit refused; the last good version stays", mistake=str(mistake))


async def _in_turns(names: Iterable[str]) -> AsyncIterator[str]:
    """Yield the names, and sleep after each millisecond of work on them.

    Only yielding to the loop would add that millisecond to every step of every request.
    """
    began = time.thread_time()
    for name in names:
        yield name
        if time.thread_time() - began > TURN_S:
            await asyncio.sleep(TURN_S)
            began = time.thread_time()
