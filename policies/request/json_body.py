"""JSON from callers, checked against the limits and parsed as it arrives.

Parsing a large body in one call would hold the GIL for up to a second, in a thread as much as on
the event loop. So it is cut at commas into pieces. Each piece is wrapped in the brackets that are
open around it, parsed by msgspec, and merged into what came before. Splitting with `msgspec.Raw`
would be simpler, but it needs the whole body first, and takes half a second on one long list.
"""

import re
from codecs import BOM_UTF8
from itertools import islice
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from policies.errors import BadRequest
from policies.items.fields import levels_in
from policies.request.candidates import MAX_CANDIDATES, TOO_MANY

MAX_BODY_BYTES = 32 * 2**20
MAX_DEPTH = 32
MAX_KEYS = 100_000
"""In one object. Resizing a larger one's hash table would block the event loop."""
PIECE_BYTES = 128 * 2**10

Marks = NDArray[np.uint8]
"""Brackets and commas, in the order in which they stand outside strings."""

_QUOTE, _COMMA, _BRACE, _END_BRACE = b'",{}'
_AS_BRACE = ord("{") - ord("[")  # The one bit in which brackets and braces differ.
_DEPTH_CHANGE = np.zeros(256, np.intp)
_DEPTH_CHANGE[list(b"[{")], _DEPTH_CHANGE[list(b"]}")] = 1, -1
_CLOSERS = bytes.maketrans(b"[{", b"]}")
_CONTINUED = "\0continued"
"""A placeholder key. Under it a piece continues the value that the previous piece left open."""
_REOPEN_OBJECT = b"{" + msgspec.json.encode(_CONTINUED) + b":"
_REPEATED_KEY = "The body repeats a key within one object; send it once."
_TOO_DEEP = f"The body is nested deeper than {MAX_DEPTH} levels; flatten it."
_LONE_SURROGATE = re.compile(
    rb"\\u(?:d[89ab]..(?!\\ud[c-f])|(?<!\\ud[89ab]..\\u)d[c-f]..)", re.IGNORECASE
)


class ListLimit(NamedTuple):
    """The most entries in a list at the top of a body, and what to say of more."""

    most: int
    refusal: str


CANDIDATES = ListLimit(MAX_CANDIDATES, f"Too many candidates, documents or events: {TOO_MANY}.")


class TooLarge(BadRequest):
    def __init__(self) -> None:
        super().__init__(
            f"The body is larger than {MAX_BODY_BYTES // 2**20} MB; "
            "send fewer candidates, or only the fields that the policy reads."
        )


class _Scanner:
    """Finds the structure in each chunk, and refuses what is past a limit."""

    def __init__(self, limit: ListLimit) -> None:
        self._limit = limit
        self._depth = 0
        self._commas = 0  # So far in the current list at the top level.
        self._in_list = False  # Whether the current value at the top level is a list.
        self._in_string = False
        self._escaped = False

    def scan(self, chunk: bytes) -> tuple[Marks, NDArray[np.intp]]:
        """The chunk's marks and their positions."""
        if self._escaped:
            chunk = b"_" + chunk[1:]
        if b"\\" in chunk:
            chunk = chunk.replace(b"\\\\", b"__").replace(b'\\"', b"__")
        self._escaped = chunk.endswith(b"\\")
        text = np.frombuffer(chunk, np.uint8)
        braced = text | _AS_BRACE
        found = (text == _QUOTE) | (text == _COMMA) | (braced == _BRACE) | (braced == _END_BRACE)
        positions = found.nonzero()[0]
        marks = text[positions]
        if not marks.size:
            return marks, positions
        quotes = marks == _QUOTE
        in_string = np.logical_xor.accumulate(quotes) ^ self._in_string
        self._in_string = bool(in_string[-1])
        outside = ~(in_string | quotes)
        marks, positions = marks[outside], positions[outside]
        if marks.size:
            self._check(marks)
        return marks, positions

    def _check(self, marks: Marks) -> None:
        changes = _DEPTH_CHANGE.take(marks)
        depths = changes.cumsum() + self._depth
        self._depth = int(depths[-1])
        if depths.max() > MAX_DEPTH:
            raise BadRequest(_TOO_DEEP)
        # An object's keys have a limit of their own, so only commas in a list count.
        opens = (depths == 2) & (changes == 1)
        in_list = np.append(self._in_list, marks[opens] != _BRACE)[opens.cumsum()]
        self._in_list = bool(in_list[-1])
        commas = ((marks == _COMMA) & (depths == 2) & in_list).cumsum() + self._commas
        commas -= np.maximum.accumulate(np.where(depths < 2, commas, 0))
        self._commas = int(commas[-1])
        if commas.max() >= self._limit.most:
            raise BadRequest(self._limit.refusal)


class JsonReader:
    """An incremental parser: `feed` it each chunk of a body, then `finish`."""

    def __init__(self, piece_bytes: int = PIECE_BYTES, limit: ListLimit = CANDIDATES) -> None:
        self.size = 0
        self.pieces: list[object] = []
        """References to the result's contents, so that the caller can free it piece by piece."""
        self._piece_bytes = piece_bytes
        self._scanner = _Scanner(limit)
        self._parsed_to = 0
        self._unparsed: list[bytes] = []
        self._unparsed_marks: list[Marks] = []
        self._open = b""  # The brackets that are open where parsing stopped.
        self._containers: list[Any] = []  # The list or dict for each of them.

    def feed(self, chunk: bytes) -> None:
        """Scan a chunk, and parse up to its last comma once a piece's worth has arrived."""
        self.size += len(chunk)
        if self.size > MAX_BODY_BYTES:
            raise TooLarge
        if not chunk:
            return
        marks, positions = self._scanner.scan(chunk)
        due = self.size - self._parsed_to > self._piece_bytes
        if due and (commas := np.flatnonzero(marks == _COMMA)).size:
            last = commas[-1]
            cut = int(positions[last])
            still_open = _open_after(self._open, [*self._unparsed_marks, marks[:last]])
            self._parse([*self._unparsed, chunk[:cut]], still_open)
            self._parsed_to = self.size - len(chunk) + cut + 1
            self._unparsed, self._unparsed_marks = [], []
            chunk, marks = chunk[cut + 1 :], marks[last + 1 :]
        self._unparsed.append(chunk)
        self._unparsed_marks.append(marks)

    def finish(self) -> dict[str, Any]:
        self._parse(self._unparsed, b"")
        body: dict[str, Any] = self._containers[0]
        self.clear()
        return body

    def clear(self) -> None:
        """Drop every reference to the body, except `pieces`."""
        self._unparsed, self._unparsed_marks, self._containers = [], [], []

    def _parse(self, chunks: list[bytes], still_open: bytes) -> None:
        head = self._open[:-1].replace(b"{", _REOPEN_OBJECT) + self._open[-1:]
        text = b"".join([head, *chunks, still_open[::-1].translate(_CLOSERS)])
        piece = _decode_object(text, self._parsed_to - len(head))
        if self._containers:
            self._merge(piece)
        containers = [self._containers[0] if self._containers else piece]
        for bracket in still_open[1:]:
            outer = containers[-1]
            inner = next(reversed(outer.values() if isinstance(outer, dict) else outer), None)
            if not isinstance(inner, dict if bracket == _BRACE else list):
                raise BadRequest(_REPEATED_KEY)
            containers.append(inner)
        self._open, self._containers = still_open, containers

    def _merge(self, piece: Any) -> None:
        """Add a piece's values to the open containers, from the outermost inwards."""
        for container in self._containers:
            self.pieces.append(piece)
            is_object = isinstance(piece, dict)
            if type(piece) is not type(container):
                raise BadRequest(_REPEATED_KEY)
            innermost = container is self._containers[-1]
            continued = None if innermost else piece.pop(_CONTINUED if is_object else 0)
            (container.update if is_object else container.extend)(piece)
            if is_object and len(container) > MAX_KEYS:
                raise BadRequest(f"An object in the body has more than {MAX_KEYS:,} keys.")
            piece = continued


def _open_after(open_before: bytes, parts: list[Marks]) -> bytes:
    """The brackets that are still open after these marks."""
    marks = np.concatenate(parts)
    changes = _DEPTH_CHANGE[marks]
    depths = changes.cumsum() + len(open_before)
    lowest = int(depths.min(initial=len(open_before)))
    final = int(depths[-1]) if marks.size else lowest
    if lowest < len(open_before[:1]) or final < 1:
        raise BadRequest("The body is not valid JSON: it goes on after its end.")
    opened = [marks[(changes == 1) & (depths == at)][-1] for at in range(lowest + 1, final + 1)]
    return open_before[:lowest] + bytes(opened)


def _decode_object(text: bytes, offset: int) -> dict[str, Any]:
    """Parse one JSON object. `offset` turns a position in `text` into one in the whole body."""
    text = text.removeprefix(BOM_UTF8)
    try:
        try:
            decoded = msgspec.json.decode(text)
        except msgspec.DecodeError:
            # Replace lone surrogates: JavaScript and Java leave them when they cut an emoji in two.
            mended, count = _LONE_SURROGATE.subn(rb"\\ufffd", text.replace(b"\\\\", rb"\u005c"))
            if not count:
                raise
            decoded = msgspec.json.decode(mended)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        reason = re.sub(r"(?<=byte )\d+(?=\))", lambda at: str(int(at[0]) + offset), str(error))
        raise BadRequest(f"The body is not valid JSON in UTF-8: {reason}") from None
    if not isinstance(decoded, dict):
        raise BadRequest("The body should be a JSON object, in braces.")
    return decoded


def read_object(body: bytes) -> dict[str, Any]:
    """Parse a body in one step. Use it for a small body, or where no event loop waits."""
    if len(body) > PIECE_BYTES:
        reader = JsonReader(piece_bytes=MAX_BODY_BYTES)
        reader.feed(body)
        return reader.finish()
    # Scanning would take longer than parsing. A small body's lists are counted where they are read.
    try:
        decoded = _decode_object(body, 0)
    except RecursionError:
        raise BadRequest(_TOO_DEEP) from None
    if any(islice(levels_in([decoded]), MAX_DEPTH, None)):
        raise BadRequest(_TOO_DEEP)
    return decoded
