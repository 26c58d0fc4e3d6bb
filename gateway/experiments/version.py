"""One version of an experiment, which is what statistics are kept for."""

from collections.abc import Mapping, Sequence
from typing import Self

import msgspec

from gateway.experiments.identity import digests
from policies.experiments import Experiment, Metric, Mode
from policies.policy import Policy
from policies.rules.base import BaseRule
from providers.settings import ProviderSettings


class ExperimentVersion(msgspec.Struct, frozen=True):
    """All that a report needs to know of the policy. It is stored: give a new field a default."""

    tenant: str
    name: str
    digest: str
    mode: Mode
    control: str
    """Its pipelines' names, with commas between them, as is `variant`."""
    variant: str
    variant_share: float | None = None
    metric: Metric = "clicks"
    starts: float | None = None
    ends: float | None = None
    retention_days: int | None = None
    released_digest: str = ""
    """What 0.1.0 would have logged it as."""
    folders: tuple[str, ...] = ()
    """The providers whose model is a folder, and counts by its contents."""
    unread: tuple[str, ...] = ()
    """The providers whose model counts by its name, which may be that of a missing folder."""

    @classmethod
    def of(
        cls,
        tenant: str,
        policy: Policy,
        experiment: Experiment,
        providers: Mapping[str, ProviderSettings],
        loaded: Mapping[str, str] | None = None,
        published: Sequence[BaseRule] = (),
    ) -> Self:
        """`loaded` has the `contents` of a server's providers. Without it, folders are read.

        `published` are the rules of the tenant's editors.
        """
        used = {name: providers[name] for name in sorted(providers_compared(policy, experiment))}
        contents = {
            name: found
            for name, one in used.items()
            if one.enabled and (found := one.read_contents() if loaded is None else loaded[name])
        }
        digest, released_digest = digests(policy, experiment, used, contents, published)
        return cls(
            tenant=tenant,
            name=experiment.name,
            digest=digest,
            mode=experiment.mode,
            control=", ".join(experiment.control),
            variant=", ".join(experiment.variant),
            variant_share=experiment.variant_share,
            metric=experiment.metric,
            starts=experiment.from_.timestamp() if experiment.from_ else None,
            ends=experiment.until.timestamp() if experiment.until else None,
            retention_days=policy.log.retention_days,
            released_digest=released_digest,
            folders=tuple(contents),
            unread=tuple(
                name
                for name, one in used.items()
                if one.enabled and one.model_path() and name not in contents
            ),
        )


def providers_compared(policy: Policy, experiment: Experiment) -> set[str]:
    pipelines = (policy.pipelines[name] for name in (*experiment.control, *experiment.variant))
    return {name for pipeline in pipelines for name in pipeline.providers_used()}
