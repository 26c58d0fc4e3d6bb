"""The path of a live request, from top to bottom."""

import asyncio
from dataclasses import dataclass
from typing import NamedTuple

from msgspec.structs import replace

from gateway.experiments.exposure import Exposure
from gateway.experiments.runner import ExperimentRunner
from gateway.experiments.trial import Trial
from gateway.quotas.ledger import SqlLedger
from gateway.serving.pagination import PageOrders
from gateway.serving.request_logging import log_entry
from gateway.storage.log_entries import LogEntry
from gateway.storage.request_log import RequestLog
from gateway.storage.worker_store import worker_id
from gateway.telemetry.outcomes import OutcomeCounter
from gateway.telemetry.request_telemetry import current_request
from policies.errors import BadRequest
from policies.ranker import RankCall, Run, new_request_id, run_pipeline
from policies.run.response import RankResponse
from policies.run.state import RunState

STALE_POLICY = "the policy file has mistakes, so its last good version runs; see `check`"


class Served(NamedTuple):
    response: RankResponse
    run: Run


@dataclass(frozen=True)
class RankService:
    experiments: ExperimentRunner
    pages: PageOrders
    ledger: SqlLedger
    request_log: RequestLog
    outcomes: OutcomeCounter

    async def rank(self, call: RankCall) -> Served:
        """Serve a call that a route has authenticated and parsed. Raises `BadRequest`."""
        tenant, request = call.tenant, call.request
        state, request_id = RunState(), new_request_id(worker_id())
        tenant.require_merchandising()
        if tenant.stale:
            state.warn("stale_policy", STALE_POLICY)

        if request.page_of and (later := await self.pages.cut(call, state, request_id)):
            # A later page comes from the order that the first was cut from.
            run, page, exposure = later
        else:
            # Choose the pipeline, and see whether an experiment takes the request.
            pipeline = tenant.policy.route(request, request.pipeline, state)
            trial, exposure = self.experiments.assign(call, pipeline, state)

            # Run its stages, and apply the rules.
            if trial:
                run = await self._run_trial(trial, request_id)
            else:
                run = await run_pipeline(call, pipeline, state)

            # Cut the page.
            page = run.page
            await self.pages.remember(request_id, run, exposure)

        # Answer, and log.
        response = run.response(page, request_id, exposure.shown_arm() if exposure else None)
        self._count(run, response)
        if not request.private:
            self.request_log.add(await self._log_entry(run, response, exposure))
        return Served(response, run)

    async def _run_trial(self, trial: Trial, request_id: str) -> Run:
        """A request that gets no answer is logged too, or losing it would flatter its arm."""
        try:
            run = await trial.run()
        except (asyncio.CancelledError, BadRequest) as error:
            if lost := trial.unanswered(abandoned=isinstance(error, asyncio.CancelledError)):
                entry = await self._log_entry(lost, lost.response(None, request_id), trial.exposure)
                self.request_log.add(replace(entry, shown=0, capture=None, features=None))
            raise
        self.experiments.enqueue_shadow(trial, request_id)
        return run

    async def _log_entry(
        self, run: Run, response: RankResponse, exposure: Exposure | None
    ) -> LogEntry:
        if exposure:
            self.experiments.describe(run.call.tenant, exposure)
        return await log_entry(run, response, exposure)

    def _count(self, run: Run, response: RankResponse) -> None:
        """Even a private request is counted, in the usage figures, health and the metrics."""
        meta = response.meta
        if telemetry := current_request.get():
            telemetry.ranked, telemetry.deadline = (response, run.state), run.state.deadline
        self.outcomes.count_run(meta.tenant, run.state)
        self.ledger.count_request(
            meta.tenant,
            meta.pipeline,
            degraded=meta.degraded,
            latency_ms=meta.latency_ms,
            cache_hits=meta.cache.hits,
            cache_misses=meta.cache.misses,
        )
