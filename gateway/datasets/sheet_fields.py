"""A spreadsheet's columns as candidates' fields: their names, numbers, truths and lists."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress

import msgspec

from gateway.datasets.spreadsheets import Row, Sheet, heading_key, is_number
from policies.items.fields import TEXT_FIELDS

BLANKS = {"", "-", "n/a", "#n/a", "na", "nan", "null", "none"}
TOTALS = ("total", "totals", "grandtotal", "sum")
UNIT = re.compile(r"\D{0,7}")
MOSTLY = 0.75
TRUTHS = {"true": True, "false": False}
MAX_EXACT = 2**53


def item_rows(rows: Iterable[Row], key: str) -> list[Row]:
    """Without notes, units under the header, or totals at the end. Items fill the column `key`."""
    kept = [row for row in rows if row.cells[key] or not _is_note(row.cells)]
    if kept and _are_units(kept[0].cells, key):
        del kept[0]
    if kept and _are_totals(kept[-1].cells, key):
        del kept[-1]
    return kept


def _is_note(cells: Mapping[str, str]) -> bool:
    first, *rest = cells.values()
    return not (any(rest) or is_number(first))


def _are_units(cells: Mapping[str, str], key: str) -> bool:
    return not (cells[key] or cells.get("id")) and all(map(UNIT.fullmatch, cells.values()))


def _are_totals(cells: Mapping[str, str], key: str) -> bool:
    """A product or a query may be called "Total" too. It has an id, or other words."""
    first, *rest = [text for text in cells.values() if text.casefold() not in BLANKS] or [""]
    is_item = cells[key] and (cells.get("id") or any(map(str.isalpha, "".join(rest))))
    return heading_key(first) in TOTALS and not is_item


def field_reader(
    sheet: Sheet, rows: list[Row], names: Mapping[str, str], text_column: str | None = None
) -> Callable[[Mapping[str, str]], dict[str, object]]:
    """What turns a row's cells into fields, given each column's field name."""
    columns = [
        (
            column,
            name,
            {} if name in TEXT_FIELDS or column == text_column else _typed(sheet, rows, column),
        )
        for column, name in names.items()
    ]
    return lambda cells: {
        name: value
        for column, name, values in columns
        if (text := cells[column]) and (value := values.get(text, text)) is not None
    }


def field_names(headings: list[str], named: Collection[str]) -> dict[str, str]:
    """The policy's own spelling where it has one, so "Product Title" can be `title`."""
    known = {heading_key(name): name for name in (*TEXT_FIELDS, *sorted(named))}
    keys = {heading: heading_key(heading) for heading in headings}
    names = {}
    for heading, key in keys.items():
        bare = re.sub("^(product|item|document|doc)", "", key)
        if key not in known and bare in known and bare not in keys.values():
            key = bare
        is_plain = heading[0].islower() and " " not in heading
        names[heading] = known.get(key, heading if is_plain else "_".join(heading.lower().split()))
    return names


def _texts(rows: list[Row], column: str) -> dict[str, int]:
    """What a column holds, with the first line of each."""
    found: dict[str, int] = {}
    for line, cells in rows:
        found.setdefault(cells.get(column, ""), line)
    return {text: line for text, line in found.items() if text.casefold() not in BLANKS}


def numbers_in(
    sheet: Sheet, rows: list[Row], column: str, words: Mapping[str, float]
) -> dict[str, float]:
    texts = _texts(rows, column)
    values = {text: words[key] for text in texts if (key := heading_key(text)) in words}
    rest = {text: line for text, line in texts.items() if text not in values}
    numbers = sheet.numbers(column, rest) or {}
    if len(numbers) < len(rest):
        for text, line in rest.items():
            if not is_number(text):
                expected = "a number" + " or one of E, S, C and I" * bool(words)
                raise sheet.mistake(line, column, f'"{text[:40]}" is not {expected}')
        raise sheet.mistake(0, column, "it has both decimal points and commas; use one of them")
    return values | numbers


def _typed(sheet: Sheet, rows: list[Row], heading: str) -> Mapping[str, object]:
    """The values of those of a column's texts that are not text. None stands for a blank."""
    texts = _texts(rows, heading)
    values: dict[str, object] = {}
    numeric = {text: line for text, line in texts.items() if is_number(text)}
    # One "#DIV/0!" must not turn every price into text.
    numbers = sheet.numbers(heading, numeric) if len(numeric) >= MOSTLY * len(texts) else None
    if numbers and all(abs(number) < MAX_EXACT for number in numbers.values()):
        values |= {text: int(one) if one.is_integer() else one for text, one in numbers.items()}
    elif all(text.casefold() in TRUTHS for text in texts):
        values |= {text: TRUTHS[text.casefold()] for text in texts}
    else:
        for text in (text for text in texts if text.startswith("[")):
            with suppress(msgspec.DecodeError):
                values[text] = msgspec.json.decode(text, type=list[str | int | float])
        return values
    return {cells[heading]: None for _, cells in rows if cells[heading] not in texts} | values
