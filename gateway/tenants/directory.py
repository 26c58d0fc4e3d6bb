"""Tenants in service, and the keys that tell them apart."""

import hashlib
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from gateway.tenants.config.settings import KeyVariables, secret
from policies.ranker import Tenant


class Editor(NamedTuple):
    tenant: str
    label: str


class TenantDirectory:
    """The tenants in service, by name and by key."""

    def __init__(self, tenants: Iterable[Tenant], admin_key_env: str | None) -> None:
        self.by_name = {tenant.name: tenant for tenant in tenants}
        """Replaced at each change, so that it is safe to iterate across an `await`."""
        self.keys_env: dict[str, KeyVariables] = {}
        """By tenant. They can be newer than its policy, since a change of keys does not wait."""
        self.keyless: Tenant | None = None
        """The tenant that needs no key, if there is one."""
        self.editor_keys_env: dict[str, Mapping[str, str]] = {}
        """By tenant and label. They can be fewer than its policy has: a removal does not wait."""
        self.has_had_editors = False
        """It stays true, so that removing the last editor's key does not open the console."""
        # Looking up digests leaks nothing about a key through timing.
        self._owners: dict[bytes, str] = {}
        self._editors: dict[bytes, Editor] = {}
        self.set_admin_key(admin_key_env)
        for tenant in self.by_name.values():
            self._set_keys(tenant.name, tenant.policy.api_keys_env)
            self.set_editors(tenant.name, tenant.policy.editor_keys_env)

    def with_key(self, key: str) -> Tenant | None:
        return self.keyless or self.by_name.get(self.owner_of(key) or "")

    def owner_of(self, key: str) -> str | None:
        return self._owners.get(_digest(key))

    def editor_with(self, key: str) -> Editor | None:
        return self._editors.get(_digest(key)) if self._editors else None

    def set_editors(self, name: str, keys_env: Mapping[str, str]) -> None:
        for key in keys_in(self.editor_keys_env.pop(name, {}).values()):
            self._editors.pop(_digest(key), None)
        for label, variable in keys_env.items():
            for key in keys_in([variable]):
                self._editors[_digest(key)] = Editor(name, label)
        if keys_env:
            self.editor_keys_env[name], self.has_had_editors = keys_env, True

    def is_admin(self, key: str) -> bool:
        return _digest(key) == self._admin

    def set_admin_key(self, variable: str | None) -> None:
        self.admin_key_env = variable
        key = secret(variable)
        self._admin = _digest(key) if key else None

    def put(self, tenant: Tenant, keys_env: KeyVariables) -> None:
        self.by_name = self.by_name | {tenant.name: tenant}
        self._set_keys(tenant.name, keys_env)

    def remove(self, name: str) -> None:
        self.by_name = self.by_name.copy()
        del self.by_name[name]
        self._set_keys(name, ())
        self.set_editors(name, {})
        del self.keys_env[name]

    def _set_keys(self, name: str, keys_env: KeyVariables) -> None:
        for digest in map(_digest, keys_in(self.keys_env.get(name, ()))):
            if self._owners.get(digest) == name:  # Otherwise it has passed to another tenant.
                del self._owners[digest]
        self._owners.update((_digest(key), name) for key in keys_in(keys_env))
        self.keys_env[name] = keys_env
        only = next(iter(self.by_name.values())) if len(self.by_name) == 1 else None
        self.keyless = only if only and not self.keys_env[only.name] else None


def keys_in(variables: Iterable[str]) -> dict[str, str]:
    """The keys that are set, each with its variable."""
    return {key: variable for variable in variables if (key := secret(variable))}


def _digest(key: str) -> bytes:
    return hashlib.sha256(key.encode(errors="replace")).digest()
