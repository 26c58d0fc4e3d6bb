"""Runs a variant after the answer has gone, and stores what it would have served."""

import time
from dataclasses import replace

import msgspec

from gateway.experiments.background import Background, Chore
from gateway.experiments.notes import Reason, ShadowResult
from gateway.experiments.sides import Contest, top_of
from gateway.ranking.run import Run
from gateway.storage.shadow_log import ShadowEntry, ShadowLog
from gateway.tenants.tenant import Tenant
from policies.context import Report
from providers.resilience.fallback import FallbackChain
from providers.resilience.store import BoundedMemory, Store

CACHE_BYTES = 16 * 2**20

_json = msgspec.json.Encoder(enc_hook=bytes).encode  # The hook is for embeddings.


class Shadows:
    def __init__(self, background: Background, log: ShadowLog) -> None:
        self._background = background
        self._log = log
        # A shared cache would let a shadow change what is served, and each side look free on the
        # other's account.
        self._scorer = FallbackChain(Store(BoundedMemory(CACHE_BYTES)))

    def cast(self, contest: Contest, served: Run, request_id: str) -> bool:
        """False if there is no room. Holds on to the request, and not to its run."""
        if self._background.is_full:
            return False
        tenant, request, occasion = served.tenant, served.request, served.occasion

        def store(result: ShadowResult) -> None:
            self._log.add(
                ShadowEntry(
                    tenant=tenant.name,
                    request_id=request_id,
                    user_id=request.user.id,
                    session_id=request.user.session_id,
                    time=occasion.now.timestamp(),
                    retention_days=tenant.policy.log.retention_days,
                    result=_json(result).decode(),
                )
            )

        def drop(reason: Reason) -> None:
            store(ShadowResult(reason))

        async def run() -> None:
            if contest.is_paused:
                return drop("budget")
            apart = replace(tenant, services=replace(tenant.services, scorer=self._scorer))
            later = replace(occasion, arrived=time.monotonic(), background=True)
            variant, work, report, over_budget = await contest.run_variant(apart, request, later)
            if over_budget or _has_yielded(report):
                return store(ShadowResult("budget" if over_budget else "overloaded", work))
            return store(ShadowResult(None, work, top_of(variant) if variant else []))

        size = len(
            _json((request.query, request.attributes, vars(request.user), request.candidates))
        )
        needs_cores = _scores_locally(tenant, contest.trial.variant)
        return self._background.submit(Chore(run, drop, size, needs_cores))


def _has_yielded(report: Report) -> bool:
    """Whether a provider kept its connections or its rate for live traffic."""
    return any(attempt.limit_of for _, attempt in report.attempts)


def _scores_locally(tenant: Tenant, pipeline: str) -> bool:
    """Whether the first choice of some stage is a provider in this process."""
    stages = tenant.policy.pipelines[pipeline].stages
    first_choices = (name for stage in stages for name in list(stage.providers_used())[:1])
    return any(not tenant.services.providers[name].remote for name in first_choices)
