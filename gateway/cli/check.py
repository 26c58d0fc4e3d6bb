"""`rerank-gateway check`."""

import json
from dataclasses import asdict

from gateway.cli.options import AsJson, ConfigFolder
from gateway.experiments.coverage import missed_traffic
from gateway.tenants.config.checks import (
    doubtful_curations,
    open_tenants,
    shared_key_variables,
    unreachable_timeouts,
    unset_secrets,
)
from gateway.tenants.config.loading import load_config


def command(*, config: ConfigFolder = None, as_json: AsJson = False) -> int:
    """Report every mistake in a configuration folder. Exits with 1 if there is any.

    It needs no keys, models or network, so it can run in CI.
    """
    loaded = load_config(config)
    mistakes = [
        *loaded.all_mistakes(),
        *open_tenants(loaded),
        *shared_key_variables(loaded),
        *unreachable_timeouts(loaded),
    ]
    warnings = [*unset_secrets(loaded), *dict.fromkeys(doubtful_curations(loaded))]
    for tenant, policy in loaded.policies.items():
        warnings += [loaded.locate(tenant, *found) for found in missed_traffic(policy)]
    if as_json:
        found = {"mistakes": list(map(asdict, mistakes)), "warnings": list(map(asdict, warnings))}
        print(json.dumps(found, default=str, indent=2))
    else:
        for line in [*mistakes, *(f"warning: {warning}" for warning in warnings)]:
            print(line)
        if mistakes:
            print(f"{len(mistakes)} mistake{'s' * (len(mistakes) > 1)}.")
        else:
            where = config or "the built-in configuration (name yours with --config)"
            print(f"No mistakes in {where}. Tenants: {', '.join(loaded.policies)}.")
    return 1 if mistakes else 0
