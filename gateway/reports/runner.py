"""Runs reports for a server, without slowing its requests."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar

from gateway.experiments.runner import ExperimentRunner
from gateway.reports.experiments.analysis import experiment_report
from gateway.reports.experiments.report import ExperimentReport
from gateway.reports.subprocess import ReportProcesses
from gateway.storage.database import Database, SqlTask
from gateway.storage.errors import StorageUnavailable
from gateway.storage.experiment_reader import ExperimentKey, has_more_than
from gateway.storage.request_log import RequestLog
from policies.ranker import Tenant

T = TypeVar("T")

MAX_REQUESTS_IN_A_THREAD = 5000


class ReportRunner:
    def __init__(
        self,
        database: Database,
        long_reports: ReportProcesses,
        request_log: RequestLog,
        experiments: ExperimentRunner,
        catch_up: Callable[[], Awaitable[None]],
    ) -> None:
        self._database = database
        self._long_reports = long_reports
        self._request_log = request_log
        self._experiments = experiments
        self._catch_up = catch_up

    async def read(self, report: SqlTask[T]) -> T:
        """Run a report on the aggregates, once they hold what this worker has served."""
        with suppress(StorageUnavailable):  # A database that takes no writes can still be read.
            await self._request_log.flush()
            await self._catch_up()
        return await self._database.report(report)

    async def run(self, report: SqlTask[T], experiment: ExperimentKey | None = None) -> T:
        """Run a report in a thread, or in a subprocess if it has many requests to read.

        Pass `experiment` if it reads only that experiment's requests.
        """
        is_long = partial(has_more_than, count=MAX_REQUESTS_IN_A_THREAD, key=experiment)
        if await self._database.report(is_long):
            return await self._long_reports.run(report)
        return await self._database.report(report)

    async def experiment(self, tenant: Tenant, name: str) -> ExperimentReport:
        """Report on an experiment, including the requests that this worker has yet to write."""
        await asyncio.gather(self._request_log.flush(), self._experiments.shadow_log.flush())
        version = self._experiments.active_experiments(tenant)[name].version
        return await self.run(partial(experiment_report, version=version), version.key)
