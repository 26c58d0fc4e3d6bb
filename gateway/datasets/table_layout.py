"""Guesses the layout of a table whose headings may be unknown or absent, for someone to confirm."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Literal

from gateway.datasets.spreadsheets import heading_key, is_number

Separator = Literal["\t", ";", "|", ",", ""]
ONE_COLUMN: Separator = ""
# The comma is last, since tables with any other separator have commas in their cells.
LIKELIEST_SEPARATORS: tuple[Separator, ...] = "\t", ";", "|", ","
_PUNCTUATION = re.compile(r", |(?<=\d),(?=\d)")


def split_line(line: str, separator: str) -> list[str]:
    """Split a line into trimmed cells. A single column's quotes count only if they enclose it."""
    if separator == ONE_COLUMN:
        quoted = re.fullmatch(r'"((?:[^"]|"")*)"', line := line.strip())
        return [quoted[1].replace('""', '"') if quoted else line]
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def guess_separator(head: Sequence[str], known: Collection[str]) -> Separator:
    """The one that parts two `known` headings, else that splits most lines alike, else none."""
    lines = [line for line in head if line.strip()]
    for separator in LIKELIEST_SEPARATORS:
        if any(_count_known(split_line(line, separator), known) > 1 for line in lines):
            return separator
    for separator in LIKELIEST_SEPARATORS:
        # A comma before a space, or between digits, may be a title's own: "Cola 1,5 l".
        split = [
            line for line in lines if len(split_line(_PUNCTUATION.sub("", line), separator)) > 1
        ]
        widths = Counter(len(split_line(line, separator)) for line in split)
        if 2 * max(widths.values(), default=0) > len(lines):
            return separator
        first = split_line(lines[0], separator) if lines else []
        if len(first) > 1 and _count_known(first, known):
            return separator
    return ONE_COLUMN


def guess_header_line(rows: Sequence[Sequence[str]], known: Collection[str]) -> int:
    """The header's line, counted from 1, or 0 if there is none.

    Only lines up to the first full one can be it, so that no row of data is taken for a note.
    """
    filled = [sum(map(bool, row)) for row in rows]
    if not any(filled):
        return 0
    opening = range(filled.index(max(filled)) + 1)
    wide = [at for at in opening if 2 * filled[at] > max(filled)]
    named = max(wide, key=lambda at: _count_known(rows[at], known))
    if _count_known(rows[named], known):
        return named + 1
    words = [at for at in wide if not any(map(is_number, rows[at]))]
    if max(filled) == 1 or not words or any(map(is_number, rows[wide[0]])):
        return 0
    # A code such as "A-17" opens a row of data, where a heading would be a word.
    return 0 if re.search(r"\d", rows[words[0]][0]) else words[0] + 1


def _count_known(cells: Sequence[str], known: Collection[str]) -> int:
    return len(set(map(heading_key, known)).intersection(map(heading_key, cells)))
