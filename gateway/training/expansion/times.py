"""A spreadsheet's column of times. dateutil reads each; the column tells day from month."""

import re
from collections.abc import Mapping
from functools import cache
from typing import Literal

from gateway.datasets.spreadsheets import Sheet, is_number
from gateway.storage.clock import DAY_S
from policies.items.values import parsed_time, to_timestamp

DateOrder = Literal["dmy", "mdy", "ymd"]

SERIAL_DAYS = range(32_874, 73_051)
"""The years 1990 to 2099, as spreadsheets number their days."""
SERIAL_DAY_OF_1970 = 25_569
EARLIEST_UNIX_TIME = 10**8

_DATE_IN_DIGITS = re.compile(r"(?:19|20)\d\d[01]\d[0-3]\d(?:\d{6})?")
_DAY_AND_MONTH = re.compile(r"(?<![\d/.-])(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d\d+)")
_CLOCK = re.compile(r"(?<![\d+-])(\d\d?):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?")


def seconds_of(sheet: Sheet, lines: Mapping[str, int], order: DateOrder | None) -> dict[str, float]:
    """Each text, given with its first line, in seconds since 1970. Raises `Mistakes`.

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
            raise sheet.mistake(line, "time", message)
        seconds[text] = found
    return seconds


def _date_order(sheet: Sheet, lines: Mapping[str, int], given: DateOrder | None) -> DateOrder:
    order, doubtful = given, ""
    for text, line in lines.items():
        if (date := _DAY_AND_MONTH.search(text)) and (order != "ymd" or len(date[4]) > 2):
            first, second = int(date[1]), int(date[3])
            if max(first, second) > 12 or order == "ymd" or (date[2] == "." and not order):
                own: DateOrder = "mdy" if second > 12 else "dmy"
                if own != (order := order or own):
                    cause = "--date-order" if given else "the dates above it"
                    message = f'"{text[:40]}" has day and month in another order than {cause}'
                    raise sheet.mistake(line, "time", message)
            elif first != second:
                doubtful = doubtful or text
    if doubtful and not order:
        advice = "add --date-order dmy or --date-order mdy"
        message = f'in "{doubtful[:40]}" either number could be the month; {advice}'
        raise sheet.mistake(lines[doubtful], "time", message)
    return order or "dmy"


def _from_number(number: float) -> float | None:
    if int(number) in SERIAL_DAYS:
        return round((number - SERIAL_DAY_OF_1970) * DAY_S)
    return to_timestamp(int(number)) if number >= EARLIEST_UNIX_TIME else None


def _from_text(text: str, order: DateOrder) -> float | None:
    """dateutil would take a minute over a million times, so it reads each hour once."""
    if not (clock := _CLOCK.search(text)):
        return _parsed(text, order)
    hour = _parsed(f"{text[: clock.end(1)]}:00{text[clock.end() :]}", order)
    return hour and hour + 60 * int(clock[2]) + float(clock[3] or 0)


@cache
def _parsed(text: str, order: DateOrder) -> float | None:
    # With the day first, dateutil would take 2027-03-05 for the third of May.
    day_first = order == "dmy" and bool(_DAY_AND_MONTH.search(text))
    return parsed_time(text[:100], day_first=day_first, year_first=order == "ymd")
