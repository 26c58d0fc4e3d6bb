"""Finds the form of request that a chat server accepts, from the errors that it returns."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from providers.errors import ProviderError, RequestRejected, UnexplainedRejection
from providers.http.errors import BAD_REQUEST, ErrorRule

GUESS_AGAIN_AFTER_S = 30.0


class DialectRefused(UnexplainedRejection):
    """A refused request that the server may accept in another dialect."""


class FormatRefused(DialectRefused):
    pass


class OutputLimitRefused(DialectRefused):
    pass


ERROR_RULES = (
    ErrorRule(
        (*BAD_REQUEST, 403),
        RequestRejected,
        "its content filter refused the text",
        (b"content_filter", b"content_policy", b"invalid_prompt", b"flagged", b"data_inspection"),
    ),
    ErrorRule(
        BAD_REQUEST,
        RequestRejected,
        "the prompt is too long for the model; lower context_tokens",
        (b"context length", b"context_length", b"context size", b"context window", b"is too long"),
    ),
    ErrorRule(
        (*BAD_REQUEST, 500, 501),
        FormatRefused,
        "it does not take structured output",
        (b"response_format", b"json_schema", b"structured output"),
    ),
    ErrorRule(
        BAD_REQUEST,
        OutputLimitRefused,
        "it refused the limit on output; check max_output_tokens",
        (b"max_tokens", b"max_completion_tokens"),
    ),
    *(
        ErrorRule(
            BAD_REQUEST, ProviderError, f"the model does not take this {name}", (name.encode(),)
        )
        for name in ("temperature", "reasoning_effort")
    ),
    ErrorRule(BAD_REQUEST, DialectRefused, "it refused the request"),
)


class Dialect(NamedTuple):
    structured: bool
    legacy_limit: bool
    """Whether output is limited by `max_tokens` rather than `max_completion_tokens`."""

    def parameters(self, output_tokens: int, schema: Mapping[str, Any]) -> dict[str, Any]:
        cap = {"max_tokens" if self.legacy_limit else "max_completion_tokens": output_tokens}
        structure = {
            "response_format": {"type": "json_schema", "json_schema": {"strict": True, **schema}}
        }
        return cap | structure if self.structured else cap

    def after(self, refusal: DialectRefused) -> "Dialect":
        """The dialect without what the refusal names. Unchanged if it names nothing."""
        if isinstance(refusal, FormatRefused):
            return self._replace(structured=False)
        if isinstance(refusal, OutputLimitRefused):
            return self._replace(legacy_limit=not self.legacy_limit)
        return self


Ask = Callable[[Dialect], Awaitable[bytes]]


class DialectNegotiator:
    """Finds and remembers the dialect that a server accepts. A refused request is not billed."""

    def __init__(self, first: Dialect) -> None:
        self.dialect = first
        self._accepted = False
        self._guessing = asyncio.Lock()
        self._next_guess = 0.0

    async def send(self, ask: Ask) -> bytes:
        tried: set[Dialect] = set()
        try:
            return await self._try(ask, self.dialect, tried)
        except DialectRefused as refusal:
            if type(refusal) is not DialectRefused or (self._accepted and self.dialect in tried):
                raise
            # The server gave no reason. One call guesses, and the others wait for its result.
            async with self._guessing:
                if not self._accepted and time.monotonic() >= self._next_guess:
                    return await self._guess(ask, refusal, tried)
            if self.dialect in tried:
                raise
        return await ask(self.dialect)

    async def _guess(self, ask: Ask, refusal: DialectRefused, tried: set[Dialect]) -> bytes:
        cap = self.dialect.legacy_limit
        for dialect in (Dialect(False, cap), Dialect(False, not cap)):
            if dialect not in tried:
                with suppress(DialectRefused):
                    return await self._try(ask, dialect, tried)
        self._next_guess = time.monotonic() + GUESS_AGAIN_AFTER_S
        raise refusal

    async def _try(self, ask: Ask, dialect: Dialect, tried: set[Dialect]) -> bytes:
        """Ask in this dialect, and then in any that a refusal points to."""
        while True:
            tried.add(dialect)
            try:
                body = await ask(dialect)
            except DialectRefused as refusal:
                dialect = dialect.after(refusal)
                if dialect in tried:
                    raise
            else:
                self.dialect, self._accepted = dialect, True
                return body
