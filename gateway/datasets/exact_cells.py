"""Keeps, in a row's `label_stamp`, the cells that a spreadsheet would save as something else."""

import re
from collections.abc import Iterator, Mapping
from urllib.parse import quote, unquote

COLUMNS = ("id", "query", "attributes.category")
"""Those that tell what a label is about."""
MAX_LENGTH = 100

_MONTH = (
    "jan|jän|gen|ene|feb|f[eé]v|m[aä]r|mrz|mrt|a[pvb]r|ma[yijg]|mei|ju[nli]|giu|lug|aug|ao[uû]|ago"
    "|se[pt]|o[ck]t|ott|out|nov|d[eé][cz]|dic"
)
# Digits and punctuation, with no letters but a month, AM or PM, or an exponent.
_FRAGILE = re.compile(rf"(?=.*\d)[\W\d]*(({_MONTH})[^\W\d]{{0,6}}|[ap]m?|e)?[\W\d]*", re.IGNORECASE)
_PLAIN_NUMBER = re.compile(r"0|[1-9][0-9]{0,10}")
_STAMPED = re.compile(rf"(?<!\S)({'|'.join(map(re.escape, COLUMNS))})=(\S+)")


def stamp_cells(cells: Mapping[str, object]) -> Iterator[str]:
    """A part of the stamp for each text such as 3/4, May 5 or 007."""
    for name in COLUMNS:
        if not isinstance(text := cells.get(name), str) or len(text) > MAX_LENGTH:
            continue
        if _FRAGILE.fullmatch(text) and not _PLAIN_NUMBER.fullmatch(text):
            yield f"{name}={quote(text, safe='/:,+')}"


def stamped_cells(stamp: str) -> dict[str, str]:
    return {name: unquote(text) for name, text in _STAMPED.findall(stamp)}
