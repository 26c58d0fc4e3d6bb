"""The base class of HTTP providers: it reads their secrets and opens their transport."""

import asyncio
import math
import os
import threading
import time
from typing import TYPE_CHECKING, ClassVar, Generic, TypeVar

from providers.base import Job, Provider
from providers.errors import ProviderAuthError, ProviderError
from providers.http.credentials import Credentials
from providers.http.errors import ErrorRule
from providers.http.settings import HttpSettings

if TYPE_CHECKING:
    from providers.http.transport import UpstreamTransport

# Import SDKs one at a time: two threads in a package's circular imports can see it half loaded.
_importing = threading.Lock()

S = TypeVar("S", bound=HttpSettings)


class HttpProvider(Provider, Generic[S]):
    path: str = "/rerank"
    error_rules: ClassVar[tuple[ErrorRule, ...]] = ()
    """This vendor's own error replies. They are matched before the default rules."""
    extra: ClassVar[str | None] = None
    """The extra that installs the library for its credentials."""

    _transport: "UpstreamTransport | None" = None
    _credentials: Credentials | None = None

    def __init__(self, settings: S) -> None:
        self.settings = settings
        self.model = settings.model
        self.price = settings.known_price()
        variables = [variable for _, variable in settings.secret_variables()]
        self._secrets = {name: os.environ.get(name, "").strip() for name in variables}
        self._key = self._secrets.get(settings.key_env() or "")

    def base_url(self) -> str:
        """The address without the endpoint's path or any parameters."""
        return self.settings.api_url().removesuffix(self.path)

    def endpoint(self) -> str:
        """The address to post to, without any parameters. Runs in a thread."""
        return self.base_url() + self.path

    async def start(self) -> None:
        if self._transport is None and self._secret_problem() is None:
            self._transport = await asyncio.to_thread(self._open)
            if self._credentials:
                await self._credentials.wait()

    async def close(self) -> None:
        if self._credentials:
            self._credentials.close()
        if self._transport:
            await self._transport.aclose()

    async def transport(self, job: Job) -> "UpstreamTransport":
        """The open transport. Raises `ProviderAuthError` if a key or header is unusable."""
        if self._transport is None:
            if problem := self._secret_problem():
                raise ProviderAuthError(problem)
            raise RuntimeError("the provider has not been started")
        if self._credentials:
            # Give up early: the call needs time too, and one that times out is charged for.
            timeout_s = (self.settings.timeout_ms or math.inf) / 1000
            await self._credentials.wait(min(job.deadline - time.monotonic(), timeout_s) / 2)
        return self._transport

    def load_sdk(self, transport: "UpstreamTransport") -> None:
        """Import the vendor's SDK, if it has one, and create its client. Runs in a thread."""

    def load_credentials(self, url: str) -> Credentials | None:
        """Import its cloud's library, if it takes credentials from one. Runs in a thread."""
        return None

    def _open(self) -> "UpstreamTransport":
        _, mark, parameters = self.settings.base_url.partition("?")
        with _importing:
            from providers.http.transport import UpstreamTransport

            try:
                url = self.endpoint() + mark + parameters
                self._credentials = self.load_credentials(url)
            except ImportError:
                raise ProviderError(
                    "its cloud's library is not installed: "
                    f"run `pip install '.[{self.extra}]'` in the rerank-gateway checkout"
                ) from None
            transport = UpstreamTransport(url, self.headers(), self.error_rules, self._credentials)
            self.load_sdk(transport)
        return transport

    def headers(self) -> dict[str, str]:
        headers = {}
        if self._key:
            name = self.settings.key_header
            headers[name] = f"Bearer {self._key}" if name == "authorization" else self._key
            if self.settings.on_azure():  # Some of its endpoints read one header, some the other.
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
