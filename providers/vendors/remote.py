"""What all providers behind an HTTP API share: an address, a key and a link."""

import asyncio
import os
import re
import threading
from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Annotated, ClassVar, Generic, TypeVar
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field

from providers.base import Provider
from providers.errors import ProviderAuthError
from providers.language import TextSample
from providers.pricing import FREE, Price
from providers.schema import EnvName
from providers.settings import RemoteSettings
from providers.vendors.failures import Meaning

if TYPE_CHECKING:
    import httpx

    from providers.vendors.link import Link

# Two threads that enter one package's circular imports can each see it half loaded.
_importing = threading.Lock()


# Any other parameter could be a key, which does not belong in a file.
_PARAMETERS = re.compile(r"(?:(?:api-version|hidden)=[\w.-]+(?:&|$))*", re.ASCII)
_OWN_HEADERS = {"connection", "content-length", "content-type", "host", "transfer-encoding"}


def _base_url(url: str) -> str:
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


class _HashableDict(dict[str, str]):
    """Settings are frozen, and serve as keys."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))


HeaderName = Annotated[str, AfterValidator(_header_name)]
HeadersEnv = Annotated[dict[HeaderName, EnvName], AfterValidator(_HashableDict)]
BaseUrl = Annotated[str, AfterValidator(_base_url)]
Window = Annotated[int, Field(ge=64, le=10_000_000)]


class HttpSettings(RemoteSettings):
    base_url: BaseUrl
    """The server's address, without `/rerank`."""
    api_key_env: EnvName | None = None
    """The environment variable that holds the key. Default: the vendor's customary variable at
    the vendor's own address, and no key anywhere else."""

    headers_env: HeadersEnv = Field(default={}, validate_default=True)
    """Further headers, each with the environment variable that holds its whole value."""

    customary_key_env: ClassVar[str | None] = None

    def host(self) -> str:
        return urlsplit(self.base_url).hostname or ""

    def at_vendor(self) -> bool:
        own = type(self).model_fields["base_url"].default
        return isinstance(own, str) and urlsplit(self.base_url)[:2] == urlsplit(own)[:2]

    def key_env(self) -> str | None:
        """The variable that must hold a key, if one is needed."""
        customary = self.at_vendor() and "authorization" not in map(str.lower, self.headers_env)
        return self.api_key_env or (self.customary_key_env if customary else None)


class SelfHostedSettings(HttpSettings):
    def list_price(self) -> Price | None:
        """Free, unless it takes credentials: paid hosts offer the same API."""
        return None if self.api_key_env or self.headers_env else FREE


S = TypeVar("S", bound=HttpSettings)


class HttpProvider(Provider, Generic[S]):
    path: str = "/rerank"
    meanings: ClassVar[tuple[Meaning, ...]] = ()
    """The errors to which this vendor gives a meaning of its own."""

    _link: "Link | None" = None

    def __init__(self, settings: S) -> None:
        self.settings = settings
        self.price = settings.known_price()
        variables = filter(None, [settings.key_env(), *settings.headers_env.values()])
        self._secrets = {name: os.environ.get(name, "").strip() for name in variables}
        self._key = self._secrets.get(settings.key_env() or "")

    def base_url(self) -> str:
        """The address without the endpoint's path or any parameters."""
        return self.settings.base_url.partition("?")[0].removesuffix(self.path)

    def model_for(self, sample: TextSample) -> str | None:
        return getattr(self.settings, "model", None)

    async def start(self) -> None:
        if self._link is None and self._secret_problem() is None:
            self._link = await asyncio.to_thread(self._open)

    async def close(self) -> None:
        if self._link:
            await self._link.aclose()

    def link(self) -> "Link":
        """Raises `ProviderAuthError` if the key or a header's value is unusable."""
        if self._link is None:
            if problem := self._secret_problem():
                raise ProviderAuthError(problem)
            raise RuntimeError("the provider has not been started")
        return self._link

    def load_sdk(self, link: "Link") -> None:
        """Import the vendor's SDK, if one is used, and set it on the link. Runs in a thread."""

    def _open(self) -> "Link":
        _, mark, parameters = self.settings.base_url.partition("?")
        url = self.base_url() + self.path + mark + parameters
        with _importing:
            from providers.vendors.link import Link

            link = Link(url, self._headers(), self.meanings)
            self.load_sdk(link)
        return link

    def _headers(self) -> dict[str, str]:
        headers = {}
        if self._key:
            headers["authorization"] = f"Bearer {self._key}"
            # Some of Azure's endpoints read one header and some the other.
            if self.settings.host().endswith((".azure.com", ".azure.us", ".azure.cn")):
                headers["api-key"] = self._key
        named = self.settings.headers_env.items()
        return headers | {name.lower(): self._secrets[variable] for name, variable in named}

    def _secret_problem(self) -> str | None:
        for variable, value in self._secrets.items():
            if not value:
                return f"the variable {variable} is not set"
            if not (value.isascii() and value.isprintable()):
                return f"the variable {variable} holds characters that no key has"
        return None


def rehearse(call: Callable[["httpx.AsyncBaseTransport"], Coroutine[None, None, object]]) -> None:
    """Make an SDK call that goes nowhere, so that what the SDK loads on first use is loaded."""
    import httpx

    from providers.vendors.link import Reply, for_sdk

    asyncio.run(call(httpx.MockTransport(lambda _: for_sdk(Reply(b"", httpx.Headers())))))
