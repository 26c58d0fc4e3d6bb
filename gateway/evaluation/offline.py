"""One tenant, as a command works on it with no server."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import structlog

from gateway.environment.errors import UsageError
from gateway.merchandising.content import Content
from gateway.merchandising.snapshots import Snapshots
from gateway.storage.database import FILE_NAME, Database
from gateway.storage.errors import StorageUnavailable
from gateway.storage.publications import Head, read_version
from gateway.tenants.config.loading import Config
from gateway.tenants.config.settings import secret
from policies.config.references import unknown
from policies.policy import Policy
from policies.ranker import Tenant
from providers.settings import ProviderSettings

log = structlog.get_logger()


@dataclass(frozen=True)
class OfflineTenant:
    name: str
    policy: Policy
    config: Config
    data: Path

    def check_pipelines(self, *names: str | None) -> None:
        for name in names:
            if name and name not in self.policy.pipelines:
                raise UsageError(f"--pipeline: {unknown('pipeline', name, self.policy.pipelines)}")

    def providers(self) -> dict[str, ProviderSettings]:
        """Those that are enabled, and that this tenant may name."""
        entries = self.config.settings.providers.items()
        return {name: one for name, one in entries if one.enabled and one.allows(self.name)}

    def database(self) -> Database:
        """Open the log. A mistyped folder must not pass for an empty one."""
        url = secret(self.config.settings.database_url_env)
        if not url and not (self.data / FILE_NAME).exists():
            raise UsageError(
                f"--data: nothing was logged or captured in {self.data}; "
                "give the folder that `serve` was given"
            )
        return Database(self.data, url)

    def fields_read(self) -> set[str]:
        """The candidates' fields that its policy or its published rules name."""
        stored = self._published()
        rules = Content.unpack(stored[1]).rules if stored else ()
        return self.policy.fields_read() | Content(rules=rules).compile(0).fields_read()

    def _published(self) -> tuple[Head, bytes] | None:
        """The latest version, if it can be read. Where that matters, `running` refuses."""
        with suppress(UsageError, ValueError):  # No database yet, or a damaged snapshot.
            try:
                return self.database().read_sync(partial(read_version, tenant=self.name))
            except StorageUnavailable:
                return Snapshots(self.data).read(self.name)
        return None

    @asynccontextmanager
    async def running(self) -> AsyncIterator[Tenant]:
        """Start a gateway for this tenant alone. What it spends counts against budgets."""
        from gateway.runtime import offline_gateway  # Slow to import, and `report` needs none.

        config = replace(self.config, policies={self.name: self.policy})
        async with offline_gateway(config, self.data) as (_, tenant):
            if self.policy.editor_keys_env and not tenant.merchandising.version:
                advice = "if editors have published, give the --data that `serve` was given"
                log.warning(f"no published version applies; {advice}")
            yield tenant
