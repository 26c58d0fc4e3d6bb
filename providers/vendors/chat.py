"""The chat completions protocol, and the differences between servers that speak it."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec

from prompts.answers import SCHEMA
from providers.errors import (
    InvalidProviderResponse,
    ProviderError,
    ProviderUnavailable,
    RequestRejected,
    UnexplainedRejection,
)
from providers.pricing import Usage
from providers.vendors import replies
from providers.vendors.failures import BAD_REQUEST, Meaning

GUESS_AGAIN_AFTER_S = 30.0


class Refusal(UnexplainedRejection):
    """The server may take the same prompt in another dialect."""


class FormatRefused(Refusal):
    pass


class CapRefused(Refusal):
    pass


class UnusableAnswer(InvalidProviderResponse):
    """The server works, but this prompt was refused, filtered or not answered in full."""

    unhealthy = False


MEANINGS = (
    Meaning(
        (*BAD_REQUEST, 403),
        RequestRejected,
        "its content filter refused the text",
        (b"content_filter", b"content_policy", b"invalid_prompt", b"flagged", b"data_inspection"),
    ),
    Meaning(
        BAD_REQUEST,
        RequestRejected,
        "the prompt is too long for the model; lower context_tokens",
        (b"context length", b"context_length", b"context size", b"context window", b"is too long"),
    ),
    Meaning(
        (*BAD_REQUEST, 500, 501),
        FormatRefused,
        "it does not take structured output",
        (b"response_format", b"json_schema", b"structured output"),
    ),
    Meaning(
        BAD_REQUEST,
        CapRefused,
        "it refused the limit on output; check max_output_tokens",
        (b"max_tokens", b"max_completion_tokens"),
    ),
    *(
        Meaning(
            BAD_REQUEST, ProviderError, f"the model does not take this {name}", (name.encode(),)
        )
        for name in ("temperature", "reasoning_effort")
    ),
    Meaning(BAD_REQUEST, Refusal, "it refused the request"),
)


class Dialect(NamedTuple):
    structured: bool
    legacy_cap: bool
    """Whether output is limited by `max_tokens` rather than `max_completion_tokens`."""

    def parameters(self, output_tokens: int) -> dict[str, Any]:
        cap = {"max_tokens" if self.legacy_cap else "max_completion_tokens": output_tokens}
        schema = {"name": "order", "strict": True, "schema": SCHEMA}
        structure = {"response_format": {"type": "json_schema", "json_schema": schema}}
        return cap | structure if self.structured else cap

    def after(self, refusal: Refusal) -> "Dialect":
        """The dialect without what the refusal names. Unchanged if it names nothing."""
        if isinstance(refusal, FormatRefused):
            return self._replace(structured=False)
        if isinstance(refusal, CapRefused):
            return self._replace(legacy_cap=not self.legacy_cap)
        return self


Ask = Callable[[Dialect], Awaitable[bytes]]


class Negotiation:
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
        except Refusal as refusal:
            if type(refusal) is not Refusal or (self._accepted and self.dialect in tried):
                raise
            # The server gave no reason. One call guesses, and the others wait for its result.
            async with self._guessing:
                if not self._accepted and time.monotonic() >= self._next_guess:
                    return await self._guess(ask, refusal, tried)
            if self.dialect in tried:
                raise
        return await ask(self.dialect)

    async def _guess(self, ask: Ask, refusal: Refusal, tried: set[Dialect]) -> bytes:
        cap = self.dialect.legacy_cap
        for dialect in (Dialect(False, cap), Dialect(False, not cap)):
            if dialect not in tried:
                with suppress(Refusal):
                    return await self._try(ask, dialect, tried)
        self._next_guess = time.monotonic() + GUESS_AGAIN_AFTER_S
        raise refusal

    async def _try(self, ask: Ask, dialect: Dialect, tried: set[Dialect]) -> bytes:
        """Ask in this dialect, and then in any that a refusal points to."""
        while True:
            tried.add(dialect)
            try:
                body = await ask(dialect)
            except Refusal as refusal:
                dialect = dialect.after(refusal)
                if dialect in tried:
                    raise
            else:
                self.dialect, self._accepted = dialect, True
                return body


class _Part(msgspec.Struct):
    type: str = "text"
    text: str | None = None


class _Message(msgspec.Struct):
    content: str | list[_Part] | None = None
    """Mistral's reasoning models give a list, in which thinking is a part of another type."""
    refusal: str | None = None

    def text(self) -> str:
        if isinstance(self.content, list):
            return "".join([part.text or "" for part in self.content if part.type == "text"])
        return self.content or ""


class _Choice(msgspec.Struct):
    message: _Message | None = None
    finish_reason: str | None = None


class _Completion(msgspec.Struct):
    choices: list[_Choice]
    usage: Any = None


def read_completion(body: bytes) -> tuple[str, Usage | None]:
    """The text of a finished answer, and what it used."""
    completion = replies.decode(body, _Completion)
    usage = _usage(completion.usage)
    choice = completion.choices[0] if completion.choices else _Choice()
    message, ending = choice.message or _Message(), choice.finish_reason or ""
    if ending == "error":
        raise ProviderUnavailable("the model failed while answering", billed=True, usage=usage)
    if message.refusal or ending.startswith(("content_filter", "refusal")):
        problem = "the model refused to answer"
    elif ending in ("length", "model_length"):
        problem = "the answer was cut off; raise max_output_tokens or lower reasoning_effort"
    elif text := message.text():
        return text, usage
    else:
        problem = "the answer is empty"
    raise UnusableAnswer(problem, billed=True, usage=usage)


def _usage(report: object) -> Usage | None:
    def count(*path: str, at_most: float = replies.PLAUSIBLE_TOKENS) -> float:
        return replies.amount(report, *path, at_most=at_most) or 0

    read, written, total = map(count, ("prompt_tokens", "completion_tokens", "total_tokens"))
    # Gemini and xAI bill thinking as output, yet leave it out of `completion_tokens`.
    if (thought := count("completion_tokens_details", "reasoning_tokens")) > written:
        written += thought
    written = max(written, total - read)
    # A refusal may well have written nothing.
    wrote_nothing = isinstance(report, dict) and report.get("completion_tokens") == 0
    if not read or not (written or wrote_nothing):
        return None
    cached = count("prompt_tokens_details", "cached_tokens", at_most=read)
    stored = count("prompt_tokens_details", "cache_write_tokens", at_most=read - cached)
    return Usage(1, read, written, cached, stored)
