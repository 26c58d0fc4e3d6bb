"""What every entry under `providers` in gateway.yaml has in common."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import PurePath
from typing import Annotated, ClassVar, Self

from pydantic import Field, model_validator

from providers.base import Provider
from providers.billing.limits import Budget, Caps, Rate, provider_scope
from providers.billing.pricing import FREE, Price
from providers.scheduling.inference import InferenceScheduler
from providers.schema import Milliseconds, Settings, Several


@dataclass(frozen=True)
class Resources:
    """What the providers of one process share."""

    cores: InferenceScheduler
    workers: int = 1
    """How many such processes there are."""


class ProviderSettings(Settings, ABC):
    type: str
    enabled: bool = True
    """False makes every stage pass over this provider."""
    timeout_ms: Milliseconds | None = None
    """The longest that one attempt may take. Default: what the request's deadline allows."""
    tenants: Several[str] | None = None
    """The tenants that may name it. Default: all."""

    remote: ClassVar[bool] = False
    """Whether documents leave this process."""
    embeds: ClassVar[bool] = False
    """Whether its provider implements `Provider.embed`."""
    deployment_keys: ClassVar[set[str]] = set()
    """The keys that say where or at what size the model runs, rather than which model it is."""

    def __hash__(self) -> int:
        """Settings are dictionary keys, and pydantic's own hash fails on fields that are dicts."""
        return hash((self.models(), self.address()))

    @abstractmethod
    def build(self, resources: Resources) -> Provider:
        """Create the provider. Slow work, such as importing an SDK, waits for `Provider.start`."""

    def allows(self, tenant: str) -> bool:
        return self.tenants is None or tenant in self.tenants

    def models(self) -> tuple[str, ...]:
        """The names of the models that it may answer with. Its type stands for an unnamed one."""
        return (self.type,)

    def model_path(self) -> str | None:
        """The value of `model`, if it may be the path of a folder."""
        return None

    def folder(self) -> str | None:
        """The value of `model`, if it can only be the path of a folder."""
        path = self.model_path()
        return path if path and is_folder(path) else None

    def read_contents(self) -> str:
        """What its provider's `contents` would be if it started now. It reads the model's files."""
        return ""

    def address(self) -> str | None:
        """The URL of its server."""
        return None

    def secret_variables(self) -> list[tuple[str, str]]:
        """The environment variables that it needs, as (the key that names it, the variable)."""
        return []

    def budgets(self, name: str) -> list[Budget]:
        """Its own budget, if it has one. `name` is its name in gateway.yaml."""
        return []

    def known_price(self) -> Price | None:
        return FREE

    def fingerprint(self) -> str:
        """Every setting that may change a score. Cached scores are shared only if it is equal."""
        return self.model_dump_json(exclude=_CALL_KEYS)

    def model_identity(self) -> tuple[str, str, dict[str, object]]:
        """The type, name and options of the model: the fingerprint without `deployment_keys`.

        Experiments store a digest of this, so defaults are left out: a new key must not change it.
        """
        left_out = {"type", *_CALL_KEYS, *self.deployment_keys}
        options = self.model_dump(mode="json", exclude=left_out, exclude_defaults=True)
        return self.type, self._model_name(), options

    def _model_name(self) -> str:
        return ""


class RemoteSettings(ProviderSettings):
    """A provider outside this process. It is billed, has a breaker, and gets no private request."""

    price: Price | None = None
    """Overrides the built-in list price."""
    budget_usd: Caps | None = None
    """Shared by all tenants."""
    rate_limit: Rate | None = None
    """Calls to the provider, such as `1000/minute`, shared by all tenants."""
    max_concurrency: Annotated[int, Field(ge=1, le=4096)] = 128
    """Calls in flight at once from each worker. Further calls wait, tenant by tenant in turn."""
    retries: Annotated[int, Field(ge=0, le=5)] = 1
    """Further tries after a transient failure, made only if they fit and no fallback is quicker."""
    hedge_after_ms: Milliseconds | None = None
    """Send the same call again if it is unanswered after this long, and take the first reply."""

    remote = True

    @model_validator(mode="after")
    def _budget_has_a_price(self) -> Self:
        if self.budget_usd and self.known_price() is None:
            raise ValueError("its budget_usd cannot be kept with no known price; add a `price`")
        return self

    def budgets(self, name: str) -> list[Budget]:
        return [Budget(provider_scope(name), self.budget_usd)] if self.budget_usd else []

    def list_price(self) -> Price | None:
        """The vendor's published price for the model, if it is built in."""
        return None

    def known_price(self) -> Price | None:
        return self.price or self.list_price()


_CALL_KEYS = RemoteSettings.model_fields.keys() - {"type"}
"""The keys that change how a provider is called and paid for, and none of its scores."""


def is_folder(model: str) -> bool:
    """Whether it cannot be a name on the hub. Loading a configuration makes a folder absolute."""
    return model.startswith((".", "~")) or PurePath(model).is_absolute()


def is_same_model(one: str | None, other: str | None) -> bool:
    """Compare the last part of two names, since a model may be copied from the hub to a folder."""
    return PurePath(one or "").name == PurePath(other or "").name
