"""Assigns live requests to their tenant's experiments."""

from collections.abc import Callable
from typing import NamedTuple

from gateway.experiments.arms import ActiveExperiment
from gateway.experiments.assignment import is_sampled, randomisation_unit
from gateway.experiments.background import BackgroundQueue
from gateway.experiments.exposure import Exposure, Reason
from gateway.experiments.shadows import Shadows
from gateway.experiments.trial import Trial
from gateway.experiments.version import ExperimentVersion, providers_compared
from gateway.storage.database import Database
from gateway.storage.request_log import ShadowLog
from policies.experiments import Experiment
from policies.ranker import RankCall, Tenant
from policies.request.candidates import MAX_CANDIDATES
from policies.request.rank_request import RankRequest
from policies.run.state import RunState
from providers.resilience.managed import ManagedProvider


class Assignment(NamedTuple):
    trial: Trial | None = None
    """If an experiment takes the request."""
    exposure: Exposure | None = None
    """The trial's. With no trial: the first experiment that wanted the request, and the reason."""


class _TenantExperiments(NamedTuple):
    tenant: Tenant
    by_name: dict[str, ActiveExperiment]
    loading: list[ManagedProvider]
    """The providers whose folders have yet to be loaded."""


_UNASSIGNED = Assignment()


class ExperimentRunner:
    def __init__(self, database: Database, cores_are_busy: Callable[[], bool]) -> None:
        self.background = BackgroundQueue(cores_are_busy)
        self.shadow_log = ShadowLog(database)
        self._shadows = Shadows(self.background, self.shadow_log)
        self._active: dict[str, _TenantExperiments] = {}

    async def start(self) -> None:
        await self.shadow_log.start()

    async def close(self) -> None:
        await self.background.close()
        await self.shadow_log.close()

    def active_experiments(self, tenant: Tenant) -> dict[str, ActiveExperiment]:
        """By name, in the policy's order."""
        known = self._active.get(tenant.name)
        if not known or known.tenant is not tenant or any(one.ready for one in known.loading):
            experiments = tenant.policy.experiments
            known = self._active[tenant.name] = _TenantExperiments(
                tenant,
                {one.name: _activate(tenant, one) for one in experiments},
                [provider for one in experiments for provider in _loading(tenant, one)],
            )
        return known.by_name

    def assign(self, call: RankCall, pipeline: str, state: RunState) -> Assignment:
        """Find the first experiment that enrols a request which was routed to this pipeline."""
        if call.request.private or not call.tenant.policy.experiments:
            return _UNASSIGNED
        left_out = None
        for active in self.active_experiments(call.tenant).values():
            if _is_eligible(active, call, pipeline, state):
                if not (reason := _reason_to_leave_out(active, call.request)):
                    trial = Trial(active, call, pipeline, state)
                    return Assignment(trial, trial.exposure)
                if not left_out:
                    left_out = active.exposure(pipeline, None)
                    left_out.detail.left_out = reason
        return Assignment(exposure=left_out)

    def enqueue_shadow(self, trial: Trial, request_id: str) -> None:
        """Queue a shadow experiment's variant. It starts after the response has gone."""
        wanted = trial.active.version.mode == "shadow" and trial.call.request.shown != 0
        if wanted and not self._shadows.enqueue(trial, request_id):
            trial.exposure.detail.left_out = "overloaded"

    def describe(self, tenant: Tenant, exposure: Exposure) -> None:
        """Call this just before logging, so that a worker's first exposure has the settings."""
        known = self._active.get(tenant.name)
        active = known.by_name.get(exposure.name) if known else None
        if active and active.version.digest == exposure.version:
            active.describe(exposure)


def _activate(tenant: Tenant, experiment: Experiment) -> ActiveExperiment:
    providers = tenant.services.providers
    settings = {name: one.settings for name, one in providers.items()}
    loaded = {name: one.provider.contents for name, one in providers.items()}
    version = ExperimentVersion.of(
        tenant.name, tenant.policy, experiment, settings, loaded, tenant.merchandising.rules
    )
    return ActiveExperiment(experiment, version, is_ready=not _loading(tenant, experiment))


def _loading(tenant: Tenant, experiment: Experiment) -> list[ManagedProvider]:
    used = map(tenant.services.providers.__getitem__, providers_compared(tenant.policy, experiment))
    return [one for one in used if not one.ready and one.settings.enabled and one.settings.folder()]


def _is_eligible(active: ActiveExperiment, call: RankCall, pipeline: str, state: RunState) -> bool:
    experiment, version, request = active.experiment, active.version, call.request
    if pipeline not in experiment.control or not experiment.is_current(call.options.now):
        return False
    if not active.is_ready:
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
