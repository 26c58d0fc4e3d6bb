"""CSV and TSV, read as spreadsheets save them and written so that they open safely."""

import csv
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple, TextIO

from policies.errors import ConfigError, ConfigIssue

Columns = Mapping[str, Sequence[str]]
"""Each wanted column's name, and the other headings that it goes by, the likeliest first."""

SEPARATORS = "\t,;|"  # A single column is read with the first, so that its commas stay text.
LINES_SEARCHED = 100
MAX_CELL_LENGTH = 32 * 2**20
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")
NOT_UTF_8 = 'the file is not UTF-8 text; save it as UTF-8, which Excel calls "CSV UTF-8"'

_NUMBER = (
    r"[+-]?(?:(?:0|[1-9]\d*|[1-9]\d{{0,2}}(?:[{groups}]\d{{3}})+)(?:[{mark}]\d+)?|[{mark}]\d+)"
    r"(?:[eE][+-]\d+)?"
)
_SPACERS = " '’\u00a0\u202f"
_CURRENCIES = "$€£¥ \u00a0"
_SPELLINGS = [
    (
        re.compile(_NUMBER.format(mark=mark, groups=groups), re.ASCII),
        str.maketrans(mark, ".", groups),
    )
    for mark, groups in ((".", "," + _SPACERS), (",", "." + _SPACERS))
]


def mistake(path: Path, line: int, place: str, message: str) -> ConfigError:
    return ConfigError([ConfigIssue(path, line, place, message)])


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """A file that a person saved, with or without a byte-order mark."""
    with path.open(encoding="utf-8-sig", newline="") as text:
        try:
            yield text
        except UnicodeError:
            raise mistake(path, 0, "", NOT_UTF_8) from None


class Row(NamedTuple):
    line: int
    cells: dict[str, str]
    """Trimmed. Wanted columns go by their names, and the others by their headings."""


class Sheet:
    """Iterate over it, once, for the rows beneath the header. Raises `ConfigError`."""

    def __init__(
        self, path: Path, lines: Iterator[str], required: Columns, optional: Columns
    ) -> None:
        csv.field_size_limit(MAX_CELL_LENGTH)
        self.path = path
        head = list(islice(lines, LINES_SEARCHED))
        self._skipped, self.separator = _find_header(path, head, required, optional)
        self._reader = csv.reader(
            chain(head[self._skipped :], lines),
            delimiter=self.separator,
            skipinitialspace=True,
            strict=True,
        )
        self._records = self._read()
        line, self._header = next(self._records)
        places = _places(self._header, {**required, **optional})
        self.headings = {name: self._header[place] for name, place in places.items()}
        """For each wanted column that is there, its heading as written."""
        names = {place: name for name, place in places.items()}
        self._names = [names.get(place, heading) for place, heading in enumerate(self._header)]
        self.others = [name for name in self._names if name and name not in places]
        """The headings of the remaining columns."""
        seen: set[str] = set()
        for heading in filter(None, self._header):
            if heading.casefold() in seen:
                raise self.mistake(line, heading, "two columns have this heading; rename one")
            seen.add(heading.casefold())

    def __iter__(self) -> Iterator[Row]:
        width = len(self._names)
        for line, cells in self._records:
            if cells == self._header:  # As when two exports are pasted together.
                continue
            if any(cells[width:]):
                advice = f"put text that holds {self.separator!r} in double quotes"
                raise self.mistake(line, "", f"the row has more cells than the header; {advice}")
            cells += [""] * (width - len(cells))
            yield Row(line, dict(zip(self._names, cells, strict=False)))

    def mistake(self, line: int, column: str, message: str) -> ConfigError:
        return mistake(self.path, line, self.headings.get(column, column), message)

    def numbers(self, column: str, texts: Mapping[str, int]) -> dict[str, float] | None:
        """The value of each of a column's texts, given with a line each; None if not all have one.

        The column as a whole tells whether its decimal mark is a point or a comma.
        """
        readings = [found for spelling in _SPELLINGS if (found := _numbers(texts, *spelling))]
        # Where the comma separates cells, spreadsheets do not use it as the decimal mark.
        if readings and self.separator != ",":
            for text, line in texts.items():
                if (first := readings[0][text]) != (second := readings[-1][text]):
                    advice = "save it with no thousands separator, or with another decimal place"
                    message = f'"{text}" could mean {first:g} or {second:g}; {advice}'
                    raise self.mistake(line, column, message)
        return readings[0] if readings else None

    def _read(self) -> Iterator[tuple[int, list[str]]]:
        line = self._skipped + 1
        try:
            for record in self._reader:
                if any(cells := [cell.strip() for cell in record]):
                    yield line, cells
                line = self._skipped + self._reader.line_num + 1
        except csv.Error as error:
            advice = 'a cell that starts with " must end with one, and write those inside it as ""'
            raise mistake(self.path, line, "", f"{error}; {advice}") from None


@contextmanager
def open_sheet(path: Path, required: Columns, optional: Columns | None = None) -> Iterator[Sheet]:
    with open_text(path) as lines:
        yield Sheet(path, lines, required, optional or {})


def heading_key(heading: str) -> str:
    """Headings match whatever their letter case, spacing and punctuation."""
    return re.sub(r"[\W_]", "", heading.casefold())


def _places(header: Sequence[str], columns: Columns) -> dict[str, int]:
    free = {heading_key(heading): place for place, heading in enumerate(header)}
    places = {}
    for name, synonyms in columns.items():
        if key := next((key for key in map(heading_key, (name, *synonyms)) if key in free), None):
            places[name] = free.pop(key)
    return places


def _find_header(
    path: Path, head: Sequence[str], required: Columns, optional: Columns
) -> tuple[int, str]:
    """How many lines stand above the header, and the separator.

    It is the first line with the most wanted columns, as a note above it may have a few.
    """
    fits: dict[tuple[int, str], tuple[int, ...]] = {}
    nearest: dict[str, int] = {}
    line = 0
    for skipped, text in enumerate(head):
        for separator in SEPARATORS:
            cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True), [])
            places = _places(cells, required)
            if len(places) == len(required):
                fits[skipped, separator] = len(_places(cells, optional)), -skipped, len(cells)
            elif len(places) > len(nearest):
                nearest, line = places, skipped + 1
    if fits:
        return max(fits, key=fits.__getitem__)
    missing = "; ".join(
        f'"{name}"' + (f" (or {', '.join(synonyms)})" if synonyms else "")
        for name, synonyms in required.items()
        if name not in nearest
    )
    lack = "the header lacks" if nearest else "no header row was found; add one with"
    raise mistake(path, line, "", f"{lack} these columns: {missing}")


def is_number(text: str) -> bool:
    return any(_numbers([text], *spelling) for spelling in _SPELLINGS)


def _numbers(
    texts: Iterable[str], spelling: re.Pattern[str], plain: Mapping[int, int | None]
) -> dict[str, float]:
    values: dict[str, float] = {}
    for text in texts:
        bare = text.strip(_CURRENCIES).replace("−", "-")
        if not spelling.fullmatch(bare) or math.isinf(value := float(bare.translate(plain))):
            return {}
        values[text] = value
    return values


def write_csv(stream: TextIO, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Text that a spreadsheet would run as a formula gets an apostrophe before it."""
    csv.writer(stream).writerows(map(_inert, row) for row in chain([header], rows))


def save_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    # Excel reads UTF-8 only after a byte-order mark.
    with path.open("w", encoding="utf-8-sig", errors="replace", newline="") as stream:
        write_csv(stream, header, rows)


def _inert(cell: object) -> object:
    if not isinstance(cell, str):
        return cell
    # Where semicolons separate cells, a spreadsheet starts a new one at each of them, and
    # at each line break, since it no longer sees the quotes around the text.
    cell = re.sub(r'([;\t\r\n])(?=[ "]*[=+@-])', r"\1'", cell)
    return f"'{cell}" if cell.lstrip(" ").startswith(FORMULA_STARTS) else cell
