"""Runs a variant after the answer has gone, and stores what it would have served."""

import time
from dataclasses import replace

import msgspec

from gateway.experiments.arms import top_ids
from gateway.experiments.background import BackgroundJob, BackgroundQueue
from gateway.experiments.exposure import Reason, ShadowResult
from gateway.experiments.trial import Trial
from gateway.storage.request_log import ShadowEntry, ShadowLog
from policies.ranker import RankCall, Tenant
from policies.run.state import RunState
from providers.resilience.fallback import FallbackChain
from providers.resilience.store import BoundedMemory, Store

CACHE_BYTES = 16 * 2**20

_json = msgspec.json.Encoder(enc_hook=bytes).encode  # The hook is for embeddings.


class Shadows:
    def __init__(self, background: BackgroundQueue, log: ShadowLog) -> None:
        self._background = background
        self._log = log
        # Shadows have their own cache. A shared one would let them change what is served, and
        # hide each arm's cost behind the other's calls.
        self._scorer = FallbackChain(Store(BoundedMemory(CACHE_BYTES)))

    def enqueue(self, trial: Trial, request_id: str) -> bool:
        """Queue the variant's run. Returns False if the queue is full."""
        if self._background.is_full:
            return False
        active, call, routed = trial.active, trial.call, trial.routed
        tenant, request, options = call.tenant, call.request, call.options

        def store(result: ShadowResult) -> None:
            self._log.add(
                ShadowEntry(
                    tenant=tenant.name,
                    request_id=request_id,
                    user_id=request.user.id,
                    session_id=request.user.session_id,
                    time=options.now.timestamp(),
                    retention_days=tenant.policy.log.retention_days,
                    result=_json(result).decode(),
                )
            )

        def drop(reason: Reason) -> None:
            store(ShadowResult(reason))

        async def run() -> None:
            if active.is_paused:
                return drop("budget")
            apart = replace(tenant, services=replace(tenant.services, scorer=self._scorer))
            later = msgspec.structs.replace(options, arrived=time.monotonic(), background=True)
            arm = active.variant_of(routed)
            variant, cost, over_budget = await active.run_variant(
                arm, RankCall(apart, request, later)
            )
            if over_budget or _was_throttled(arm.state):
                return store(ShadowResult("budget" if over_budget else "overloaded", cost))
            if not variant:
                return store(ShadowResult("variant_refused", cost))
            return store(ShadowResult(None, cost, top_ids(variant)))

        size = len(
            _json((request.query, request.attributes, vars(request.user), request.candidates))
        )
        needs_cores = _scores_locally(tenant, active.experiment.pairs[routed])
        return self._background.submit(BackgroundJob(run, drop, size, needs_cores))


def _was_throttled(state: RunState) -> bool:
    """Whether a provider kept its connections or its rate for live traffic."""
    return any(attempt.limit_of for _, attempt in state.attempts)


def _scores_locally(tenant: Tenant, pipeline: str) -> bool:
    """Whether the first choice of some stage is a provider in this process."""
    stages = tenant.policy.pipelines[pipeline].stages
    first_choices = (name for stage in stages for name in list(stage.providers_used())[:1])
    return any(not tenant.services.providers[name].remote for name in first_choices)
