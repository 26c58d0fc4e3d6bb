"""Reads a table as people save it, and writes CSV that a spreadsheet opens safely."""

import csv
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple, TextIO

from gateway.datasets.files import DataFile
from gateway.datasets.parquet import parquet_records
from policies.errors import ConfigError, ConfigIssue
from policies.items.values import parse_number

Columns = Mapping[str, Sequence[str]]
"""Each wanted column's name, and the other headings that it goes by, the likeliest first."""

SEPARATORS = "\t,;|"  # A single column is read with the first, so that its commas stay text.
MAX_HEADER_LINE = 100
MAX_CELL_LENGTH = 32 * 2**20
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")
DECIMAL_MARKS = ".,"
_BEFORE_FORMULA = r"""'*[ "]*[=+@-]"""
_NEEDS_DOUBLING = re.compile(rf"(^|[;\t\r\n])(?='{_BEFORE_FORMULA})")
_ESCAPE = re.compile(rf"(^|[;\t\r\n])'(?={_BEFORE_FORMULA})")


class MissingColumns(ConfigError):
    """No line has all of the required headings."""


class Row(NamedTuple):
    line: int
    cells: dict[str, str]
    """Trimmed. Wanted columns go by their names, and the others by their headings."""


class Layout(NamedTuple):
    """Where a table is, if that is known and need not be found by its headings."""

    skipped: int
    separator: str
    headings: Sequence[str] = ()
    """For a table that has no header."""


class Sheet:
    """A table whose header has been found. Iterate over it, once, for the rows beneath."""

    def __init__(
        self,
        file: DataFile,
        lines: Iterator[str],
        required: Columns,
        optional: Columns,
        layout: Layout | None = None,
    ) -> None:
        csv.field_size_limit(MAX_CELL_LENGTH)
        self.file = file
        self.headings: dict[str, str] = {}
        """For each wanted column that is there, its heading as written."""
        head = list(islice(lines, MAX_HEADER_LINE))
        layout = layout or Layout(*_find_header(file, head, required, optional))
        self._skipped, self.separator, given = layout
        self._reader = csv.reader(
            chain(head[self._skipped :], lines),
            delimiter=self.separator,
            skipinitialspace=True,
            strict=True,
        )
        self._records = self._read()
        line, self._header = (0, list(given)) if given else next(self._records)
        places = _find_columns(self._header, {**required, **optional})
        self.headings = {name: self._header[place] for name, place in places.items()}
        names = {place: name for name, place in places.items()}
        self._names = [names.get(place, heading) for place, heading in enumerate(self._header)]
        self.others = [name for name in self._names if name and name not in places]
        """The headings of the remaining columns."""
        seen: set[str] = set()
        for heading in filter(None, self._header):
            if heading.casefold() in seen:
                raise self.error("two columns have this heading; rename one", line, heading)
            seen.add(heading.casefold())

    def __iter__(self) -> Iterator[Row]:
        width = len(self._names)
        for line, cells in self._records:
            if cells == self._header:  # As when two exports are pasted together.
                continue
            if any(cells[width:]):
                advice = f"put text that holds {self.separator!r} in double quotes"
                raise self.error(f"the row has more cells than the header; {advice}", line)
            cells += [""] * (width - len(cells))
            yield Row(line, dict(zip(self._names, cells, strict=False)))

    def error(self, message: str, line: int = 0, column: str = "") -> ConfigError:
        return self.file.error(message, line, self.headings.get(column, column))

    def numbers(self, column: str, texts: Mapping[str, int]) -> dict[str, float] | None:
        """Read a column's texts, each given with its line, as numbers. None unless all of them are.

        The column as a whole tells whether its decimal mark is a point or a comma.
        """
        by_mark = (
            {text: value for text in texts if (value := parse_number(text, mark)) is not None}
            for mark in DECIMAL_MARKS
        )
        readings = [values for values in by_mark if values and len(values) == len(texts)]
        # Where the comma separates cells, spreadsheets do not use it as the decimal mark.
        if readings and self.separator != ",":
            for text, line in texts.items():
                if (first := readings[0][text]) != (second := readings[-1][text]):
                    advice = "save it with no thousands separator, or with another decimal place"
                    message = f'"{text}" could mean {first:g} or {second:g}; {advice}'
                    raise self.error(message, line, column)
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
            raise self.error(f"{error}; {advice}", line) from None


def open_sheet(file: DataFile, required: Columns, optional: Columns) -> Sheet:
    """Open the table in a text, or in the one worksheet that has the required columns."""
    if file.is_parquet:
        return Sheet(file, parquet_records(file), required, optional)
    if not file.is_workbook:
        return Sheet(file, file.lines(), required, optional)
    sheets, errors = {}, []
    for title, records in file.worksheets().items():
        try:
            sheets[title] = Sheet(file, iter(records), required, optional)
        except MissingColumns as error:
            errors.append(error)
    if len(sheets) > 1:
        raise file.error(f"several worksheets have the columns ({', '.join(sheets)}); keep one")
    if not sheets:
        # An error with a line is about a header that has some of the columns, so it says more.
        errors.sort(key=lambda error: not error.mistakes[0].line)
        raise errors[0] if errors else file.error("the workbook has no visible worksheet")
    return sheets.popitem()[1]


def heading_key(heading: str) -> str:
    """Reduce a heading to what must match: not its letter case, spacing or punctuation."""
    return re.sub(r"[\W_]", "", heading.casefold())


def _find_columns(header: Sequence[str], columns: Columns) -> dict[str, int]:
    free = {heading_key(heading): place for place, heading in enumerate(header)}
    places = {}
    for name, synonyms in columns.items():
        if key := next((key for key in map(heading_key, (name, *synonyms)) if key in free), None):
            places[name] = free.pop(key)
    return places


def _find_header(
    file: DataFile, head: Sequence[str], required: Columns, optional: Columns
) -> tuple[int, str]:
    """Return how many lines stand above the header, and the separator.

    The header is the first line with the most wanted columns, as a note above it may have a few.
    """
    fits: dict[tuple[int, str], tuple[int, ...]] = {}
    nearest: dict[str, int] = {}
    line = 0
    for skipped, text in enumerate(head):
        for separator in "," if file.is_workbook else SEPARATORS:
            cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True), [])
            places = _find_columns(cells, required)
            if len(places) == len(required):
                fits[skipped, separator] = len(_find_columns(cells, optional)), -skipped, len(cells)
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
    raise MissingColumns([ConfigIssue(file.path, line, "", f"{lack} these columns: {missing}")])


def is_number(text: str) -> bool:
    return any(parse_number(text, mark) is not None for mark in DECIMAL_MARKS)


def write_csv(stream: TextIO, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write CSV, with an apostrophe before text that would run as a formula (CSV injection)."""
    csv.writer(stream).writerows(map(_escape_formula, row) for row in chain([header], rows))


def save_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    # Excel reads UTF-8 only after a byte-order mark.
    with path.open("w", encoding="utf-8-sig", errors="replace", newline="") as stream:
        write_csv(stream, header, rows)


def _escape_formula(cell: object) -> object:
    if not isinstance(cell, str):
        return cell
    # Where semicolons separate cells, a spreadsheet starts a new one at each of them, and
    # at each line break, since it no longer sees the quotes around the text.
    cell = re.sub(r'([;\t\r\n])(?=[ "]*[=+@-])', r"\1'", cell)
    return f"'{cell}" if cell.lstrip(" ").startswith(FORMULA_STARTS) else cell


def unescape_formula(text: str) -> str:
    """Drop the apostrophes that `write_csv` puts before what would run as a formula."""
    return re.sub(r"""(^|[;\t\r\n])'(?=[ "]*[=+@-])""", r"\1", text) if "'" in text else text


def keep_apostrophes(text: str) -> str:
    """Double an apostrophe that would pass for one that `write_csv` puts before a formula."""
    return _NEEDS_DOUBLING.sub(r"\1'", text) if "'" in text else text


def unescape(text: str) -> str:
    """Undo `keep_apostrophes` and `write_csv`."""
    return _ESCAPE.sub(r"\1", text) if "'" in text else text
