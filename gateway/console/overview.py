"""What every page needs to know: the tenants, their pipelines, and any refused edits."""

from typing import Any

from gateway.tenants.directory import Editor
from gateway.tenants.registry import TenantRegistry
from policies.pipeline import Pipeline
from policies.ranker import Tenant


def build_overview(registry: TenantRegistry, editor: Editor | None) -> dict[str, Any]:
    """An editor sees its own tenant alone, and nothing of the files."""
    if editor:
        own = registry.tenants.by_name.get(editor.tenant)
        return {"tenants": [_describe(own)] if own else [], "mistakes": []}
    return {
        "tenants": [_describe(tenant) for tenant in registry.tenants.by_name.values()],
        "mistakes": list(map(str, registry.config.all_mistakes())),
    }


def _describe(tenant: Tenant) -> dict[str, Any]:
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
    """Whether every provider that it may call, fallbacks included, is known to be free."""
    managed_providers = (tenant.services.providers[name] for name in pipeline.providers_used())
    return all(
        (price := managed.settings.known_price()) and price.free for managed in managed_providers
    )
