"""What every page needs to know: the tenants, their pipelines, and any refused edits."""

from typing import Any

from gateway.runtime import Gateway
from policies.pipeline import Pipeline
from policies.ranker import Tenant


def overview_of(gateway: Gateway) -> dict[str, Any]:
    return {
        "tenants": [_described(tenant) for tenant in gateway.tenants.by_name.values()],
        "mistakes": list(map(str, gateway.registry.config.all_mistakes())),
    }


def _described(tenant: Tenant) -> dict[str, Any]:
    return {
        "name": tenant.name,
        "pipelines": [
            {
                "name": name,
                "stages": [stage.label for stage in pipeline.stages],
                "free": _is_free(tenant, pipeline),
            }
            for name, pipeline in tenant.policy.pipelines.items()
        ],
        "experiments": [experiment.name for experiment in tenant.policy.experiments],
    }


def _is_free(tenant: Tenant, pipeline: Pipeline) -> bool:
    """Its fallbacks count too, and an unknown price is not free."""
    managed_providers = (tenant.services.providers[name] for name in pipeline.providers_used())
    return all(
        (price := managed.settings.known_price()) and price.free for managed in managed_providers
    )
