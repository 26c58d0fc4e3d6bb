"""Attributes as people type them: `Age: 30, balance: 19,90`."""

import re
from contextlib import suppress
from typing import Any

import msgspec

from gateway.datasets.spreadsheets import heading_key
from policies.errors import BadRequest
from policies.items.values import parse_number, to_number
from policies.ranker import Tenant

# A comma or semicolon parts two attributes only before a name, and outside quotes and brackets.
_BETWEEN = re.compile(
    r'[,;]\s*(?=[^\W\d][\w .-]*[:=](?!//))(?![^\[{]*[\]}])(?=(?:[^"]*"[^"]*")*[^"]*$)'
)
_PAIR = re.compile(r'\s*"?([^:={"]+?)"?\s*[:=]\s*(.*?)[\s,;]*')
_NAMED = re.compile(r"""(user\.)?attributes(?:\.(\w+)|\[\\?["']([^"'\\]+))""")
MAX_LINE_LENGTH = 500
ALWAYS_READ = {"category", "page"}
"""Curations and click learning read these of a request without naming them."""


def attributes_read(tenant: Tenant) -> tuple[set[str], set[str]]:
    """The names of the shopper's attributes, and of the request's, that the policy mentions."""
    readers = tenant.policy, *tenant.merchandising.rules
    found = [one for reader in readers for one in _NAMED.findall(reader.model_dump_json())]
    return (
        {dotted or quoted for user, dotted, quoted in found if user},
        {dotted or quoted for user, dotted, quoted in found if not user} | ALWAYS_READ,
    )


def read_attributes(typed: str, known: set[str], label: str) -> dict[str, Any]:
    """Read a JSON object, or `name: value` pairs. Names take the spelling that is `known`."""
    try:
        pairs = list(msgspec.json.decode(typed, type=dict[str, Any]).items())
    except msgspec.DecodeError:
        if any(len(line) > MAX_LINE_LENGTH for line in typed.splitlines()):
            raise BadRequest(f"{label}: a line is too long; give a JSON object.") from None
        parts = (part for line in typed.splitlines() for part in _BETWEEN.split(line))
        pairs = [_pair(part, label) for part in parts if part.strip()]
    spelled = {heading_key(name): name for name in sorted(known)}
    return {
        name if name in known else spelled.get(heading_key(name), name): value
        for name, value in pairs
    }


def _pair(text: str, label: str) -> tuple[str, Any]:
    if not (found := _PAIR.fullmatch(text)):
        advice = "as `name: value`, one on each line, or give a JSON object"
        raise BadRequest(f'{label}: write "{text.strip()}" {advice}.')
    return found[1], _value(found[2])


def _value(text: str) -> Any:
    """Numbers are read as conditions read them, except that a code such as 01234 stays text."""
    with suppress(msgspec.DecodeError):
        return msgspec.json.decode(text.lower() if text.lower() in ("true", "false") else text)
    number = to_number(text)
    if number is None or re.match(r"[0+]\d|\d+_", text):
        number = parse_number(text, ",") if text[:1] != "+" else None
    return text if number is None else int(number) if number.is_integer() else number
