"""What every page needs to know: the tenants, the chosen one's policy, and any refused edits."""

from typing import Any

from gateway.console.context import Console
from gateway.console.playground.ranking import is_free
from gateway.console.products import scored_fields
from gateway.tenants.directory import Editor
from policies.ranker import Tenant


def build_overview(console: Console, wanted: str | None, editor: Editor | None) -> dict[str, Any]:
    """`tenant` is None for a wrong name. An editor sees its own alone, and nothing of the files."""
    tenants, config = console.gateway.tenants.by_name, console.gateway.registry.config
    names = [name for name in tenants if not editor or name == editor.tenant]
    name = next(iter(names), None) if wanted is None else wanted
    tenant = tenants[name] if name is not None and name in names else None
    return {
        "tenants": names,
        "tenant": tenant and _describe(tenant) | ({} if editor else _for_examples(console, tenant)),
        "editor": editor and editor.label,
        "mistakes": [] if editor else list(map(str, config.all_mistakes())),
    }


def _describe(tenant: Tenant) -> dict[str, Any]:
    policy = tenant.policy
    return {
        "name": tenant.name,
        "version": policy.version,
        "published": tenant.merchandising.version,
        "pipelines": [
            {
                "name": name,
                "stages": [stage.label for stage in pipeline.stages],
                "free": is_free(tenant, pipeline),
            }
            for name, pipeline in policy.pipelines.items()
        ],
        "experiments": [experiment.name for experiment in policy.experiments],
        "has_source": policy.source is not None,
        "has_pictures": policy.pictures is not None,
        "captures": policy.log.capture > 0,
        "text_field": next(iter(scored_fields(policy)), "title"),
        "key_variable": "YOUR_API_KEY" if policy.api_keys_env else None,
    }


def _for_examples(console: Console, tenant: Tenant) -> dict[str, Any]:
    folders = {"config": console.folder, "data": console.data}
    return {
        "key_variable": next(iter(tenant.policy.api_keys_env), None),
        "folders": {option: str(path.absolute()) for option, path in folders.items() if path},
    }
