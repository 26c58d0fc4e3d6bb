"""What every entry under `providers` in gateway.yaml has in common."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import PurePath
from typing import Annotated, Self

from pydantic import Field, model_validator

from providers.base import Provider
from providers.billing.limits import Caps, Rate
from providers.billing.pricing import FREE, Price
from providers.scheduling.inference import InferenceScheduler
from providers.schema import Milliseconds, Settings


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

    @abstractmethod
    def build(self, resources: Resources) -> Provider:
        """Create the provider. Slow work, such as importing an SDK, waits for `Provider.start`."""

    def models(self) -> tuple[str, ...]:
        """The names of the models that it may answer with. Its type stands for an unnamed one."""
        return (getattr(self, "model", None) or self.type,)

    def known_price(self) -> Price | None:
        return FREE


class RemoteSettings(ProviderSettings):
    """Settings of this class make a provider remote: metered, behind a breaker, and never sent a
    private request."""

    price: Price | None = None
    """Overrides the built-in list price."""
    budget_usd: Caps | None = None
    """Shared by all tenants."""
    rate_limit: Rate | None = None
    """Calls to the provider, such as `1000/minute`, shared by all tenants."""
    max_concurrency: Annotated[int, Field(ge=1, le=4096)] = 128
    """Calls in flight at once from each worker. Further calls wait, tenant by tenant in turn."""
    retries: Annotated[int, Field(ge=0, le=5)] = 1
    """Further tries after a passing failure, made only if they fit and no fallback is quicker."""
    hedge_after_ms: Milliseconds | None = None
    """Send the same call again if it is unanswered after this long, and take the first reply."""

    @model_validator(mode="after")
    def _budget_has_a_price(self) -> Self:
        if self.budget_usd and self.known_price() is None:
            raise ValueError("its budget_usd cannot be kept with no known price; add a `price`")
        return self

    def list_price(self) -> Price | None:
        """The vendor's published price for the model, if it is built in."""
        return None

    def known_price(self) -> Price | None:
        return self.price or self.list_price()


def is_same_model(one: str | None, other: str | None) -> bool:
    """By the last part of their names, as a model may be copied from the hub into a folder."""
    return PurePath(one or "").name == PurePath(other or "").name
