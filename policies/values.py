"""Numbers and dates in the many spellings that catalogues have for them."""

import math
import re
from datetime import UTC, datetime
from functools import lru_cache

_LONGEST = 64
_AMOUNT = re.compile(r"(?:[A-Z]{0,3}[$€£¥₹]|[A-Z]{3})?(-?[\d.,]+)(?:[$€£¥₹%]|[A-Z]{3})?")
_COMMAS_GROUP = re.compile(r"-?[1-9]\d{0,2}(,\d{2,3})*,\d{3}(\.\d*)?")
_DAY_AND_MONTH = re.compile(r"(\d\d?)([-/.])(\d\d?)\2\d")
_LATEST_IN_SECONDS = 1e11


def number_of(value: object) -> float | None:
    """A field's value as a finite number, be it 4.5, "4.5", "$1,299.00", "12,99 €" or true."""
    value = _single(value)
    if isinstance(value, str) and (amount := _AMOUNT.fullmatch("".join(value[:_LONGEST].split()))):
        value = amount[1]
        if _COMMAS_GROUP.fullmatch(value):
            value = value.replace(",", "")
        elif value.rfind(",") > value.rfind("."):
            value = value.replace(".", "").replace(",", ".")
    if not isinstance(value, int | float | str):
        return None
    try:
        number = float(value)
    except (ValueError, OverflowError):
        return None
    return number if math.isfinite(number) else None


def timestamp_of(value: object) -> float | None:
    """A field's date in seconds since 1970. None for 01/02/2027, which is two different days."""
    value = _single(value)
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        return None
    text = str(value).strip()
    return _timestamp(text.removesuffix(".0")) if len(text) <= _LONGEST else None


def _single(value: object) -> object:
    """Solr and Elasticsearch's `fields` wrap every value in a list."""
    return value[0] if isinstance(value, list) and len(value) == 1 else value


@lru_cache(4096)
def _timestamp(text: str) -> float | None:
    if re.fullmatch(r"-?\d{9,}(\.\d+)?", text):
        seconds = float(text)
        while abs(seconds) > _LATEST_IN_SECONDS:  # It counts milliseconds, or finer still.
            seconds /= 1000
        return seconds
    try:
        moment = _moment(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except (ValueError, ArithmeticError):
        return None


def _moment(text: str) -> datetime:
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        if not re.search(r"\d{4}", text):
            raise
    from dateutil.parser import parse

    numbers = _DAY_AND_MONTH.match(text)
    day_first = numbers is not None and numbers[2] == "."
    if numbers and not day_first:
        one, other = int(numbers[1]), int(numbers[3])
        if one != other and max(one, other) <= 12:
            raise ValueError("either number could be the month")
    return parse(
        text, default=datetime(1, 1, 1), dayfirst=day_first, tzinfos=lambda _, offset: offset or 0
    )
