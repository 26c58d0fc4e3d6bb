"""Reads a table's column of times. The column as a whole tells day from month."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import datetime
from functools import lru_cache

from gateway.datasets.sheet_dates import SERIAL_DAYS_OF_EVENTS, from_serial
from gateway.datasets.spreadsheets import Sheet, is_number
from gateway.storage.clock import timestamp
from policies.items.values import (
    NUMERIC_DATE,
    DateOrder,
    infer_date_order,
    parse_datetime,
    parse_number,
    to_timestamp,
)

MIN_UNIX_TIME = 10**8
MAX_TIME_LENGTH = 100

_DATE_IN_DIGITS = re.compile(r"(?:19|20)\d\d[01]\d[0-3]\d(?:\d{4}|\d{6})?")
_NUMBER = re.compile(r"\d{5,19}(?:[.,]\d+)?")
_ISO = re.compile(r"\d{4}-\d\d-\d\d")
_CLOCK = re.compile(r"(?<![\d+-])(\d\d?):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?")
_DOTTED_YEAR_FIRST = re.compile(r"^(\d{4})\. ?(\d\d?)\. ?(\d\d?)\.?(?= |$)")
_DOTTED_CLOCK = re.compile(r"(?<=\d[ T])\d\d?\.[0-5]\d(?:\.[0-5]\d)?$")
_parse_cached = lru_cache(2**16)(parse_datetime)


def read_times(sheet: Sheet, lines: Mapping[str, int], order: DateOrder | None) -> dict[str, float]:
    """Read each text, given with its first line, as seconds since 1970.

    A time without an offset is taken as UTC: only the gaps matter.
    """
    numeric = {
        t: at for t, at in lines.items() if is_number(t) and not _DATE_IN_DIGITS.fullmatch(t)
    }
    numbers = sheet.numbers("time", numeric) or {}
    order = column_order(sheet, lines.items(), order)
    seconds = {}
    for text, line in lines.items():
        found = _from_number(numbers[text]) if text in numbers else _from_text(text, order)
        if found is None:
            message = f'"{text[:40]}" is no date and time; write it like 2027-03-25 14:30:00'
            raise sheet.error(message, line, "time")
        seconds[text] = found
    return seconds


def read_time(text: str, order: DateOrder) -> float | None:
    """Read one time, for a column that is too long to hold. Without an offset it is in UTC."""
    if _NUMBER.fullmatch(text) and not _DATE_IN_DIGITS.fullmatch(text):
        return _from_number(float(text.replace(",", ".")))
    if _ISO.match(text := _without_dots(text)):
        with suppress(ValueError):
            return timestamp(datetime.fromisoformat(text))
    if is_number(text) and not _DATE_IN_DIGITS.fullmatch(text):
        # With an exponent, a spreadsheet has rounded it by hours.
        number = None if "e" in text.lower() else parse_number(text, ".") or parse_number(text, ",")
        return number and _from_number(number)
    return _from_text(text, order)


def column_order(
    sheet: Sheet, lines: Iterable[tuple[str, int]], given: DateOrder | None
) -> DateOrder:
    """Tell day from month by all of a column's texts, each given with its line."""
    order, ambiguous, ambiguous_line = given, "", 0
    for text, line in lines:
        date = NUMERIC_DATE.search(_without_dots(text))
        if not date or (order == "ymd" and len(date[4]) <= 2):
            continue
        own = infer_date_order(date, "dmy" if order == "ymd" else order)
        if own != (order := order or own):
            cause = "--date-order" if given else "the dates above it"
            message = f'"{text[:40]}" has day and month in another order than {cause}'
            raise sheet.error(message, line, "time")
        if not own and int(date[1]) != int(date[3]) and not ambiguous:
            ambiguous, ambiguous_line = text, line
    if ambiguous and not order:
        advice = "add --date-order dmy or --date-order mdy"
        message = f'in "{ambiguous[:40]}" either number could be the month; {advice}'
        raise sheet.error(message, ambiguous_line, "time")
    return order or "dmy"


def _without_dots(text: str) -> str:
    """Rewrite Hungary's date, 2027. 03. 04., and Finland's time, 14.30, which parsers misread."""
    if "." not in text:
        return text
    text = _DOTTED_YEAR_FIRST.sub(r"\1-\2-\3", text)
    return _DOTTED_CLOCK.sub(lambda clock: clock[0].replace(".", ":"), text)


def _from_number(number: float) -> float | None:
    if int(number) in SERIAL_DAYS_OF_EVENTS:
        return timestamp(from_serial(number))
    return (
        to_timestamp(f"{number:.3f}" if number % 1 else int(number))
        if number >= MIN_UNIX_TIME
        else None
    )


def _from_text(text: str, order: DateOrder) -> float | None:
    """Parse each hour once and add the minutes, as dateutil needs a minute for a million times."""
    text = _without_dots(text[:MAX_TIME_LENGTH])
    if not (clock := _CLOCK.search(text)):
        return _parse_cached(text, order)
    hour = _parse_cached(f"{text[: clock.end(1)]}:00{text[clock.end() :]}", order)
    return hour and hour + 60 * int(clock[2]) + float(clock[3] or 0)
