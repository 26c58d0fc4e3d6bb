"""Reads request attributes as live requests would send them, and without a shopper's details."""

from contextlib import suppress
from typing import Any

import msgspec

from gateway.datasets.spreadsheets import heading_key
from gateway.transfer.layout import PERSONAL, identifies_a_person
from gateway.transfer.parts import Findings, without_point_zero
from policies.policy import Policy
from policies.run.click_stats import scope_names

MAX_DEPTH = 32


class AttributeReader:
    def __init__(self, policy: Policy, findings: Findings) -> None:
        self._findings = findings
        scopes = [None, *(one for stage in policy.all_stages() for one in stage.click_scopes())]
        names = (name for scope in scopes for name in scope_names(scope, query=""))
        self._scoped = {heading_key(name): name for name in names}
        """Clicks are counted by these, so a live request finds them only if they match its own."""

    def name(self, written: str) -> str:
        return self._scoped.get(heading_key(written), written)

    def value(self, name: str, cell: str) -> object:
        """A cell may hold a list as JSON, which is how Parquet's lists are read."""
        if cell.startswith("["):
            with suppress(msgspec.DecodeError, RecursionError):
                return msgspec.json.decode(cell)
        return without_point_zero(cell) if name in self._scoped.values() else cell

    def impersonal(self, value: Any, path: str = "", depth: int = 0) -> Any:
        """Other tools log a shopper's details among attributes, which are stored unhashed."""
        if depth > MAX_DEPTH or not isinstance(value, list | dict):
            return value
        if isinstance(value, list):
            return [self.impersonal(one, path, depth + 1) for one in value]
        kept = {}
        for key, own in value.items():
            name = path + key
            is_personal = identifies_a_person(name) or identifies_a_person(key)
            if is_personal and not isinstance(own, dict) and name not in self._scoped.values():
                self._findings.columns_left_out[name] = PERSONAL
            else:
                kept[key] = self.impersonal(own, f"{name}.", depth + 1)
        return kept
