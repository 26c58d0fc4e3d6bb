"""JSON from callers, within its limits, and errors that name the field and the fix."""

import re
from typing import Any, TypeVar

import msgspec
import numpy as np
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from gateway.ranking.candidates import MAX_CANDIDATES, TOO_MANY
from policies.errors import BadRequest
from policies.language.references import unknown
from policies.language.source import keys_at

Model = TypeVar("Model", bound=BaseModel)

MAX_BYTES = 32 * 2**20
MAX_DEPTH = 32
MISTAKES_TOLD = 5

_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{},"'))
_DEPTH_CHANGE = np.zeros(256, np.int32)
_DEPTH_CHANGE[list(b"[{")], _DEPTH_CHANGE[list(b"]}")] = 1, -1
# Every escape is matched, so that an escaped backslash is never taken for the start of one.
_ESCAPE = re.compile(
    rb"\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(\\ud[89a-f][0-9a-f]{2})|\\.", re.IGNORECASE
)


class TooLarge(BadRequest):
    def __init__(self) -> None:
        super().__init__(
            f"The body is larger than {MAX_BYTES // 2**20} MB; "
            "send fewer candidates, or only the fields that the policy reads."
        )


class Limits:
    """Checks JSON as it arrives, so that too much of it is refused before it is parsed."""

    def __init__(self) -> None:
        self._size = 0
        self._depth = 0
        self._commas = 0  # So far in the current list at the top level.
        self._in_string = 0
        self._escape = b""

    def check(self, chunk: bytes) -> None:
        self._size += len(chunk)
        if self._size > MAX_BYTES:
            raise TooLarge
        marks = np.frombuffer(self._structure(chunk), np.uint8)
        if not marks.size:
            return
        depths = _DEPTH_CHANGE[marks].cumsum() + self._depth
        self._depth = int(depths[-1])
        if depths.max() > MAX_DEPTH:
            raise BadRequest(f"The body is nested deeper than {MAX_DEPTH} levels; flatten it.")
        commas = ((marks == ord(",")) & (depths == 2)).cumsum() + self._commas
        commas -= np.maximum.accumulate(np.where(depths < 2, commas, 0))
        self._commas = int(commas[-1])
        if commas.max() >= MAX_CANDIDATES:
            raise BadRequest(f"Too many candidates, documents or events: {TOO_MANY}.")

    def _structure(self, chunk: bytes) -> bytes:
        """The brackets and commas that are outside strings."""
        chunk, self._escape = self._escape + chunk, b""
        if b"\\" in chunk:
            chunk = chunk.replace(b"\\\\", b"").replace(b'\\"', b"")
            self._escape = b"\\" if chunk.endswith(b"\\") else b""
        pieces = chunk.translate(None, _NOT_STRUCTURE).split(b'"')
        outside = b"".join(pieces[self._in_string :: 2])
        self._in_string ^= (len(pieces) - 1) & 1
        return outside


def decode(body: bytes) -> dict[str, Any]:
    """Parse a JSON object that has passed `Limits`."""
    body = body.removeprefix(b"\xef\xbb\xbf")
    try:
        try:
            sent = msgspec.json.decode(body)
        except msgspec.DecodeError:
            # Text cut through an emoji, as JavaScript and Java do it, must not fail a search.
            sent = msgspec.json.decode(_ESCAPE.sub(_mend_half_emoji, body))
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise BadRequest(f"The body is not valid JSON in UTF-8: {error}") from None
    if not isinstance(sent, dict):
        raise BadRequest("The body should be a JSON object, in braces.")
    return sent


def _mend_half_emoji(escape: re.Match[bytes]) -> bytes:
    return rb"\ufffd" if escape[1] else escape[0]


def validate(model: type[Model], sent: object) -> Model:
    try:
        return model.model_validate(sent)
    except ValidationError as error:
        mistakes = error.errors(include_input=False)[:MISTAKES_TOLD]
        raise BadRequest("; ".join(_describe(mistake, model) for mistake in mistakes)) from None


def _describe(error: ErrorDetails, model: type[BaseModel]) -> str:
    place = error["loc"]
    field = "".join(f"[{step}]" if isinstance(step, int) else f".{step[:60]}" for step in place)
    if error["type"] == "missing":
        message = "is required"
    elif error["type"] == "extra_forbidden":
        message = unknown("key", place[-1], keys_at(model, place[:-1]))
    elif error["type"] in ("model_type", "dict_type"):
        message = "should be an object"
    else:
        message = error["msg"].removeprefix("Value error, ").replace("Input should", "should")
    return f"{field.lstrip('.')}: {message}" if field else message
