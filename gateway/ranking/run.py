"""Run one pipeline for one request. Serving, experiments and the commands all come through here."""

import random
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

from gateway.experiments.notes import Participation
from gateway.ranking.answer import (
    Answer,
    AttemptMade,
    CacheUse,
    Caution,
    Enrolment,
    HiddenResult,
    Meta,
    Result,
)
from gateway.ranking.candidates import identify
from gateway.ranking.request import RankRequest
from gateway.storage.worker_store import worker_id
from gateway.tenants.tenant import Tenant
from policies.context import Context, Report
from policies.explanation import Explanation
from policies.pipeline import Ranked
from policies.ranking import Ranking
from providers.allowances import Budget

# The stages stop this long before the deadline, to leave time for the answer.
CLOSING_S = 0.008
CLOSING_PER_ITEM_S = 5e-6


@dataclass(slots=True)
class Occasion:
    """The circumstances of a request, which its body does not tell."""

    arrived: float = field(default_factory=time.monotonic)
    """The deadline counts from here."""
    now: datetime = field(default_factory=lambda: datetime.now(UTC))
    """The time that rules see."""
    background: bool = False
    budgets: Sequence[Budget] = ()
    """Beside the tenant's own."""
    fields: Sequence[str] | None = None
    max_tokens_per_doc: int | None = None
    pageable: bool = False
    """Whether the caller could come back with `page_of`."""
    needs_scores: bool = False
    """Whether the caller gets an error in place of a ranking that no provider scored."""


@dataclass(slots=True)
class Run:
    tenant: Tenant
    request: RankRequest
    occasion: Occasion
    context: Context
    ranked: Ranked
    participation: Participation | None = None

    @property
    def page(self) -> Ranking:
        return self.ranked.ranking[self.request.offset :][: self.request.top_n]

    @property
    def refused(self) -> bool:
        report = self.context.report
        return self.occasion.needs_scores and report.unscored and report.provider is None

    def answer(self, page: Ranking) -> Answer:
        results = [Result(item.id, item.index, item.score or 0.0, item.relevance) for item in page]
        answer = Answer(_new_request_id(), results, self._meta())
        if explanation := self.context.explanation:
            stories = explanation.stories
            for result in results:
                result.explanation = stories[result.index]
            answer.hidden = [
                HiddenResult(item.id, item.index, str(rule.name), stories[item.index])
                for item, rule in self.ranked.hidden
            ]
        return answer

    def _meta(self) -> Meta:
        report, part = self.context.report, self.participation
        return Meta(
            tenant=self.tenant.name,
            pipeline=self.context.pipeline,
            policy_version=self.tenant.policy.version,
            experiment=Enrolment(part.name, part.arm) if part and part.arm else None,
            provider=report.provider,
            model=report.model,
            degraded=report.degraded,
            warnings=[Caution(*notice) for notice in report.warnings],
            latency_ms=_milliseconds(time.monotonic() - self.occasion.arrived),
            cost_usd=report.cost_usd,
            total=len(self.ranked.ranking),
            hidden=len(self.ranked.hidden),
            truncated=len(report.truncated),
            cache=CacheUse(report.cache_hits, report.cache_misses),
            attempts=[
                AttemptMade(
                    stage,
                    attempt.provider,
                    attempt.outcome,
                    _milliseconds(attempt.seconds),
                    attempt.cost_usd and round(attempt.cost_usd, 12),
                    attempt.estimated,
                    attempt.detail,
                )
                for stage, attempt in report.attempts
            ],
        )


async def run_pipeline(
    tenant: Tenant,
    request: RankRequest,
    pipeline: str,
    occasion: Occasion,
    report: Report | None = None,
) -> Run:
    """Leaves the request as it was, so that it can be run again."""
    context = context_for(tenant, request, pipeline, occasion, report or Report())
    ranked = await tenant.policy.pipelines[pipeline].rank(tenant.policy.rules, context)
    occasion.arrived += context.report.loading_s
    return Run(tenant, request, occasion, context, ranked)


def context_for(
    tenant: Tenant, request: RankRequest, pipeline: str, occasion: Occasion, report: Report
) -> Context:
    policy = tenant.policy
    if policy.id_field:
        # On the request's own items, so that captures and exports have the same ids.
        identify(request.candidates, policy.id_field)
        if request.candidates and not any(item.has_id for item in request.candidates):
            report.warn_of_missing("`id_field`", policy.id_field)
    report.warnings.update(dict.fromkeys(request.notices))
    for key in request.user.placeholders():
        message = f"user.{key} is a stand-in that many users share, and was ignored; leave it out"
        report.warn("placeholder_user", message)
    allowed_ms = policy.deadline_ms_of(pipeline)
    allowed_s = min(allowed_ms, request.deadline_ms or allowed_ms) / 1000
    closing_s = min(CLOSING_S + len(request.candidates) * CLOSING_PER_ITEM_S, allowed_s / 4)
    return Context(
        search=request,
        candidates=[item.unranked() for item in request.candidates],
        tenant=tenant.name,
        pipeline=pipeline,
        deadline=occasion.arrived + allowed_s - closing_s,
        services=tenant.services,
        budgets=[*tenant.budgets, *occasion.budgets],
        cache_ttl_s=policy.cache.ttl_s,
        background=occasion.background,
        arrived=occasion.arrived,
        now=occasion.now,
        fields=occasion.fields,
        max_tokens_per_doc=occasion.max_tokens_per_doc,
        expansion=policy.expansion_model,
        report=report,
        explanation=Explanation() if request.explain else None,
    )


def _new_request_id() -> str:
    # Ids in time order keep the log's index compact. They are no secret, and `os.urandom` would
    # give up the GIL. The worker's id tells the others where a page order is kept.
    return f"{time.time_ns() // 1_000_000:012x}{random.getrandbits(56):014x}{worker_id()}"


def _milliseconds(seconds: float) -> float:
    return round(seconds * 1000, 2)
