"""What an editor has changed and not yet published. The page keeps it, and sends it each time."""

import asyncio
from collections import defaultdict
from dataclasses import replace
from typing import Annotated, Any

from pydantic import Field

from gateway.http.routes.merchandising import Number, Rows
from gateway.merchandising.content import Content, Mistake, Mistakes
from gateway.merchandising.publisher import Publisher
from policies.curations.curation import Curation
from policies.curations.validation import parse_curations
from policies.ranker import Tenant
from policies.request.search import RequestModel


class WithDraft(RequestModel):
    """A call that is about a draft. With none of these keys, it is about what is published."""

    base_version: Number | None = None
    """The version that the draft changes. Default: the one in force."""
    curations: Rows | None = None
    """All of them, in place of the base version's."""
    removed: Rows = Field(default_factory=list)
    """Curations to take out, by value. With `added`, it saves sending a long list each time."""
    changed: list[Annotated[list[Any], Field(min_length=2, max_length=2)]] = Field(
        default_factory=list
    )
    """Curations, each with the one that takes its place in the order."""
    first: Rows = Field(default_factory=list)
    """Curations to put at the start, where their pins win."""
    added: Rows = Field(default_factory=list)
    """Curations to put at the end."""
    rules: Rows | None = None
    """All of them, in place of the base version's."""

    async def content(self, tenant: Tenant, publisher: Publisher) -> Content:
        """Raises `Mistakes`."""
        number = self.base_version
        if number is None:
            tenant.require_merchandising()
            number = tenant.merchandising.version
        base = await publisher.content(tenant, number)
        return await asyncio.to_thread(self._applied_to, base, tenant)

    def _applied_to(self, base: Content, tenant: Tenant) -> Content:
        whole = Content.checked(self.curations or (), self.rules or (), tenant)
        successors: defaultdict[Curation, list[list[Curation]]] = defaultdict(list)
        for row in _parsed("removed", self.removed):
            successors[row].append([])
        sides = [_parsed("changed", [pair[side] for pair in self.changed]) for side in (0, 1)]
        for before, after in zip(*sides, strict=True):
            successors[before].append([after])
        curations, added = _parsed("first", self.first), _parsed("added", self.added)
        for row in base.curations if self.curations is None else whole.curations:
            curations += successors[row].pop() if successors.get(row) else [row]
        # A change is kept even if its curation left the base version while it was being edited.
        curations += [row for left in successors.values() for rows in left for row in rows]
        return Content(curations + added, base.rules if self.rules is None else whole.rules)


def _parsed(name: str, rows: list[Any]) -> list[Curation]:
    curations, mistakes = parse_curations(rows)
    if mistakes:
        raise Mistakes([Mistake(name, *one) for one in mistakes])
    return curations


async def with_content(tenant: Tenant, content: Content) -> Tenant:
    """The tenant as it would be once this is published."""
    merchandising = await asyncio.to_thread(content.compile, tenant.merchandising.version + 1)
    return replace(tenant, merchandising=merchandising, awaits_merchandising=False)


def without_spending(tenant: Tenant) -> Tenant:
    """The tenant with providers that give only cached scores, unless they are known to be free."""
    providers = {
        name: one if (price := one.settings.known_price()) and price.free else one.cached_only()
        for name, one in tenant.services.providers.items()
    }
    return replace(tenant, services=replace(tenant.services, providers=providers))
