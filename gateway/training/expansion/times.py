"""Reads a table's column of times. The column as a whole tells day from month."""

import re
from collections.abc import Mapping
from functools import cache

from gateway.datasets.spreadsheets import Sheet, is_number
from gateway.storage.clock import DAY_S
from policies.items.values import (
    NUMERIC_DATE,
    DateOrder,
    infer_date_order,
    parse_datetime,
    to_timestamp,
)

PLAUSIBLE_SERIAL_DAYS = range(32_874, 73_051)
"""The years 1990 to 2099, as spreadsheets number their days."""
SERIAL_DAY_OF_1970 = 25_569
MIN_UNIX_TIME = 10**8
MAX_TIME_LENGTH = 100

_DATE_IN_DIGITS = re.compile(r"(?:19|20)\d\d[01]\d[0-3]\d(?:\d{6})?")
_CLOCK = re.compile(r"(?<![\d+-])(\d\d?):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?")
_parse_cached = cache(parse_datetime)


def read_times(sheet: Sheet, lines: Mapping[str, int], order: DateOrder | None) -> dict[str, float]:
    """Read each text, given with its first line, as seconds since 1970.

    A time without an offset is taken as UTC: only the gaps matter.
    """
    numeric = {
        t: at for t, at in lines.items() if is_number(t) and not _DATE_IN_DIGITS.fullmatch(t)
    }
    numbers = sheet.numbers("time", numeric) or {}
    order = _date_order(sheet, lines, order)
    seconds = {}
    for text, line in lines.items():
        found = _from_number(numbers[text]) if text in numbers else _from_text(text, order)
        if found is None:
            message = f'"{text[:40]}" is no date and time; write it like 2027-03-25 14:30:00'
            raise sheet.error(message, line, "time")
        seconds[text] = found
    return seconds


def _date_order(sheet: Sheet, lines: Mapping[str, int], given: DateOrder | None) -> DateOrder:
    order, ambiguous = given, ""
    for text, line in lines.items():
        date = NUMERIC_DATE.search(text)
        if not date or (order == "ymd" and len(date[4]) <= 2):
            continue
        own = infer_date_order(date, "dmy" if order == "ymd" else order)
        if own != (order := order or own):
            cause = "--date-order" if given else "the dates above it"
            message = f'"{text[:40]}" has day and month in another order than {cause}'
            raise sheet.error(message, line, "time")
        if not own and int(date[1]) != int(date[3]):
            ambiguous = ambiguous or text
    if ambiguous and not order:
        advice = "add --date-order dmy or --date-order mdy"
        message = f'in "{ambiguous[:40]}" either number could be the month; {advice}'
        raise sheet.error(message, lines[ambiguous], "time")
    return order or "dmy"


def _from_number(number: float) -> float | None:
    if int(number) in PLAUSIBLE_SERIAL_DAYS:
        return round((number - SERIAL_DAY_OF_1970) * DAY_S)
    return to_timestamp(int(number)) if number >= MIN_UNIX_TIME else None


def _from_text(text: str, order: DateOrder) -> float | None:
    """Parse each hour once and add the minutes, as dateutil needs a minute for a million times."""
    text = text[:MAX_TIME_LENGTH]
    if not (clock := _CLOCK.search(text)):
        return _parse_cached(text, order)
    hour = _parse_cached(f"{text[: clock.end(1)]}:00{text[clock.end() :]}", order)
    return hour and hour + 60 * int(clock[2]) + float(clock[3] or 0)
