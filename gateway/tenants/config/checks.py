"""What can be wrong with a configuration whose files are each valid."""

import ipaddress
from collections.abc import Callable, Iterator
from datetime import UTC, datetime

from gateway.tenants.config.loading import Config, Owner
from gateway.tenants.config.settings import secret
from policies.config.references import Place
from policies.curations.review import review
from policies.errors import ConfigIssue

KEYS_PLACE = ("api_keys_env",)
EDITOR_KEYS_PLACE = ("editor_keys_env",)
ADD_A_KEY = "add `api_keys_env: [SHOP_API_KEY]` to its policy, and set that variable"


def unreachable_timeouts(config: Config) -> Iterator[ConfigIssue]:
    """Timeouts that every deadline would cut short. They do no harm, and no good."""
    for name, provider in config.settings.providers.items():
        deadlines = [
            (policy.pipeline_deadline_ms(label), f'pipeline "{label}" of tenant "{tenant}"')
            for tenant, policy in config.policies.items()
            for label, pipeline in policy.pipelines.items()
            if name in pipeline.providers_used()
        ]
        if deadlines and provider.timeout_ms and provider.timeout_ms > max(deadlines)[0]:
            longest, owner = max(deadlines)
            yield config.locate(
                None,
                ("providers", name, "timeout_ms"),
                f"a timeout of {provider.timeout_ms:g} ms is never reached, as the longest "
                f"deadline around it is {longest:g} ms, in {owner}; "
                "lower timeout_ms or raise deadline_ms",
            )


def unset_secrets(config: Config) -> Iterator[ConfigIssue]:
    """Variables that are named and not set here. They may well be set where it is served."""
    named: list[tuple[str | None, Place, str | None]] = [
        (None, (key,), getattr(config.settings, key))
        for key in ("admin_key_env", "redis_url_env", "database_url_env")
    ]
    used = {name for policy in config.policies.values() for name in policy.providers_used()}
    for name, provider in config.settings.providers.items():
        if name in used and provider.enabled:
            for key, needed in provider.secret_variables():
                named.append((None, ("providers", name, key), needed))
    for tenant, policy in config.policies.items():
        named += [(tenant, KEYS_PLACE, variable) for variable in policy.api_keys_env]
        for label, held_in in policy.editor_keys_env.items():
            named.append((tenant, (*EDITOR_KEYS_PLACE, label), held_in))
        for held_in in policy.source.headers_env.values() if policy.source else ():
            named.append((tenant, ("source", "headers_env"), held_in))
    for owner, place, variable in named:
        if variable and not secret(variable):
            yield config.locate(owner, place, f"the environment variable {variable} is not set")


def doubtful_curations(config: Config) -> Iterator[ConfigIssue]:
    """Rows that have expired, or that repeat or conflict with another of their tenant's."""
    for policy in config.policies.values():
        sheets = policy.rule_set.sheets
        rows = [(sheet, place) for sheet in sheets for place in range(len(sheet.curations))]
        names = [sheet.name(place) for sheet, place in rows]
        curations = [row for sheet in sheets for row in sheet.curations]
        for flag in review(curations, datetime.now(UTC), policy.zone, names.__getitem__):
            sheet, place = rows[flag.place]
            yield ConfigIssue(sheet.path, sheet.lines[place], "", flag.message)


def open_tenants(config: Config, host: str = "127.0.0.1") -> Iterator[ConfigIssue]:
    """Tenants without keys that someone else could reach."""
    fix = ADD_A_KEY
    if not config.parsed_files:
        fix = f"run `rerank-gateway init DIR`, {fix}, then serve with --config DIR"
    for tenant, policy in config.policies.items():
        if policy.api_keys_env:
            continue
        if len(config.policies) > 1:
            reason = "must be the only tenant"
        elif not is_loopback(host):
            reason = f"is served on loopback only, not on {host}"
        else:
            continue
        yield config.locate(tenant, (), no_keys(tenant, reason, fix))


def no_keys(tenant: str, reason: str, fix: str = ADD_A_KEY) -> str:
    return f'tenant "{tenant}" has no keys, so it {reason}; {fix}'


def unset_key(variable: str) -> str:
    return f"set the environment variable {variable} to the tenant's key"


def shared_key(variable: str, owner: Owner) -> str:
    whose = "the admin" if owner is None else f'tenant "{owner}"'
    return f"{variable} holds the key of {whose}; give each a key of its own"


def editors_key(variable: str, tenant: str) -> str:
    return f'{variable} holds the key of an editor of "{tenant}"; give each a key of its own'


def shared_key_variables(config: Config) -> Iterator[ConfigIssue]:
    """Key variables that two owners name. This needs none of the keys themselves."""
    return _shared_keys(config, lambda variable: variable)


def key_mistakes(config: Config) -> Iterator[ConfigIssue]:
    """Keys that are missing, or that more than one owner has."""
    for tenant, policy in config.policies.items():
        if policy.api_keys_env and not any(map(secret, policy.api_keys_env)):
            yield config.locate(tenant, KEYS_PLACE, unset_key(policy.api_keys_env[0]))
    yield from _shared_keys(config, secret)


def _shared_keys(
    config: Config, key_in: Callable[[str | None], str | None]
) -> Iterator[ConfigIssue]:
    owners: dict[str | None, Owner] = {key_in(config.settings.admin_key_env): None}
    for tenant, policy in config.policies.items():
        keys = {key: variable for variable in policy.api_keys_env if (key := key_in(variable))}
        for key, variable in keys.items():
            if key in owners:
                yield config.locate(tenant, KEYS_PLACE, shared_key(variable, owners[key]))
            owners[key] = tenant
    editors: dict[str, str] = {}
    for tenant, policy in config.policies.items():
        for label, variable in policy.editor_keys_env.items():
            if not (held := key_in(variable)):
                continue
            place = (*EDITOR_KEYS_PLACE, label)
            if held in owners:
                yield config.locate(tenant, place, shared_key(variable, owners[held]))
            elif held in editors:
                yield config.locate(tenant, place, editors_key(variable, editors[held]))
            editors[held] = tenant


def unset_stores(config: Config) -> Iterator[ConfigIssue]:
    """Stores whose variable is not set. Local state in their place would silently split budgets."""
    for key in ("redis_url_env", "database_url_env"):
        if (variable := getattr(config.settings, key)) and not secret(variable):
            yield config.locate(None, (key,), f"set the environment variable {variable}")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"
