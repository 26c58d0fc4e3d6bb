"""Runs one pipeline for one request. Serving, experiments and commands all come through here."""

import random
import time
from collections.abc import Sequence
from dataclasses import dataclass

import msgspec

from policies.errors import MerchandisingUnavailable
from policies.items.ranking import Ranking
from policies.merchandising import NOTHING_PUBLISHED, Merchandising
from policies.policy import Policy
from policies.request.candidates import identify
from policies.request.rank_request import RankRequest
from policies.rules.base import ActiveRule
from policies.rules.filters import HiddenBy
from policies.rules.rule_set import active_rules
from policies.run.context import RunContext, RunOptions, Services
from policies.run.explanation import Explanation
from policies.run.response import (
    AttemptSummary,
    CacheUse,
    ExperimentArm,
    HiddenItem,
    Meta,
    RankedItem,
    RankResponse,
)
from policies.run.state import RunState
from providers.billing.limits import Budget, tenant_scope

# The stages stop this long before the deadline, to leave time for the response.
CLOSING_S = 0.008
CLOSING_PER_ITEM_S = 5e-6


@dataclass(frozen=True)
class Tenant:
    """One version of a tenant. A request keeps the one it began with through any reload."""

    name: str
    policy: Policy
    services: Services
    stale: bool = False
    """True if its file has since been edited and has mistakes."""
    merchandising: Merchandising = NOTHING_PUBLISHED
    awaits_merchandising: bool = False
    """True until it is known what its editors have published."""

    def require_merchandising(self) -> None:
        """Refuse to answer, where the answer could show what an editor has hidden."""
        if self.awaits_merchandising:
            raise MerchandisingUnavailable(
                "What this tenant's editors have published has not been read from the database "
                "yet, so an answer could show hidden items; send this again in a moment."
            )

    async def active_rules(self, context: RunContext) -> list[ActiveRule]:
        """The rules and curations for a request: those of its files, then those published."""
        rule_sets = self.policy.rule_set, self.merchandising.rule_set
        return await active_rules(rule_sets, self.policy.zone, context)

    def fields_read(self) -> set[str]:
        """The candidates' fields that its policy or its published rules name."""
        return self.policy.fields_read() | self.merchandising.fields_read()

    @property
    def budgets(self) -> list[Budget]:
        caps = self.policy.budget_usd
        return [Budget(tenant_scope(self.name), caps)] if caps else []


class RankCall(msgspec.Struct, frozen=True, eq=False):
    """Who asks, what for, and how."""

    tenant: Tenant
    request: RankRequest
    options: RunOptions = msgspec.field(default_factory=RunOptions)


@dataclass(slots=True)
class Run:
    """A call that has been ranked."""

    call: RankCall
    context: RunContext
    ranking: Ranking
    hidden: list[HiddenBy]
    rules: Sequence[ActiveRule] = ()
    """Those that were in force."""

    @property
    def state(self) -> RunState:
        return self.context.state

    @property
    def page(self) -> Ranking:
        return self.ranking[self.call.request.offset :][: self.call.request.top_n]

    @property
    def latency_s(self) -> float:
        return time.monotonic() - self.call.options.arrived - self.state.loading_s

    @property
    def refused(self) -> bool:
        """Whether the caller should get an error, since it needs scores and there are none."""
        state = self.state
        return self.call.options.needs_scores and state.unscored and state.provider is None

    def response(
        self,
        page: Ranking | None = None,
        request_id: str | None = None,
        experiment: ExperimentArm | None = None,
    ) -> RankResponse:
        """By default for the page that the request names, under a new id."""
        page = self.page if page is None else page
        results = [
            RankedItem(item.id, item.index, item.score or 0.0, item.relevance) for item in page
        ]
        if variants := self.state.variants:
            for result, item in zip(results, page, strict=True):
                if item in variants:
                    result.variants = [one.id for one in variants[item]]
        response = RankResponse(request_id or new_request_id(), results, self._meta(experiment))
        if explanation := self.state.explanation:
            by_index = explanation.by_index
            for result in results:
                result.explanation = by_index[result.index]
            response.hidden = [
                HiddenItem(item.id, item.index, str(rule.name), by_index[item.index])
                for item, rule in self.hidden
            ]
        return response

    def _meta(self, experiment: ExperimentArm | None) -> Meta:
        tenant, state = self.call.tenant, self.state
        return Meta(
            tenant=tenant.name,
            pipeline=self.context.pipeline,
            policy_version=tenant.policy.version,
            experiment=experiment,
            provider=state.provider,
            model=state.model,
            degraded=state.degraded,
            warnings=list(state.warnings),
            latency_ms=_milliseconds(self.latency_s),
            cost_usd=state.cost_usd,
            total=len(self.ranking),
            hidden=len(self.hidden),
            truncated=len(state.truncated),
            cache=CacheUse(state.cache_hits, state.cache_misses),
            attempts=[
                AttemptSummary(
                    stage,
                    attempt.provider,
                    attempt.outcome,
                    _milliseconds(attempt.seconds),
                    attempt.cost_usd and round(attempt.cost_usd, 12),
                    attempt.estimated,
                    attempt.detail,
                )
                for stage, attempt in state.attempts
            ],
        )


async def run_pipeline(call: RankCall, pipeline: str, state: RunState | None = None) -> Run:
    """Run the stages and apply the rules. The request stays as it was, so it can be run again.

    Pass `state` to keep the warnings of routing, or to learn the cost of a run that raises.
    """
    policy, context = call.tenant.policy, new_context(call, pipeline, state or RunState())
    rules = await call.tenant.active_rules(context)
    return Run(call, context, *await policy.pipelines[pipeline].rank(rules, context), rules)


def new_context(call: RankCall, pipeline: str, state: RunState) -> RunContext:
    """Build a run's context, and put the deadline and the request's own warnings in `state`."""
    tenant, request, options = call.tenant, call.request, call.options
    policy = tenant.policy
    if policy.id_field:
        # On the request's own items, so that captures and exports have the same ids.
        identify(request.candidates, policy.id_field)
        if request.candidates and not any(item.has_id for item in request.candidates):
            state.warn_of_missing("`id_field`", policy.id_field)
    state.warnings.update(dict.fromkeys(request.warnings))
    for key in request.user.placeholders():
        message = f"user.{key} is a stand-in that many users share, and was ignored; leave it out"
        state.warn("placeholder_user", message)
    allowed_ms = policy.pipeline_deadline_ms(pipeline)
    allowed_s = min(allowed_ms, request.deadline_ms or allowed_ms) / 1000
    closing_s = min(CLOSING_S + len(request.candidates) * CLOSING_PER_ITEM_S, allowed_s / 4)
    state.deadline = options.arrived + allowed_s - closing_s
    state.explanation = Explanation() if request.explain else None
    return RunContext(
        search=request,
        candidates=list(map(msgspec.structs.replace, request.candidates)),  # Copies, to be scored.
        tenant=tenant.name,
        pipeline=pipeline,
        services=tenant.services,
        options=options,
        state=state,
        budgets=[*tenant.budgets, *options.budgets],
        cache_ttl_s=policy.cache.ttl_s,
        expansion=policy.expansion_model,
    )


def new_request_id(worker: str = "000000") -> str:
    """The time, random digits, and the id of the worker that keeps the request's page order.

    Ids in time order keep the log's index compact. They are no secret, and `os.urandom` would
    give up the GIL.
    """
    return f"{time.time_ns() // 1_000_000:012x}{random.getrandbits(56):014x}{worker}"


def _milliseconds(seconds: float) -> float:
    return round(seconds * 1000, 2)
