"""What all providers behind an HTTP API share: an address, a key and a link."""

import asyncio
import os
import re
import threading
from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Annotated, ClassVar, Generic, TypeVar
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field

from providers.base import Job, Provider
from providers.errors import ProviderAuthError
from providers.schema import EnvName
from providers.settings import RemoteSettings
from providers.vendors.failures import Meaning

if TYPE_CHECKING:
    import httpx

    from providers.vendors.link import Link

# Two threads that enter one package's circular imports can each see it half loaded.
_importing = threading.Lock()


def _base_url(url: str) -> str:
    url = url.strip()
    if re.search(r"[@?#]", url):
        raise ValueError("leave credentials and parameters out of the address; see api_key_env")
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or " " in url or not url.isprintable():
        raise ValueError("give an address such as https://api.example.com or http://localhost:8000")
    return url.rstrip("/")


BaseUrl = Annotated[str, AfterValidator(_base_url)]
Window = Annotated[int, Field(ge=64, le=10_000_000)]


class HttpSettings(RemoteSettings):
    base_url: BaseUrl
    """The server's address, without `/rerank`."""
    api_key_env: EnvName | None = None
    """The environment variable that holds the key. Default: the vendor's customary variable at
    the vendor's own address, and no key anywhere else."""

    customary_key_env: ClassVar[str | None] = None

    def at_vendor(self) -> bool:
        own = type(self).model_fields["base_url"].default
        return isinstance(own, str) and urlsplit(self.base_url)[:2] == urlsplit(own)[:2]

    def key_env(self) -> str | None:
        """The variable that must hold a key, if one is needed."""
        return self.api_key_env or (self.customary_key_env if self.at_vendor() else None)


S = TypeVar("S", bound=HttpSettings)


class HttpProvider(Provider, Generic[S]):
    path: ClassVar[str] = "/rerank"
    meanings: ClassVar[tuple[Meaning, ...]] = ()
    """The errors to which this vendor gives a meaning of its own."""

    _link: "Link | None" = None

    def __init__(self, settings: S) -> None:
        self.settings = settings
        self.price = settings.known_price()
        variable = settings.key_env()
        self._key = os.environ.get(variable, "").strip() if variable else None

    def base_url(self) -> str:
        return self.settings.base_url.removesuffix(self.path)

    def model_for(self, job: Job) -> str | None:
        return getattr(self.settings, "model", None)

    async def start(self) -> None:
        if self._link is None and self._key_problem() is None:
            self._link = await asyncio.to_thread(self._open)

    async def close(self) -> None:
        if self._link:
            await self._link.aclose()

    def link(self) -> "Link":
        """Raises `ProviderAuthError` if there is no usable key."""
        if self._link is None:
            if problem := self._key_problem():
                raise ProviderAuthError(f"the variable {self.settings.key_env()} {problem}")
            raise RuntimeError("the provider has not been started")
        return self._link

    def load_sdk(self, link: "Link") -> None:
        """Import the vendor's SDK, if one is used, and set it on the link. Runs in a thread."""

    def _open(self) -> "Link":
        with _importing:
            from providers.vendors.link import Link

            link = Link(self.base_url() + self.path, self._key, self.meanings)
            self.load_sdk(link)
        return link

    def _key_problem(self) -> str | None:
        if self._key == "":
            return "is not set"
        if self._key and not (self._key.isascii() and self._key.isprintable()):
            return "holds characters that no key has"
        return None


def rehearse(call: Callable[["httpx.AsyncBaseTransport"], Coroutine[None, None, object]]) -> None:
    """Make an SDK call that goes nowhere, so that what the SDK loads on first use is loaded."""
    import httpx

    from providers.vendors.link import Reply, for_sdk

    asyncio.run(call(httpx.MockTransport(lambda _: for_sdk(Reply(b"", httpx.Headers())))))
