"""A spreadsheet's column of times. The column as a whole tells how each is to be read."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, date, datetime
from functools import cache
from typing import Literal

from dateutil.parser import parse

from gateway.spreadsheets import Sheet
from policies.errors import Mistakes

DateOrder = Literal["dmy", "mdy", "ymd"]

DAY_S = 86_400
SERIAL_DAYS = range(32_874, 73_051)
"""The years 1990 to 2099, as spreadsheets number their days."""
LATEST_IN_SECONDS = 1e11

_NUMBER = re.compile(r"(?!(?:19|20)\d\d[01]\d[0-3]\d(?:\d{6})?$)\d[\d ,'’]{0,30}(?:[.,]\d+)?")
_ROUNDED = re.compile(r"\d(?:[.,]\d{1,7})?E\+\d+", re.IGNORECASE)
_CLOCK = re.compile(
    r"(?:T|:|(?<!\d))(\d\d?:\d\d(?::\d\d)?)(?:[.,]\d+)?"
    r"(\s*[ap]\.?m\.?)?\s*(?:UTC|GMT|Z)?\s*([+-]\d\d(?::?\d\d)?\b)?",
    re.IGNORECASE,
)
_THREE_NUMBERS = re.compile(r"(?<!\d)(\d\d?)([-/. ]) ?(\d\d?)\2 ?(\d{4}|\d\d)(?!\d)")


class TimeColumn:
    """Add every cell, then ask for `seconds`. Raises `Mistakes`."""

    def __init__(self, sheet: Sheet, order: DateOrder | None) -> None:
        self._sheet, self._order = sheet, order
        self._cells: list[tuple[str, float]] = []
        """Each as a day or a number, still unread, and the seconds to add to it."""
        self._days: dict[str, int] = {}
        self._numbers: dict[str, int] = {}
        """Both give the first line of each text."""

    def add(self, line: int, text: str, day: str) -> None:
        """`day` is from a column of its own, for a time that has none."""
        if _ROUNDED.fullmatch(text):
            advice = "format the column as whole numbers, and save it again"
            raise self._mistake(line, f'"{text}" has lost its last digits; {advice}')
        if _NUMBER.fullmatch(text):
            self._numbers.setdefault(text, line)
            self._cells.append((text, 0))
            return
        since_midnight, rest = 0.0, text
        if clock := _CLOCK.search(text[:100]):
            try:
                since_midnight = _since_midnight("".join(clock.groups("")))
            except (ValueError, ArithmeticError):
                raise self._unreadable(line, text) from None
            rest = f"{text[: clock.start()]} {text[clock.end() :]}".strip() or day
        self._days.setdefault(rest, line)
        self._cells.append((rest, since_midnight))

    def seconds(self) -> list[float]:
        """Since 1970. A time without an offset is taken as UTC: only the gaps matter."""
        starts = self._read_days() | self._read_numbers()
        return [starts[text] + more for text, more in self._cells]

    def _read_numbers(self) -> dict[str, float]:
        if all(map(str.isdecimal, self._numbers)):
            numbers = {text: float(text) for text in self._numbers}
        elif not (numbers := self._sheet.numbers("time", self._numbers) or {}):
            raise self._mistake(0, "its numbers are not all written alike; use whole seconds")
        elif all(int(number) in SERIAL_DAYS for number in numbers.values()):
            return {text: round((days - 25_569) * DAY_S) for text, days in numbers.items()}
        for text in numbers:
            while numbers[text] > LATEST_IN_SECONDS:  # It counts milliseconds, or finer still.
                numbers[text] /= 1000
        return numbers

    def _read_days(self) -> dict[str, float]:
        orders: list[DateOrder] = [self._order] if self._order else ["dmy", "mdy"]
        readings = {
            order: {text: _midnight(text, order) for text in self._days} for order in orders
        }
        for text, line in self._days.items():
            fitting = [order for order in orders if readings[order][text] is not None]
            if not fitting and any(_midnight(text, order) for order in ("dmy", "mdy")):
                cause = "--date-order" if self._order else "the dates above it"
                raise self._mistake(
                    line, f'"{text}" has day and month in another order than {cause}'
                )
            if not fitting:
                raise self._unreadable(line, text)
            orders = fitting
        self._check_agreement(readings[orders[0]], readings[orders[-1]])
        return {text: start or 0.0 for text, start in readings[orders[0]].items()}

    def _check_agreement(self, one: Mapping[str, object], other: Mapping[str, object]) -> None:
        for text, line in self._days.items():
            if one[text] != other[text]:
                advice = "add --date-order dmy or --date-order mdy"
                raise self._mistake(line, f'in "{text}" either number could be the month; {advice}')

    def _unreadable(self, line: int, text: str) -> Mistakes:
        problem = f'cannot read "{text[:40]}"' if text else "the date is missing"
        return self._mistake(line, f"{problem}; write times like 2027-03-25 14:30:00")

    def _mistake(self, line: int, message: str) -> Mistakes:
        return self._sheet.mistake(line, "time", message)


@cache
def _since_midnight(clock: str) -> float:
    return _timestamp(parse(clock, default=datetime(1970, 1, 1)))


def _midnight(text: str, order: DateOrder) -> float | None:
    with suppress(ValueError, ArithmeticError):
        if numbers := _THREE_NUMBERS.search(text):
            if numbers[2] == "." and order == "mdy":  # Nobody writes it so.
                return None
            parts = dict(zip(order, map(int, numbers.group(1, 3, 4)), strict=True))
            day = date(parts["y"] + 2000 * (parts["y"] < 100), parts["m"], parts["d"])
            text = text.replace(numbers[0], day.isoformat())
        moment = parse(text[:100], default=datetime(1, 1, 1), tzinfos=lambda _, gap: gap or 0)
        return _timestamp(moment) if moment.year > 1 else None
    return None


def _timestamp(moment: datetime) -> float:
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
