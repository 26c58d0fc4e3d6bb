"""The chat completions protocol, and the differences between servers that speak it."""

from typing import Any, NamedTuple

import msgspec

from prompts.answers import SCHEMA
from providers.errors import (
    InvalidProviderResponse,
    ProviderAuthError,
    ProviderError,
    RequestRejected,
)
from providers.pricing import Usage
from providers.vendors import replies
from providers.vendors.failures import Meaning


class Refusal(RequestRejected):
    """The server may take the same prompt in another dialect."""


class FormatRefused(Refusal):
    pass


class CapRefused(Refusal):
    pass


_REFUSED = (400, 422)
_NO_FORMAT = "it does not take structured output"
_NO_CAP = "it refused the limit on output; check max_output_tokens"
_TOO_LONG = "the prompt is too long for the model; lower context_tokens"
MEANINGS = (
    Meaning((429,), ProviderAuthError, "the account is out of credit", b"insufficient_quota"),
    Meaning(_REFUSED, ProviderError, "no such model; check model", b"model_not_found"),
    *(
        Meaning(_REFUSED, RequestRejected, _TOO_LONG, clue)
        for clue in (b"context length", b"context_length", b"context size", b"context window")
    ),
    *(
        Meaning((*_REFUSED, 500, 501), FormatRefused, _NO_FORMAT, clue)
        for clue in (b"response_format", b"json_schema", b"structured output")
    ),
    Meaning(_REFUSED, CapRefused, _NO_CAP, b"max_tokens"),
    Meaning(_REFUSED, CapRefused, _NO_CAP, b"max_completion_tokens"),
    Meaning(_REFUSED, ProviderError, "the model does not take this temperature", b"temperature"),
    Meaning(
        _REFUSED, ProviderError, "the model does not take this reasoning_effort", b"reasoning_e"
    ),
    Meaning(_REFUSED, Refusal, "it refused the request"),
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

    def alternatives(self, refusal: Refusal, *, guess: bool) -> list["Dialect"]:
        """What to try next. `guess` allows for a server that does not say what it dislikes."""
        unstructured = self._replace(structured=False)
        other_cap = self._replace(legacy_cap=not self.legacy_cap)
        if isinstance(refusal, FormatRefused):
            return [unstructured]
        if isinstance(refusal, CapRefused):
            return [other_cap]
        return [unstructured, other_cap] if guess else []


class _Message(msgspec.Struct):
    content: str | None = None
    refusal: str | None = None


class _Choice(msgspec.Struct):
    message: _Message
    finish_reason: str | None = None


class _Completion(msgspec.Struct):
    choices: list[_Choice]
    usage: Any = None


def read_completion(body: bytes) -> tuple[str, Usage | None]:
    """The text of a finished answer, and what it used."""
    completion = replies.decode(body, _Completion)
    usage = _usage(completion.usage)
    choice = completion.choices[0] if completion.choices else _Choice(_Message())
    if choice.message.refusal or choice.finish_reason == "content_filter":
        problem = "the model refused to answer"
    elif choice.finish_reason == "length":
        problem = "the answer was cut off; raise max_output_tokens or lower reasoning_effort"
    elif not choice.message.content:
        problem = "the answer is empty"
    else:
        return choice.message.content, usage
    raise InvalidProviderResponse(problem, billed=True, usage=usage)


def _usage(report: object) -> Usage | None:
    read = replies.amount(report, "prompt_tokens", at_most=replies.PLAUSIBLE_TOKENS)
    written = replies.amount(report, "completion_tokens", at_most=replies.PLAUSIBLE_TOKENS)
    # A refusal may well have written nothing.
    if read is None or not (
        written or (isinstance(report, dict) and report.get("completion_tokens") == 0)
    ):
        return None
    details = "prompt_tokens_details"
    cached = replies.amount(report, details, "cached_tokens", at_most=read) or 0
    stored = replies.amount(report, details, "cache_write_tokens", at_most=read - cached) or 0
    return Usage(1, read, written or 0, cached, stored)
