"""Enrols live requests in their tenant's experiments, and runs what each mode calls for."""

import asyncio
from collections.abc import Callable

from gateway.experiments.assignment import coins_for, gets_variant, is_sampled, unit_of
from gateway.experiments.background import Background
from gateway.experiments.interleaving import interleave
from gateway.experiments.notes import Note, Participation, Reason
from gateway.experiments.shadows import Shadows
from gateway.experiments.sides import Challenge, Contest, count_shared_calls, run_timed
from gateway.experiments.trial import Trial
from gateway.ranking.candidates import MAX_CANDIDATES
from gateway.ranking.request import RankRequest
from gateway.ranking.run import Occasion, Run, run_pipeline
from gateway.storage.database import Database
from gateway.storage.shadow_log import ShadowLog
from gateway.tenants.tenant import Tenant
from policies.context import Report


class Conductor:
    def __init__(self, database: Database, cores_are_busy: Callable[[], bool]) -> None:
        self.background = Background(cores_are_busy)
        self.shadow_log = ShadowLog(database)
        self._shadows = Shadows(self.background, self.shadow_log)
        self._contests: dict[str, tuple[Tenant, dict[str, Contest]]] = {}

    async def start(self) -> None:
        await self.shadow_log.start()

    async def close(self) -> None:
        await self.background.close()
        await self.shadow_log.close()

    def contests(self, tenant: Tenant) -> dict[str, Contest]:
        """By name, in the policy's order."""
        known, contests = self._contests.get(tenant.name, (None, {}))
        if known is not tenant:
            policy = tenant.policy
            providers = {name: guard.settings for name, guard in tenant.services.providers.items()}
            contests = {
                one.name: Contest(one, Trial.of(tenant.name, policy, one, providers))
                for one in policy.experiments
            }
            self._contests[tenant.name] = tenant, contests
        return contests

    async def run(
        self,
        tenant: Tenant,
        request: RankRequest,
        pipeline: str,
        occasion: Occasion,
        report: Report,
    ) -> Run:
        """`run_pipeline`, for a request that an experiment may take."""
        passed_over = None
        for contest in self.contests(tenant).values() if _may_enrol(tenant, request) else ():
            if not _wants(contest, request, pipeline, occasion, report):
                continue
            if reason := _obstacle(contest, request):
                passed_over = passed_over or _left_out(contest.trial, Note(reason))
                continue
            return await _MODES[contest.trial.mode](contest, tenant, request, occasion, report)
        run = await run_pipeline(tenant, request, pipeline, occasion, report)
        run.participation = passed_over
        return run

    def follow(self, run: Run, request_id: str) -> None:
        """Queue the shadow of a request that has been answered, if it is to have one."""
        if (part := run.participation) and part.arm and run.request.shown != 0:
            contest = self.contests(run.tenant)[part.name]
            if contest.trial.mode == "shadow" and not self._shadows.cast(contest, run, request_id):
                part.note.left_out = "overloaded"


def _may_enrol(tenant: Tenant, request: RankRequest) -> bool:
    return bool(tenant.policy.experiments) and not request.private


def _wants(
    contest: Contest, request: RankRequest, pipeline: str, occasion: Occasion, report: Report
) -> bool:
    experiment, trial = contest.experiment, contest.trial
    if pipeline != experiment.control or not experiment.is_current(occasion.now):
        return False
    if trial.mode == "shadow" and not trial.retention_days:  # It would be paid for and forgotten.
        return False
    owner = f'experiment "{trial.name}"'
    if experiment.when and not experiment.when.of_request(request, pipeline, report, owner):
        return False
    return is_sampled(
        trial, None if trial.mode == "shadow" else unit_of(request), experiment.sample
    )


def _obstacle(contest: Contest, request: RankRequest) -> Reason | None:
    if contest.is_paused:
        return "budget"
    if unit_of(request) or contest.trial.mode == "shadow":
        return None
    # A stranger's draft cannot be repeated, so their next page would repeat and skip items.
    whole = not request.offset and (request.top_n or MAX_CANDIDATES) >= len(request.candidates)
    return None if contest.trial.mode == "interleave" and whole else "no_user"


async def _control(
    contest: Contest, tenant: Tenant, request: RankRequest, occasion: Occasion, report: Report
) -> Run:
    trial = contest.trial
    run, work = await run_timed(tenant, request, trial.control, occasion, report)
    run.participation = Participation(trial.name, trial.version, "control", Note(control=work))
    return run


async def _split(
    contest: Contest, tenant: Tenant, request: RankRequest, occasion: Occasion, report: Report
) -> Run:
    trial = contest.trial
    if not gets_variant(trial, str(unit_of(request))):
        return await _control(contest, tenant, request, occasion, report)
    variant = await contest.run_variant(tenant, request, occasion)
    if not variant.run or variant.over_budget:
        control, work = await run_timed(tenant, request, trial.control, occasion, report)
        _without(variant, control, trial)
        if not variant.over_budget:
            # Such requests count in the control's arm. Leaving them out of this one would bias it.
            work.degraded, work.cost_usd = True, report.cost_usd
            note = Note(variant=work, stand_in=True)
            control.participation = Participation(trial.name, trial.version, "variant", note)
        return control
    variant.report.warnings = report.warnings | variant.report.warnings
    note = Note(variant=variant.work)
    variant.run.participation = Participation(trial.name, trial.version, "variant", note)
    return variant.run


async def _interleave(
    contest: Contest, tenant: Tenant, request: RankRequest, occasion: Occasion, report: Report
) -> Run:
    trial = contest.trial
    allowed_ms = tenant.policy.deadline_ms_of(trial.control)
    hurried = request.model_copy(
        update={"deadline_ms": min(allowed_ms, request.deadline_ms or allowed_ms), "explain": False}
    )
    challenge = asyncio.create_task(contest.run_variant(tenant, hurried, occasion))
    try:
        control, work = await run_timed(tenant, request, trial.control, occasion, report)
        variant = await challenge
    finally:
        challenge.cancel()
    if not variant.run or variant.over_budget:
        return _without(variant, control, trial)
    count_shared_calls(work, report, variant.report)
    count_shared_calls(variant.work, variant.report, report)
    coins = coins_for(trial, unit_of(request), request.query)
    teams = await interleave(control, variant.run, coins)
    note = Note(control=work, variant=variant.work)
    control.participation = Participation(trial.name, trial.version, "interleaved", note, teams)
    return control


def _without(variant: Challenge, control: Run, trial: Trial) -> Run:
    """The control's run alone, which still shows what the variant's cost."""
    control.context.report.attempts += [
        (stage, attempt) for stage, attempt in variant.report.attempts if attempt.cost_usd != 0
    ]
    reason: Reason = "budget" if variant.over_budget else "variant_refused"
    control.participation = _left_out(trial, Note(reason, variant=variant.work))
    return control


def _left_out(trial: Trial, note: Note) -> Participation:
    return Participation(trial.name, trial.version, None, note)


_MODES = {"shadow": _control, "split": _split, "interleave": _interleave}
