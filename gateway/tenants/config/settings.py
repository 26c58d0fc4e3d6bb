"""gateway.yaml."""

import os
from typing import Annotated

from pydantic import Field, ValidationInfo, field_validator

from policies.config.references import Name, current_scope
from providers.local.settings import ModelSettings
from providers.registry import BUILT_IN, AnyProvider
from providers.schema import EnvName, Settings
from providers.settings import ProviderSettings

KeyVariables = tuple[str, ...]
"""The names of the variables that hold a tenant's keys."""


class GatewaySettings(Settings):
    """What the operator runs. Secrets are only ever named, never written."""

    providers: dict[Name, AnyProvider] = Field({}, validate_default=True)
    """By the names that policies use. The built-in ones, such as `local`, need no entry."""
    admin_key_env: EnvName | None = None
    """Holds the key that opens the console and spans tenants."""
    redis_url_env: EnvName | None = None
    """Holds a Redis or Valkey URL, to share caches and rate limits. Read at start-up."""
    database_url_env: EnvName | None = None
    """Holds a PostgreSQL URL, in place of SQLite. Read at start-up."""
    cache_mb: Annotated[float, Field(ge=1)] = 48
    """The most memory for each worker's score cache. Read at start-up."""
    clicks_cache_mb: Annotated[float, Field(ge=1)] = 64
    """The most memory for each worker's cache of all tenants' click counts. Read at start-up."""

    @field_validator("providers", mode="before")
    @classmethod
    def _with_built_ins(cls, written: object) -> object:
        if not isinstance(written, dict):
            return written
        return BUILT_IN | written

    @field_validator("providers")
    @classmethod
    def _with_model_folders(
        cls, providers: dict[str, ProviderSettings], info: ValidationInfo
    ) -> dict[str, ProviderSettings]:
        """A model's folder, like every path, starts from the folder of the file that names it.

        Its files are watched, so that a new model there is loaded like any edit.
        """
        for name, settings in providers.items():
            if info.context and isinstance(settings, ModelSettings) and settings.model:
                scope, path = current_scope(info), os.path.expanduser(settings.model)  # noqa: PTH111
                folder = scope.file(path).path  # Watched: it may come later.
                if os.path.isdir(folder):  # noqa: PTH112 (Path.is_dir raises on a long name.)
                    files = [scope.file(f"{path}/{file}") for file in settings.model_files()]
                    providers[name] = settings.in_folder(folder, [one.identity() for one in files])
        return providers


def secret(variable: str | None) -> str | None:
    """An environment variable's value, without the line end that secret files often add."""
    return (os.environ.get(variable, "").strip() or None) if variable else None
