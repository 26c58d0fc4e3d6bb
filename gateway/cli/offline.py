"""What a command reads with no server: one tenant's configuration, and the log."""

import logging
from dataclasses import replace
from pathlib import Path

from gateway.environment.errors import UsageError
from gateway.storage.database import FILE_NAME, Database
from gateway.telemetry.logs import configure_logs
from gateway.tenants.config.checks import unset_stores
from gateway.tenants.config.loading import Config, load_config
from gateway.tenants.config.settings import secret
from policies.config.references import unknown
from policies.errors import ConfigError


def config_of_one(folder: Path | None, tenant: str | None) -> tuple[Config, str]:
    """The configuration with only this tenant in it, and the tenant's name."""
    configure_logs(logging.WARNING)
    config = load_config(folder)
    if mistakes := [*config.all_mistakes(), *unset_stores(config)]:
        raise ConfigError(mistakes)
    names = list(config.policies)
    if tenant is None and len(names) > 1:
        raise UsageError(f"add --tenant, with one of {', '.join(names)}")
    name = tenant or names[0]
    if name not in names:
        raise UsageError(f"--tenant: {unknown('tenant', name, names)}")
    return replace(config, policies={name: config.policies[name]}), name


def existing_database(config: Config, data: Path) -> Database:
    """For a command that reads the log. A mistyped folder must not pass for an empty one."""
    url = secret(config.settings.database_url_env)
    if not url and not (data / FILE_NAME).exists():
        raise UsageError(
            f"--data: nothing was logged or captured in {data}; "
            "give the folder that `serve` was given"
        )
    return Database.at(data, url)
