"""What can be wrong with a configuration whose files are each valid."""

import ipaddress
from collections.abc import Iterator, Mapping

from gateway.tenants.config.loading import Config
from gateway.tenants.config.settings import secret
from policies.errors import Mistake
from policies.language.references import Place
from policies.policy import Policy
from providers.vendors.remote import HttpSettings


def unreachable_timeouts(config: Config) -> Iterator[Mistake]:
    """Timeouts that every deadline would cut short. They do no harm, and no good."""
    for name, provider in config.settings.providers.items():
        deadlines = [
            (policy.deadline_ms_of(label), f'pipeline "{label}" of tenant "{tenant}"')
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


def unset_secrets(config: Config) -> Iterator[Mistake]:
    """Variables that are named and not set here. They may well be set where it is served."""
    named: list[tuple[str | None, Place, str | None]] = [
        (None, (key,), getattr(config.settings, key))
        for key in ("admin_key_env", "redis_url_env", "database_url_env")
    ]
    used = {name for policy in config.policies.values() for name in policy.providers_used()}
    for name, provider in config.settings.providers.items():
        if name in used and provider.enabled and isinstance(provider, HttpSettings):
            named.append((None, ("providers", name, "api_key_env"), provider.key_env()))
    for tenant, policy in config.policies.items():
        named += [(tenant, ("api_keys_env",), variable) for variable in policy.api_keys_env]
    for owner, place, variable in named:
        if variable and not secret(variable):
            yield config.locate(owner, place, f"the environment variable {variable} is not set")


def open_tenants(
    config: Config, policies: Mapping[str, Policy], host: str = "127.0.0.1"
) -> Iterator[Mistake]:
    """Tenants without keys that someone else could reach."""
    fix = "add `api_keys_env: [SHOP_API_KEY]` to its policy, and set that variable"
    if not config.sources:
        fix = f"run `rerank-gateway init DIR`, {fix}, then serve with --config DIR"
    for tenant, policy in policies.items():
        if policy.api_keys_env:
            continue
        if len(policies) > 1:
            reason = "must be the only tenant"
        elif not is_loopback(host):
            reason = f"is served on loopback only, not on {host}"
        else:
            continue
        yield config.locate(tenant, (), f'tenant "{tenant}" has no keys, so it {reason}; {fix}')


def unset_key(config: Config, tenant: str, policy: Policy) -> Iterator[Mistake]:
    if policy.api_keys_env and not any(map(secret, policy.api_keys_env)):
        message = f"set the environment variable {policy.api_keys_env[0]} to the tenant's key"
        yield config.locate(tenant, ("api_keys_env",), message)


def shared_key_variables(config: Config) -> Iterator[Mistake]:
    """What can be told of shared keys without having them."""
    owners = {config.settings.admin_key_env: "the admin"}
    for tenant, policy in config.policies.items():
        for variable in dict.fromkeys(policy.api_keys_env):
            if variable in owners:
                yield _shared_key(config, tenant, variable, owners[variable])
            owners[variable] = f'tenant "{tenant}"'


def _shared_key(config: Config, tenant: str, variable: str, owner: str) -> Mistake:
    message = f"{variable} holds the key of {owner}; give each a key of its own"
    return config.locate(tenant, ("api_keys_env",), message)


def key_mistakes(config: Config, policies: Mapping[str, Policy]) -> Iterator[Mistake]:
    """Keys that are missing, or that would open more than one door."""
    owners = {secret(config.settings.admin_key_env): "the admin"}
    for tenant, policy in policies.items():
        keys = {key: variable for variable in policy.api_keys_env if (key := secret(variable))}
        yield from unset_key(config, tenant, policy)
        for key, variable in keys.items():
            if key in owners:
                yield _shared_key(config, tenant, variable, owners[key])
            owners[key] = f'tenant "{tenant}"'


def unset_stores(config: Config) -> Iterator[Mistake]:
    """Carrying on with local state instead would split the budgets and the log without a word."""
    for key in ("redis_url_env", "database_url_env"):
        if (variable := getattr(config.settings, key)) and not secret(variable):
            yield config.locate(None, (key,), f"set the environment variable {variable}")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"
