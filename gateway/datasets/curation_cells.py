"""Reads one cell of a sheet of curations, and refuses what a spreadsheet seems to have changed."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from string import digits

from gateway.datasets.sheet_dates import date_order, iso_date
from gateway.datasets.spreadsheets import unescape_formula
from policies.items.values import parse_number

WORDS = {
    "action": {
        "pinned": "pin",
        "hidden": "hide",
        "exclude": "hide",
        "boosted": "boost",
        "buried": "bury",
    },
    "match": {"is": "exact", "equals": "exact", "exact match": "exact", "contain": "contains"},
    "locale": dict.fromkeys(["all", "any", "*"], ""),
}
BLANKS = {"-", "–", "—", "n/a", "null", "none", "nan"}
DITTO = {'"', "''", "〃", "”", "ditto", "same as above", "^"}
FORMULA_ERROR = re.compile(r"#(N/A|REF!|VALUE!|NAME\?|DIV/0!|NUM!|NULL!|SPILL!|#+)")
_MONTH = "(Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
DOUBTFUL_IDS = {
    r"\d+[.,]0+|\d{1,3}([,. \xa0\u202f]\d{3})+([.,]0+)?": "formatted as a number",
    rf"\d\d?-{_MONTH}(-\d+)?|{_MONTH}-\d\d"
    r"|20\d\d-[01]\d-[0-3]\d|\d\d?[/.]\d\d?[/.]20\d\d": "a date",
    r"\d,\d+E\+\d+": "rounded by a spreadsheet",
    r"[^,;]*[,;].*": "several ids, which need a row each",
    r"(#|//).*": "commented out",
    r"=.*": "a formula",
    r"(?i:n/a|null|none|nan|tb[acd]|[-–—?]+)": "no id",
}
_DOUBTFUL_ID = re.compile("|".join(f"(?:{pattern})" for pattern in DOUBTFUL_IDS))
EXACT_DIGITS = 15
"""Excel replaces a number's further digits by zeros."""


def cell_readers(columns: Mapping[str, Sequence[str]]) -> dict[str, Callable[[str], object]]:
    """For each column, a function from a cell's text to its value in JSON, or a `ValueError`."""
    dates = {*columns.get("from", ()), *columns.get("until", ())}
    # Whoever typed 12/26/2027 says nothing of what another meant by 01.02.2027.
    orders = {mark: date_order([one for one in dates if mark in one[:3]]) for mark in "/.-"}
    are_rounded = all(map(_may_be_rounded, filter(_is_long_number, columns["id"])))

    def read(key: str, text: str) -> object:
        lower = text.lower()
        # An apostrophe is how a spreadsheet is told of text.
        if text[0] == "'" and (key == "id" or _is_not_text(text[1:])):
            return re.sub(r""";'(?=[ "]*[=+@-])""", ";", text[1:])
        if FORMULA_ERROR.fullmatch(text) or lower in DITTO:
            raise ValueError(f"{text} is no value; write the value out on every row")
        if key == "id":
            return _id(text, are_rounded)
        if lower in BLANKS and not (key in ("query", "category") and lower.isalpha()):
            return None
        if key in ("position", "by"):
            return _number(text)
        if key in ("from", "until"):
            moment = iso_date(text, orders.get(text.lstrip(digits)[:1]))
            # Programs export a date as its midnight.
            if key == "until" and moment.endswith("T00:00:00") and moment != text:
                advice = "give the last day alone, or with 23:59"
                raise ValueError(f'"{text}" could mean the start or the end of that day; {advice}')
            return moment
        return WORDS.get(key, {}).get(lower, unescape_formula(text))

    return {key: cache(partial(read, key)) for key in columns}


def id_cell(item_id: str) -> str:
    """How to write an id so that it is read back as it is."""
    is_odd = item_id[0] == "'" or _is_not_text(item_id)
    is_doubtful = _DOUBTFUL_ID.fullmatch(item_id) or _may_be_rounded(item_id)
    return f"'{item_id}" if is_odd or is_doubtful else item_id


def text_cell(text: str) -> str:
    """The same for a query, a category or a campaign."""
    return f"'{text}" if _is_not_text(text) else text


def _is_not_text(text: str) -> bool:
    """Whether, but for any apostrophes before it, it would be read as a blank or a mistake."""
    bare = text.lstrip("'")
    return bare.lower() in BLANKS or bare.lower() in DITTO or bool(FORMULA_ERROR.fullmatch(bare))


def _id(text: str, are_rounded: bool) -> str:
    if text.startswith('="') and text.endswith('"'):
        return text[2:-1]
    if _DOUBTFUL_ID.fullmatch(text):
        seems = next(kind for pattern, kind in DOUBTFUL_IDS.items() if re.fullmatch(pattern, text))
    elif are_rounded and _may_be_rounded(text):
        seems = f"rounded to {EXACT_DIGITS} digits"
    else:
        return text
    advice = "enter it again in a column formatted as Text, or if it is right, start it with '"
    raise ValueError(f'"{text:.40}" seems to be {seems}; {advice}')


def _is_long_number(text: str) -> bool:
    return len(text) > EXACT_DIGITS and text.isdigit()


def _may_be_rounded(text: str) -> bool:
    return _is_long_number(text) and not text[EXACT_DIGITS:].strip("0")


def _number(text: str) -> float:
    """Read 2, 1.5, 1,5, 2x, #1 or 1st. 50% or +2 could be a factor or an increase."""
    bare = re.sub(r"^[#x×] ?|^0+(?=\d)|( ?[x×]|st|nd|rd|th|\.)$", "", text.lower())
    readings = {number for mark in ".," if (number := parse_number(bare, mark)) is not None}
    if len(readings) > 1:
        low, high = sorted(readings)
        raise ValueError(f'"{text}" could mean {low:g} or {high:g}; write the one that you mean')
    if not readings or text[0] == "+":
        raise ValueError(f'"{text:.40}" is not a plain number, like 2')
    number = readings.pop()
    return int(number) if number.is_integer() else number
