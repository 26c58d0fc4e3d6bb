"""Assigns live requests to their tenant's experiments, and runs what each mode calls for."""

import asyncio
from collections.abc import Callable
from typing import NamedTuple

from gateway.experiments.arms import (
    ActiveExperiment,
    VariantResult,
    count_shared_calls,
    run_timed,
)
from gateway.experiments.assignment import coins_for, gets_variant, is_sampled, randomisation_unit
from gateway.experiments.background import BackgroundQueue
from gateway.experiments.exposure import Arm, Exposure, ExposureDetail, Reason
from gateway.experiments.interleaving import interleave
from gateway.experiments.shadows import Shadows
from gateway.experiments.version import ExperimentVersion
from gateway.storage.database import Database
from gateway.storage.request_log import ShadowLog
from policies.ranker import RankCall, Run, Tenant
from policies.request.candidates import MAX_CANDIDATES
from policies.request.rank_request import RankRequest
from policies.run.state import RunState


class Assignment(NamedTuple):
    experiment: ActiveExperiment | None = None
    """The one that takes the request."""
    left_out: Exposure | None = None
    """If none does: the first that wanted it and could not take it, with the reason."""


_UNASSIGNED = Assignment()


class ExperimentRunner:
    def __init__(self, database: Database, cores_are_busy: Callable[[], bool]) -> None:
        self.background = BackgroundQueue(cores_are_busy)
        self.shadow_log = ShadowLog(database)
        self._shadows = Shadows(self.background, self.shadow_log)
        self._active: dict[str, tuple[Tenant, dict[str, ActiveExperiment]]] = {}

    async def start(self) -> None:
        await self.shadow_log.start()

    async def close(self) -> None:
        await self.background.close()
        await self.shadow_log.close()

    def active_experiments(self, tenant: Tenant) -> dict[str, ActiveExperiment]:
        """By name, in the policy's order."""
        known, experiments = self._active.get(tenant.name, (None, {}))
        if known is not tenant:
            policy = tenant.policy
            providers = {name: one.settings for name, one in tenant.services.providers.items()}
            experiments = {
                one.name: ActiveExperiment(
                    one, ExperimentVersion.of(tenant.name, policy, one, providers)
                )
                for one in policy.experiments
            }
            self._active[tenant.name] = tenant, experiments
        return experiments

    def assign(self, call: RankCall, pipeline: str, state: RunState) -> Assignment:
        """Find the first experiment that enrols a request which was routed to this pipeline."""
        if call.request.private or not call.tenant.policy.experiments:
            return _UNASSIGNED
        left_out = None
        for active in self.active_experiments(call.tenant).values():
            if _is_eligible(active, call, pipeline, state):
                if not (reason := _reason_to_leave_out(active, call.request)):
                    return Assignment(active)
                left_out = left_out or _exposure(active, None, ExposureDetail(reason))
        return Assignment(left_out=left_out)

    async def run(
        self, active: ActiveExperiment, call: RankCall, state: RunState
    ) -> tuple[Run, Exposure]:
        """Rank by the arm that the request falls in, or by both."""
        return await _MODES[active.version.mode](active, call, state)

    def enqueue_shadow(
        self, active: ActiveExperiment, call: RankCall, exposure: Exposure, request_id: str
    ) -> None:
        """Queue a shadow experiment's variant. It starts after the response has gone."""
        wanted = active.version.mode == "shadow" and call.request.shown != 0
        if wanted and not self._shadows.enqueue(active, call, request_id):
            exposure.detail.left_out = "overloaded"


def _is_eligible(active: ActiveExperiment, call: RankCall, pipeline: str, state: RunState) -> bool:
    experiment, version, request = active.experiment, active.version, call.request
    if pipeline != experiment.control or not experiment.is_current(call.options.now):
        return False
    if version.mode == "shadow" and not version.retention_days:  # Paid for, it would be forgotten.
        return False
    owner = f'experiment "{version.name}"'
    if experiment.when and not experiment.when.evaluate_request(request, pipeline, state, owner):
        return False
    unit = None if version.mode == "shadow" else randomisation_unit(request)
    return is_sampled(version, unit, experiment.sample)


def _reason_to_leave_out(active: ActiveExperiment, request: RankRequest) -> Reason | None:
    if active.is_paused:
        return "budget"
    if randomisation_unit(request) or active.version.mode == "shadow":
        return None
    # An anonymous user has no stable seed for the draft, so a second page would repeat and skip
    # items. Only a request for the whole list can be interleaved.
    whole = not request.offset and (request.top_n or MAX_CANDIDATES) >= len(request.candidates)
    return None if active.version.mode == "interleave" and whole else "no_user"


async def _control(
    active: ActiveExperiment, call: RankCall, state: RunState
) -> tuple[Run, Exposure]:
    run, cost = await run_timed(call, active.version.control, state)
    return run, _exposure(active, "control", ExposureDetail(control=cost))


async def _split(active: ActiveExperiment, call: RankCall, state: RunState) -> tuple[Run, Exposure]:
    if not gets_variant(active.version, str(randomisation_unit(call.request))):
        return await _control(active, call, state)
    variant = await active.run_variant(call)
    if variant.run and not variant.over_budget:
        variant.state.warnings = state.warnings | variant.state.warnings
        return variant.run, _exposure(active, "variant", ExposureDetail(variant=variant.cost))
    control, cost = await run_timed(call, active.version.control, state)
    left_out = _without_variant(active, variant, state)
    if variant.over_budget:
        return control, left_out
    # Such requests count in the control's arm, so leaving them out of this one would bias it.
    cost.degraded, cost.cost_usd = True, state.cost_usd
    return control, _exposure(active, "variant", ExposureDetail(variant=cost, stand_in=True))


async def _interleave(
    active: ActiveExperiment, call: RankCall, state: RunState
) -> tuple[Run, Exposure]:
    version, request = active.version, call.request
    allowed_ms = call.tenant.policy.pipeline_deadline_ms(version.control)
    hurried = request.model_copy(
        update={"deadline_ms": min(allowed_ms, request.deadline_ms or allowed_ms), "explain": False}
    )
    running = asyncio.create_task(active.run_variant(RankCall(call.tenant, hurried, call.options)))
    try:
        control, cost = await run_timed(call, version.control, state)
        variant = await running
    finally:
        running.cancel()
    if not variant.run or variant.over_budget:
        return control, _without_variant(active, variant, state)
    count_shared_calls(cost, state, variant.state)
    count_shared_calls(variant.cost, variant.state, state)
    exposure = _exposure(active, "interleaved", ExposureDetail(control=cost, variant=variant.cost))
    coins = coins_for(version, randomisation_unit(request), request.query)
    exposure.teams = await interleave(control, variant.run, coins)
    return control, exposure


def _without_variant(active: ActiveExperiment, variant: VariantResult, state: RunState) -> Exposure:
    """Leave the request out, as the control alone served it. What the variant spent still shows."""
    state.attempts += [(stage, one) for stage, one in variant.state.attempts if one.cost_usd != 0]
    reason: Reason = "budget" if variant.over_budget else "variant_refused"
    return _exposure(active, None, ExposureDetail(reason, variant=variant.cost))


def _exposure(active: ActiveExperiment, arm: Arm | None, detail: ExposureDetail) -> Exposure:
    return Exposure(active.version.name, active.version.digest, arm, detail)


_MODES = {"shadow": _control, "split": _split, "interleave": _interleave}
