"""What one run of a pipeline is given: the request, its options and the tenant's services."""

import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

import msgspec

from policies.expansion.model import ExpansionModel
from policies.items.ranking import Item
from policies.request.search import SearchRequest
from policies.run.click_stats import ClickScope, ClickStatistics, EvidenceLookup, NoClicks
from policies.run.state import RunState
from providers.billing.limits import Budget
from providers.resilience.fallback import FallbackChain
from providers.resilience.managed import ManagedProvider
from providers.scheduling.yielding import Yielder


@dataclass(frozen=True)
class Services:
    """What the gateway supplies to one tenant's pipelines."""

    providers: Mapping[str, ManagedProvider]
    scorer: FallbackChain
    clicks: ClickStatistics = field(default_factory=NoClicks)
    waits_for_models: bool = False
    """True in commands. A server passes over a model that is still loading."""


class RunOptions(msgspec.Struct, frozen=True):
    """What the route or command knows of a request, beyond its body."""

    arrived: float = msgspec.field(default_factory=time.monotonic)
    """The deadline counts from here."""
    now: datetime = msgspec.field(default_factory=lambda: datetime.now(UTC))
    """The time that rules see."""
    background: bool = False
    """True for work that nobody waits on, such as a shadow run."""
    budgets: Sequence[Budget] = ()
    """Budgets to charge in addition to the tenant's own."""
    fields: Sequence[str] | None = None
    """The caller's own choice of fields, which `score` stages follow."""
    max_tokens_per_doc: int | None = None
    """The caller's own limit, which can only shorten a stage's."""
    pageable: bool = False
    """Whether the caller could come back with `page_of`."""
    needs_scores: bool = False
    """Whether the caller gets an error in place of a ranking that no provider scored."""


class RunContext(msgspec.Struct, frozen=True, eq=False):
    """Passed to every stage and rule. Only `state` and the candidates' scores change."""

    search: SearchRequest
    candidates: Sequence[Item]
    """Every candidate that was sent, in the order of the request."""
    tenant: str
    pipeline: str
    services: Services
    options: RunOptions = msgspec.field(default_factory=RunOptions)
    state: RunState = msgspec.field(default_factory=RunState)
    budgets: Sequence[Budget] = ()
    """Every budget that the run's calls are charged to."""
    cache_ttl_s: float = 0
    expansion: ExpansionModel | None = None
    maybe_yield: Callable[[], Awaitable[None]] = msgspec.field(
        default_factory=lambda: Yielder().maybe_yield
    )
    """Await it often in long work, so that other requests get the event loop."""
    _click_lookups: dict[ClickScope, EvidenceLookup] = msgspec.field(default_factory=dict)

    def click_lookup(self, scope: ClickScope) -> EvidenceLookup:
        """The first call starts the read. All stages of a run see the same evidence."""
        if scope not in self._click_lookups:
            self._click_lookups[scope] = self.services.clicks.look_up(self.search, scope)
        return self._click_lookups[scope]
