"""One enrolled request: runs what its experiment's mode calls for, and records its exposure."""

import asyncio

from gateway.experiments.arms import ActiveExperiment, ArmRun, count_shared_calls
from gateway.experiments.assignment import coins_for, gets_variant, randomisation_unit
from gateway.experiments.exposure import Arm, Reason
from gateway.experiments.interleaving import interleave
from policies.ranker import RankCall, Run, new_context
from policies.run.state import RunState


class Trial:
    def __init__(
        self, active: ActiveExperiment, call: RankCall, routed: str, state: RunState
    ) -> None:
        """`routed` is the control: the pipeline that the request was routed to."""
        self.active, self.call, self.routed = active, call, routed
        self._state = state
        self._control: ArmRun | None = None
        self._variant: ArmRun | None = None
        self.exposure = active.exposure(routed, self._arm())

    def _arm(self) -> Arm:
        version, unit = self.active.version, str(randomisation_unit(self.call.request))
        if version.mode == "interleave":
            return "interleaved"
        return "variant" if version.mode == "split" and gets_variant(version, unit) else "control"

    async def run(self) -> Run:
        """Rank by the arm that the request falls in, or by both."""
        if self.exposure.arm == "variant":
            return await self._serve_variant()
        if self.exposure.arm == "interleaved":
            return await self._serve_both()
        run, self.exposure.detail.control = await self._start_control().run(self.call)
        return run

    def unanswered(self, *, abandoned: bool) -> Run | None:
        """Count a request that got no answer against the sides that had yet to finish.

        Returns a run to log: the candidates as they were sent. A request that was refused counts
        only in a split, where one arm may refuse what the other serves.
        """
        mode, exposure = self.active.version.mode, self.exposure
        if mode == "shadow" or (mode == "interleave" and not abandoned) or not exposure.arm:
            return None
        arms = [arm for arm in (self._control, self._variant) if arm]
        costs = [arm.cost or arm.failed(abandoned=abandoned) for arm in arms]
        if mode == "split":
            costs[0].degraded, costs[0].abandoned = True, abandoned
            setattr(exposure.detail, exposure.arm, costs[0])
        elif len(costs) == 2:
            exposure.detail.control, exposure.detail.variant = costs
        state = RunState(degraded=True, attempts=[a for arm in arms for a in arm.state.attempts])
        pipeline = self._variant.pipeline if mode == "split" and self._variant else self.routed
        context = new_context(self.call, pipeline, state)
        state.explanation = None
        return Run(self.call, context, list(context.candidates), [])

    def _start_control(self) -> ArmRun:
        self._control = ArmRun(self.routed, self._state)
        return self._control

    def _start_variant(self) -> ArmRun:
        self._variant = self.active.variant_of(self.routed)
        return self._variant

    async def _serve_variant(self) -> Run:
        variant, state, detail = self._start_variant(), self._state, self.exposure.detail
        run, cost, over_budget = await self.active.run_variant(variant, self.call)
        if run and not over_budget:
            run.state.warnings = state.warnings | run.state.warnings
            detail.variant = cost
            return run
        control, stand_in_cost = await self._start_control().run(self.call)
        self._show_spend(variant)
        if over_budget:
            self._leave_out(variant, "budget")
        else:
            # Such requests count in the control's arm, so leaving them out here would bias it.
            stand_in_cost.degraded, stand_in_cost.cost_usd = True, state.cost_usd
            detail.variant, detail.stand_in = stand_in_cost, True
        return control

    async def _serve_both(self) -> Run:
        call, request, variant = self.call, self.call.request, self._start_variant()
        allowed_ms = call.tenant.policy.pipeline_deadline_ms(self.routed)
        deadline_ms = min(allowed_ms, request.deadline_ms or allowed_ms)
        hurried = request.model_copy(update={"deadline_ms": deadline_ms, "explain": False})
        running = asyncio.create_task(
            self.active.run_variant(variant, RankCall(call.tenant, hurried, call.options))
        )
        try:
            control, control_cost = await self._start_control().run(call)
            run, cost, over_budget = await running
        finally:
            running.cancel()
        if not run or over_budget:
            self._show_spend(variant)
            self._leave_out(variant, "budget" if over_budget else "variant_refused")
            return control
        count_shared_calls(control_cost, self._state, variant.state)
        count_shared_calls(cost, variant.state, self._state)
        self.exposure.detail.control, self.exposure.detail.variant = control_cost, cost
        coins = coins_for(self.active.version, randomisation_unit(request), request.query)
        self.exposure.teams = await interleave(control, run, coins)
        return control

    def _show_spend(self, variant: ArmRun) -> None:
        """The control alone serves the request. What the variant spent still shows."""
        self._state.attempts += [one for one in variant.state.attempts if one[1].cost_usd != 0]

    def _leave_out(self, variant: ArmRun, reason: Reason) -> None:
        self.exposure.arm = None
        self.exposure.detail.left_out, self.exposure.detail.variant = reason, variant.cost
