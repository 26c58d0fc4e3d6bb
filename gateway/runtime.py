"""The composition root: builds a process's storage, providers and tenants, and starts them."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import Protocol, Self

from gateway.aggregation.election import Aggregation
from gateway.clicks.statistics import ClickLearning
from gateway.experiments.runner import ExperimentRunner
from gateway.merchandising.follower import Follower
from gateway.merchandising.publisher import Publisher
from gateway.merchandising.snapshots import Snapshots
from gateway.quotas.ledger import SqlLedger
from gateway.quotas.rate_limits import RateLimits
from gateway.reports.runner import ReportRunner
from gateway.serving.pagination import PageOrders
from gateway.serving.service import RankService
from gateway.storage.database import Database
from gateway.storage.errors import StorageUnavailable
from gateway.storage.feedback import FeedbackStore
from gateway.storage.redis_link import RedisLink
from gateway.storage.request_log import RequestLog
from gateway.storage.worker_store import WorkerStore
from gateway.telemetry.metrics import Metrics
from gateway.telemetry.outcomes import OutcomeCounter
from gateway.tenants.config.loading import Config
from gateway.tenants.config.settings import secret
from gateway.tenants.registry import TenantRegistry
from policies.policy import Policy
from policies.ranker import Tenant
from policies.run.context import Services
from providers.resilience.fallback import FallbackChain
from providers.resilience.managed import ManagedProvider
from providers.resilience.store import BoundedMemory, Store
from providers.scheduling.inference import InferenceScheduler
from providers.settings import ProviderSettings, Resources

PAGE_ORDERS_BYTES = 24 * 2**20
COMMAND_WAIT_S = 20


class Component(Protocol):
    async def start(self) -> None: ...

    async def close(self) -> None: ...


def _build_stores(
    cache_bytes: int, redis: RedisLink | None, shared: Path | None
) -> tuple[Store, Store]:
    """Build the store of cached scores, and the store of page orders."""
    scores, orders = BoundedMemory(cache_bytes), BoundedMemory(PAGE_ORDERS_BYTES)
    if redis is None:
        return Store(scores), WorkerStore(orders, shared) if shared else Store(orders)
    from gateway.storage.redis_stores import LatestStore, SharedStore  # They need the extra.

    return SharedStore(scores, redis), LatestStore(orders, redis)


class Gateway:
    """Holds the parts. `async with` starts them; providers finish starting in the background."""

    def __init__(
        self,
        config: Config,
        data: Path,
        workers: int = 1,
        shared: Path | None = None,
        *,
        offline: bool = False,
    ) -> None:
        """`shared` is the folder through which several workers reach each other."""
        self._offline = offline
        settings = config.settings
        self.database = Database(data, secret(settings.database_url_env))
        self.metrics = Metrics(shared)
        self.ledger = SqlLedger(self.database, on_charge=self.metrics.count_charge)
        self.redis = RedisLink(url) if (url := secret(settings.redis_url_env)) else None
        self.rate_limits = RateLimits(workers, self.redis)
        self.outcomes = OutcomeCounter(self.database)
        self.request_log = RequestLog(self.database)
        self.feedback = FeedbackStore(self.database)
        self.aggregation = Aggregation(self.database)
        self.clicks = ClickLearning(
            self.database, int(settings.clicks_cache_mb * 2**20), serving=not offline
        )
        scores, orders = _build_stores(int(settings.cache_mb * 2**20), self.redis, shared)
        self._worker_store = orders if isinstance(orders, WorkerStore) else None
        self._scorer = FallbackChain(scores)
        self._resources = Resources(InferenceScheduler(workers), workers)
        self.experiments = ExperimentRunner(self.database, self._resources.cores.is_busy)
        self.service = RankService(
            self.experiments, PageOrders(orders), self.ledger, self.request_log, self.outcomes
        )
        self.reports = ReportRunner(
            self.database,
            self.request_log,
            self.experiments,
            self.aggregation.catch_up,
        )
        # Without SQLite's file no worker starts, so only PostgreSQL needs snapshots.
        snapshots = Snapshots(data) if secret(settings.database_url_env) else None
        self._follower = Follower(self.database, snapshots, follows=not offline)
        self.publisher = Publisher(self.database, self._follower)
        self.registry = TenantRegistry(
            config, self._build_provider, self._build_services, self._follower.apply_to
        )
        self.tenants = self.registry.tenants
        self._closing = AsyncExitStack()

    async def __aenter__(self) -> Self:
        # Closed in reverse, so that whatever writes is flushed before what it writes to.
        parts: list[Component] = [
            self.database,
            self.ledger,
            self.outcomes,
            *filter(None, [self.redis]),
            *filter(None, [self._worker_store]),
            self.request_log,
            self.feedback,
            self.clicks,
        ]
        async with AsyncExitStack() as stack:
            for part in parts:
                await part.start()
                stack.push_async_callback(part.close)
            if not self._offline:
                await self.aggregation.start()
            stack.push_async_callback(self.aggregation.close)
            stack.callback(self._resources.cores.close)
            stack.push_async_callback(self.registry.close)
            await self.experiments.start()
            stack.push_async_callback(self.experiments.close)
            stack.callback(asyncio.create_task(self.registry.start()).cancel)
            stack.push_async_callback(self._follower.close)
            await self._follower.start(self.registry)
            self._closing = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._closing.aclose()

    async def load_clicks(self) -> None:
        """Bring the click counts that the tenants use up to date, as far as a short wait allows."""
        if any(tenant.services.clicks.scopes for tenant in self.tenants.by_name.values()):
            with suppress(StorageUnavailable):
                await self.clicks.ask_for_counts()
                await self.aggregation.fill(wait_s=COMMAND_WAIT_S)
                await self.clicks.cache.refresh()

    def _build_provider(self, name: str, settings: ProviderSettings) -> ManagedProvider:
        return ManagedProvider(
            name, settings, settings.build(self._resources), self.ledger, self.rate_limits
        )

    def _build_services(
        self, tenant: str, policy: Policy, managed_providers: Mapping[str, ManagedProvider]
    ) -> Services:
        return Services(
            managed_providers,
            self._scorer,
            clicks=self.clicks.statistics_for(tenant, policy),
            waits_for_models=self._offline,
        )


@asynccontextmanager
async def offline_gateway(config: Config, data: Path) -> AsyncIterator[tuple[Gateway, Tenant]]:
    """Open a gateway of one tenant for a command, once its providers have started or failed to.

    What it spends counts against budgets.
    """
    async with Gateway(config, data, offline=True) as gateway:
        await gateway.registry.start()
        await gateway.load_clicks()
        [tenant] = gateway.tenants.by_name.values()
        if tenant.awaits_merchandising:
            raise StorageUnavailable(
                "what the tenant's editors have published cannot be read from the database, and "
                "--data has no snapshot of it"
            )
        yield gateway, tenant
