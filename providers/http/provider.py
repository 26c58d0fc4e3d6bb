"""The base class of HTTP providers: it reads their secrets and opens their transport."""

import asyncio
import os
import threading
from typing import TYPE_CHECKING, ClassVar, Generic, TypeVar

from providers.base import Provider
from providers.errors import ProviderAuthError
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

    _transport: "UpstreamTransport | None" = None

    def __init__(self, settings: S) -> None:
        self.settings = settings
        self.model = settings.model
        self.price = settings.known_price()
        variables = [variable for _, variable in settings.secret_variables()]
        self._secrets = {name: os.environ.get(name, "").strip() for name in variables}
        self._key = self._secrets.get(settings.key_env() or "")

    def base_url(self) -> str:
        """The address without the endpoint's path or any parameters."""
        return self.settings.base_url.partition("?")[0].removesuffix(self.path)

    async def start(self) -> None:
        if self._transport is None and self._secret_problem() is None:
            self._transport = await asyncio.to_thread(self._open)

    async def close(self) -> None:
        if self._transport:
            await self._transport.aclose()

    def transport(self) -> "UpstreamTransport":
        """The open transport. Raises `ProviderAuthError` if a key or header is unusable."""
        if self._transport is None:
            if problem := self._secret_problem():
                raise ProviderAuthError(problem)
            raise RuntimeError("the provider has not been started")
        return self._transport

    def load_sdk(self, transport: "UpstreamTransport") -> None:
        """Import the vendor's SDK, if it has one, and create its client. Runs in a thread."""

    def _open(self) -> "UpstreamTransport":
        _, mark, parameters = self.settings.base_url.partition("?")
        url = self.base_url() + self.path + mark + parameters
        with _importing:
            from providers.http.transport import UpstreamTransport

            transport = UpstreamTransport(url, self._headers(), self.error_rules)
            self.load_sdk(transport)
        return transport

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
