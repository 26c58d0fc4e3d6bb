"""The settings of a provider behind an HTTP API: its address, key and headers."""

import re
from typing import Annotated, ClassVar
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, JsonValue

from providers.billing.pricing import FREE, Price
from providers.schema import EnvName, ModelName
from providers.settings import RemoteSettings

# The query parameters allowed in base_url. Any other could be a key, which belongs in no file.
_PARAMETERS = re.compile(r"(?:(?:api-version|hidden)=[\w.-]+(?:&|$))*", re.ASCII)
_OWN_HEADERS = {"connection", "content-length", "content-type", "host", "transfer-encoding"}


def checked_url(url: str) -> str:
    url, _, parameters = url.strip().partition("?")
    if re.search(r"[@#]", url) or not _PARAMETERS.fullmatch(parameters):
        raise ValueError(
            "leave credentials out of the address, and any parameter but api-version and hidden; "
            "see api_key_env and headers_env"
        )
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or " " in url or not url.isprintable():
        raise ValueError("give an address such as https://api.example.com or http://localhost:8000")
    return url.rstrip("/") + (parameters and f"?{parameters}")


def _header_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_-]+", name):
        raise ValueError("give the name of a header, such as api-key")
    if name.lower() in _OWN_HEADERS:
        raise ValueError(f"the gateway sets {name} itself")
    return name


def leaving_out(*own_keys: str) -> AfterValidator:
    """Refuses an `extra_body` that would replace what the gateway sends or relies on."""

    def check(body: dict[str, JsonValue]) -> dict[str, JsonValue]:
        if taken := [key for key in body if key in own_keys]:
            raise ValueError(f"the gateway decides {taken[0]} itself; leave it out of extra_body")
        return body

    return AfterValidator(check)


HeaderName = Annotated[str, AfterValidator(_header_name)]
BaseUrl = Annotated[str, AfterValidator(checked_url)]
Window = Annotated[int, Field(ge=64, le=10_000_000)]


class HttpSettings(RemoteSettings):
    model: ModelName | None = None
    base_url: BaseUrl
    """The server's address, without `/rerank`."""
    api_key_env: EnvName | None = None
    """The environment variable that holds the key. Default: the vendor's customary variable at
    the vendor's own address, and no key anywhere else."""
    headers_env: dict[HeaderName, EnvName] = Field(default={})
    """Further headers, each with the environment variable that holds its whole value."""

    customary_key_env: ClassVar[str | None] = None
    key_header: ClassVar[str] = "authorization"
    deployment_keys: ClassVar[set[str]] = {"base_url", "api_key_env", "headers_env"}

    def models(self) -> tuple[str, ...]:
        return (self.model or self.type,)

    def _model_name(self) -> str:
        return self.model or self.base_url  # A server with one model is known by its address.

    def address(self) -> str:
        return self.base_url

    def secret_variables(self) -> list[tuple[str, str]]:
        key = [("api_key_env", variable)] if (variable := self.key_env()) else []
        return key + [("headers_env", variable) for variable in self.headers_env.values()]

    def host(self) -> str:
        return urlsplit(self.base_url).hostname or ""

    def api_url(self) -> str:
        """The address without its parameters."""
        return self.base_url.partition("?")[0]

    def on_azure(self) -> bool:
        return self.host().endswith((".azure.com", ".azure.us", ".azure.cn"))

    def has_own_key(self) -> bool:
        """Whether the entry names a variable for the key, or for the header that carries it."""
        return bool(self.api_key_env) or self.key_header in map(str.lower, self.headers_env)

    def at_vendor(self) -> bool:
        own = type(self).model_fields["base_url"].default
        return isinstance(own, str) and urlsplit(self.base_url)[:2] == urlsplit(own)[:2]

    def key_env(self) -> str | None:
        """The variable that must hold a key, if one is needed."""
        customary = self.at_vendor() and not self.has_own_key()
        return self.api_key_env or (self.customary_key_env if customary else None)


class SelfHostedSettings(HttpSettings):
    deployment_keys = HttpSettings.deployment_keys | {"batch_size", "max_concurrent_requests"}

    def list_price(self) -> Price | None:
        """Free, unless it takes credentials: paid hosts offer the same API."""
        return None if self.api_key_env or self.headers_env else FREE
