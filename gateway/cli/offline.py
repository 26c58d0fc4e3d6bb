"""The options of a command that works on one tenant, with no server."""

import logging
from dataclasses import dataclass
from typing import Annotated

from cyclopts import Parameter

from gateway.cli.options import DEFAULT_DATA, ConfigFolder, DataFolder
from gateway.environment.errors import UsageError
from gateway.evaluation.offline import OfflineTenant
from gateway.telemetry.logs import configure_logs
from gateway.tenants.config.checks import unset_stores
from gateway.tenants.config.loading import load_config
from policies.config.references import unknown
from policies.errors import ConfigError


@Parameter(name="*")
@dataclass(frozen=True)
class TenantOptions:
    config: ConfigFolder = None
    tenant: Annotated[str | None, Parameter(help="Needed if there are several tenants.")] = None
    data: DataFolder = DEFAULT_DATA

    def load(self) -> OfflineTenant:
        configure_logs(logging.WARNING)
        config = load_config(self.config)
        if mistakes := [*config.all_mistakes(), *unset_stores(config)]:
            raise ConfigError(mistakes)
        names = list(config.policies)
        if self.tenant is None and len(names) > 1:
            raise UsageError(f"add --tenant, with one of {', '.join(names)}")
        name = self.tenant or names[0]
        if name not in names:
            raise UsageError(f"--tenant: {unknown('tenant', name, names)}")
        return OfflineTenant(name, config.policies[name], config, self.data)


DEFAULT_TENANT = TenantOptions()
