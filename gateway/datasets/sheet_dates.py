"""Reads a table's dates, typed or as day numbers. What could mean two days is never guessed."""

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from datetime import date, datetime, timedelta

from policies.items.values import DAY_S, DateOrder

SERIAL_EPOCH = datetime(1899, 12, 30)
"""Spreadsheets number the days from this one. Which numbers are plausible depends on the use."""
SERIAL_DAYS_OF_ITEMS = range(3_000, 80_000)  # 1908 to 2119. A lower number is more likely a year.
SERIAL_DAYS_OF_EVENTS = range(32_874, 73_051)  # 1990 to 2099.
SERIAL_DAYS_OF_SCHEDULES = range(40_000, 80_000)  # 2009 to 2119.
DATE_WORDS = {
    *("date", "datum", "fecha", "day", "timestamp", "datetime", "at", "since", "until"),
    *("added", "arrived", "created", "launch", "launched", "listed", "modified", "published"),
    *("release", "released", "updated", "expires", "expiry"),
}
MIN_DATE_SHARE = 0.75
MONTHS = "january february march april may june july august september october november december"

_CLOCK = re.compile(
    r"[T, ]+(?:at )?(\d\d?):(\d\d)(?::(\d\d)(?:\.\d+)?)? ?([ap]m)?"
    r" ?(Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)?$",
    re.IGNORECASE,
)
_YEAR_FIRST = re.compile(r"(\d{4})(?:[-/.年] ?(\d\d?)[-/.月] ?(\d\d?)[.日]?|(\d\d)(\d\d))")
_YEAR_LAST = re.compile(r"(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d)")
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ")
_NAMED_MONTH = [
    re.compile(
        r"(?P<day>\d\d?)(st|nd|rd|th|\.)?[ -]?(?P<month>[a-z]{3,})[.,]?[ -]?(?P<year>\d{4})"
    ),
    re.compile(r"(?P<day>\d\d?)-(?P<month>[a-z]{3})-(?P<year>\d\d)"),
    re.compile(r"(?P<month>[a-z]{3,})\.? (?P<day>\d\d?)(st|nd|rd|th)?,? (?P<year>\d{4})"),
]
_ADVICE = "write it like 2027-12-26, or 2027-12-26 18:00"


def from_serial(day: float) -> datetime:
    """The moment that a spreadsheet's day number stands for, to the second."""
    return SERIAL_EPOCH + timedelta(seconds=round(day * DAY_S))


def heading_words(heading: str) -> list[str]:
    """Split `addedAt`, `added_at` or `Added At` into words, in lower case."""
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading).casefold())


def is_date_heading(heading: str) -> bool:
    """Whether it opens or ends like a date's, as `date_added` does and `compare_at_price` not."""
    words = heading_words(heading)
    return bool(words) and (words[-1] in DATE_WORDS or words[0] == "date" or words[-1] == "on")


def serial_dates(numbers: Mapping[str, float]) -> dict[str, str]:
    """Read a spreadsheet's day numbers. Empty if the column holds years, counts or Unix times."""
    if not all(int(day) in SERIAL_DAYS_OF_ITEMS for day in numbers.values()):
        return {}
    return {text: _serial_as_iso(day) for text, day in numbers.items()}


def written_dates(texts: Collection[str]) -> dict[str, str]:
    """Read dates like 03/02/2027. Empty unless others in the column tell the day from the month."""
    dates = {}
    if order := date_order(texts):
        # With dots or hyphens and a short year, it could as well be a version or a part number.
        for text in (text for text in texts if re.search(r"/|\d{4}", text)):
            with suppress(ValueError):
                dates[text] = iso_date(text, order)
    return dates if len(dates) >= MIN_DATE_SHARE * len(texts) else {}


def date_order(texts: Collection[str]) -> DateOrder | None:
    """Whether the day or the month comes first, if some of the dates tell and all agree."""
    found = filter(None, (_YEAR_LAST.match(text) for text in texts))
    orders = {order for one in found if (order := _evident_order(one))}
    return orders.pop() if len(orders) == 1 else None


def iso_date(text: str, order: DateOrder | None) -> str:
    """A date, with its time and offset if it has them, in ISO 8601. Raises `ValueError`."""
    if re.fullmatch(r"\d{5}([.,]\d+)?", text) and int(text[:5]) in SERIAL_DAYS_OF_SCHEDULES:
        return _serial_as_iso(float(text.replace(",", ".")))
    clock = _CLOCK.search(text[:100])
    year, month, day = _day(text[: clock.start()] if clock else text[:100], order)
    try:
        written = date(year + 2000 * (year < 100), month, day).isoformat()
        return datetime.fromisoformat(written + _time(clock)).isoformat() if clock else written
    except ValueError:
        raise ValueError(f'there is no such date as "{text:.40}"; {_ADVICE}') from None


def _serial_as_iso(day: float) -> str:
    return from_serial(day).isoformat().removesuffix("T00:00:00")


def _day(text: str, order: DateOrder | None) -> tuple[int, int, int]:
    if found := _YEAR_FIRST.fullmatch(text):
        year, month, day = map(int, filter(None, found.groups()))
        return year, month, day
    if found := _YEAR_LAST.fullmatch(text):
        first, second, year = int(found[1]), int(found[3]), int(found[4])
        if len(found[4]) == 2 and found[2] != "." and first > 23 and year <= 31:
            raise ValueError(f'in "{text}" either end could be the year; {_ADVICE}')
        order = _evident_order(found) or order or ("dmy" if found[2] == "." else None)
        if not order and first != second:
            raise ValueError(f'in "{text}" either number could be the month; {_ADVICE}')
        return (year, first, second) if order == "mdy" else (year, second, first)
    for pattern in _NAMED_MONTH:
        if found := pattern.fullmatch(_WEEKDAY.sub("", text.lower())):
            for month, name in enumerate(MONTHS.split(), 1):
                if name.startswith(found["month"]):
                    return int(found["year"]), month, int(found["day"])
    raise ValueError(f'"{text:.40}" is no date with a day, a month and a year; {_ADVICE}')


def _evident_order(found: re.Match[str]) -> DateOrder | None:
    return "dmy" if int(found[1]) > 12 else "mdy" if int(found[3]) > 12 else None


def _time(clock: re.Match[str]) -> str:
    hour, half, offset = int(clock[1]), (clock[4] or "").lower(), clock[5] or ""
    if half and hour <= 12:
        hour = hour % 12 + 12 * (half == "pm")
    return f"T{hour:02}:{clock[2]}:{clock[3] or '00'}{'Z' if offset.isalpha() else offset}"
