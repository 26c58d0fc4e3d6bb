"""What every page's routes are given."""

from dataclasses import dataclass
from pathlib import Path

from litestar.exceptions import NotFoundException

from gateway.console.access import ConsoleAccess
from gateway.http.auth import AnyRequest
from gateway.runtime import Gateway
from gateway.telemetry.monitor import Monitor
from policies.config.references import unknown
from policies.ranker import Tenant


@dataclass(frozen=True)
class Console:
    gateway: Gateway
    monitor: Monitor
    access: ConsoleAccess
    folder: Path | None
    """The `--config` of `serve`. It and `data` go into the commands that pages print."""
    data: Path

    def tenant(self, request: AnyRequest) -> Tenant:
        """The tenant that `?tenant=` names."""
        tenants, name = self.gateway.tenants.by_name, request.query_params.get("tenant", "")
        if name not in tenants:
            raise NotFoundException(unknown("tenant", name, tenants))
        return tenants[name]
