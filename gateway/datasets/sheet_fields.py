"""Turns a table's rows into candidates: their ids, scores and typed fields."""

import re
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress

import msgspec

from gateway.datasets.sheet_dates import is_date_heading, serial_dates, written_dates
from gateway.datasets.spreadsheets import Row, Sheet, heading_key, is_number
from policies.items.fields import TEXT_FIELDS

BLANKS = {"", "-", "n/a", "#n/a", "na", "nan", "null", "none"}
TOTALS = ("total", "totals", "grandtotal", "sum")
ITEM_COLUMNS = {
    "id": ("item_id", "product_id", "product_uid", "doc_id", "document_id", "docno", "sku", "asin"),
    "score": (),
}
UNIT = re.compile(r"\D{0,7}")
MIN_NUMERIC_SHARE = 0.75
BOOLEANS = {"true": True, "false": False}
MAX_EXACT_INTEGER = 2**53


def item_rows(rows: Iterable[Row], key: str) -> list[Row]:
    """Drop notes, units under the header and totals at the end. Items fill the column `key`."""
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
    """Tell a row of totals from an item called "Total", which has an id or other words."""
    first, *rest = [text for text in cells.values() if text.casefold() not in BLANKS] or [""]
    is_item = cells[key] and (cells.get("id") or any(map(str.isalpha, "".join(rest))))
    return heading_key(first) in TOTALS and not is_item


def read_candidates(
    sheet: Sheet,
    rows: list[Row],
    names: Mapping[str, str],
    text_column: str | None = None,
    dates: Collection[str] = (),
) -> list[dict[str, object]]:
    """Make a candidate of each row, as `/v1/rank` takes it. `names` maps columns to fields.

    `dates` are the fields that are known to hold dates, whatever they are called.
    """
    scores = read_numbers(sheet, rows, "score", {})
    typed = {
        column: {}
        if name in TEXT_FIELDS or column == text_column
        else _typed_values(sheet, rows, column, name in dates or is_date_heading(column))
        for column, name in names.items()
    }
    return [
        {
            "id": cells.get("id") or None,
            "score": scores.get(cells.get("score", "")),
            "fields": {
                name: value
                for column, name in names.items()
                if (text := cells[column]) and (value := typed[column].get(text, text)) is not None
            },
        }
        for _, cells in rows
    ]


def field_names(headings: list[str], named: Collection[str]) -> dict[str, str]:
    """Name a field for each heading, as the policy spells it: "Product Title" can be `title`."""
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


def _first_lines(rows: list[Row], column: str) -> dict[str, int]:
    """Map each of a column's texts, blanks aside, to the first line that has it."""
    found: dict[str, int] = {}
    for line, cells in rows:
        found.setdefault(cells.get(column, ""), line)
    return {text: line for text, line in found.items() if text.casefold() not in BLANKS}


def read_numbers(
    sheet: Sheet, rows: list[Row], column: str, words: Mapping[str, float]
) -> dict[str, float]:
    texts = _first_lines(rows, column)
    values = {text: words[key] for text in texts if (key := heading_key(text)) in words}
    rest = {text: line for text, line in texts.items() if text not in values}
    numbers = sheet.numbers(column, rest) or {}
    if len(numbers) < len(rest):
        for text, line in rest.items():
            if not is_number(text):
                expected = "a number" + " or a word such as exact, partial or irrelevant" * bool(
                    words
                )
                raise sheet.error(f'"{text[:40]}" is not {expected}', line, column)
        raise sheet.error("it has both decimal points and commas; use one of them", column=column)
    return values | numbers


def _typed_values(
    sheet: Sheet, rows: list[Row], heading: str, is_date: bool
) -> Mapping[str, object]:
    """Map a column's texts to dates, numbers, booleans or lists, where they are. Blank is None."""
    texts = _first_lines(rows, heading)
    values: dict[str, object] = {}
    numeric = {text: line for text, line in texts.items() if is_number(text)}
    # One "#DIV/0!" must not turn every price into text.
    numbers = (
        sheet.numbers(heading, numeric) if len(numeric) >= MIN_NUMERIC_SHARE * len(texts) else None
    )
    if dates := (serial_dates(numbers) if numbers and is_date else written_dates(texts)):
        values |= dates
    elif numbers and all(abs(number) < MAX_EXACT_INTEGER for number in numbers.values()):
        values |= {text: int(one) if one.is_integer() else one for text, one in numbers.items()}
    elif all(text.casefold() in BOOLEANS for text in texts):
        values |= {text: BOOLEANS[text.casefold()] for text in texts}
    else:
        for text in (text for text in texts if text.startswith("[")):
            with suppress(msgspec.DecodeError):
                values[text] = msgspec.json.decode(text, type=list[str | int | float])
        return values
    return {cells[heading]: None for _, cells in rows if cells[heading] not in texts} | values
