"""Reads the answer and the usage out of a chat completion."""

from typing import Any

import msgspec

from providers.billing.pricing import Usage
from providers.errors import InvalidProviderResponse, ProviderUnavailable
from providers.http import replies


class UnusableAnswer(InvalidProviderResponse):
    """The server works, but this prompt was refused, filtered or not answered in full."""

    unhealthy = False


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
    def count(*path: str, at_most: float = replies.MAX_PLAUSIBLE_TOKENS) -> float:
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
