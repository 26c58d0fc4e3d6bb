"""Runs reports for a server, without slowing its requests."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar

from gateway.experiments.runner import ExperimentRunner
from gateway.experiments.version import ExperimentVersion
from gateway.reports.experiments.analysis import experiment_report, list_experiments
from gateway.reports.experiments.report import ExperimentList, ExperimentReport
from gateway.storage.database import Database, SqlTask
from gateway.storage.errors import StorageUnavailable
from gateway.storage.request_log import RequestLog
from policies.ranker import Tenant

T = TypeVar("T")


class ReportRunner:
    def __init__(
        self,
        database: Database,
        request_log: RequestLog,
        experiments: ExperimentRunner,
        catch_up: Callable[[], Awaitable[None]],
    ) -> None:
        self._database = database
        self._request_log = request_log
        self._experiments = experiments
        self._catch_up = catch_up

    async def read(self, report: SqlTask[T]) -> T:
        """Run a report on the aggregates, once they hold what this worker has served."""
        with suppress(StorageUnavailable):  # A database that takes no writes can still be read.
            await asyncio.gather(self._request_log.flush(), self._experiments.shadow_log.flush())
            await self._catch_up()
        return await self._database.report(report)

    async def experiments(self, tenant: Tenant) -> ExperimentList:
        in_policy = self._versions(tenant)
        return await self.read(partial(list_experiments, tenant=tenant.name, in_policy=in_policy))

    async def experiment(
        self, tenant: Tenant, name: str, version: str | None = None, by: str | None = None
    ) -> ExperimentReport:
        """Raises `UnknownExperiment`."""
        asked = tenant.name, name, self._versions(tenant), version, by
        return await self.read(lambda connection: experiment_report(connection, *asked))

    def _versions(self, tenant: Tenant) -> list[ExperimentVersion]:
        return [one.version for one in self._experiments.active_experiments(tenant).values()]
