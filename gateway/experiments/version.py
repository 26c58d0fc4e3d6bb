"""One version of an experiment, which is what statistics are kept for."""

import hashlib
from collections.abc import Mapping
from typing import Self

import msgspec

from policies.experiments import Experiment, Metric, Mode
from policies.policy import Policy
from providers.settings import ProviderSettings


class ExperimentVersion(msgspec.Struct, frozen=True):
    """All that a report needs to know of the policy. It can be sent to another process."""

    tenant: str
    name: str
    digest: str
    mode: Mode
    control: str
    variant: str
    variant_share: float
    metric: Metric
    starts: float | None
    ends: float | None
    retention_days: int

    @property
    def key(self) -> tuple[str, str, str]:
        return self.tenant, self.name, self.digest

    @classmethod
    def of(
        cls,
        tenant: str,
        policy: Policy,
        experiment: Experiment,
        providers: Mapping[str, ProviderSettings],
    ) -> Self:
        return cls(
            tenant=tenant,
            name=experiment.name,
            digest=_digest(policy, experiment, providers),
            mode=experiment.mode,
            control=experiment.control,
            variant=experiment.variant,
            variant_share=experiment.variant_share,
            metric=experiment.metric,
            starts=experiment.from_.timestamp() if experiment.from_ else None,
            ends=experiment.until.timestamp() if experiment.until else None,
            retention_days=policy.log.retention_days,
        )


def _digest(
    policy: Policy, experiment: Experiment, providers: Mapping[str, ProviderSettings]
) -> str:
    """Changes with what is compared. Defaults are left out, so that a new setting does not."""
    parts: list[object] = [experiment.mode, experiment.variant_share]
    for name in (experiment.control, experiment.variant):
        pipeline = policy.pipelines[name]
        parts.append(pipeline.model_dump(mode="json", exclude_defaults=True))
        parts += [providers[used].model_identity() for used in sorted(pipeline.providers_used())]
        expands = any(stage.uses_expansion() for stage in pipeline.stages)
        if expands and policy.expansion_model:
            parts.append(policy.expansion_model.digest)
    return hashlib.sha256(msgspec.json.encode(parts, order="sorted")).hexdigest()[:10]
