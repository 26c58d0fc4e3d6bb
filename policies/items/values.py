"""Numbers and dates in the many spellings that catalogues have for them."""

import math
import re
from datetime import UTC, datetime
from functools import lru_cache

DAY_S = 86_400

_LONGEST = 64
# Any three capitals would make a number of the article ABC1234.
_CURRENCY = (
    "AED|ARS|AUD|BGN|BRL|CAD|CHF|CLP|CNY|COP|CZK|DKK|EGP|EUR|GBP|HKD|HUF|IDR|ILS|INR|JPY|KRW|"
    "MXN|MYR|NGN|NOK|NZD|PHP|PKR|PLN|RON|RUB|SAR|SEK|SGD|THB|TRY|TWD|UAH|USD|VND|ZAR"
)
_AMOUNT = re.compile(rf"(?:[A-Z]{{0,3}}[$€£¥₹]|{_CURRENCY})?(-?[\d.,]+)(?:[$€£¥₹%]|{_CURRENCY})?")
_COMMAS_GROUP = re.compile(r"-?[1-9]\d{0,2}(,\d{2,3})*,\d{3}(\.\d*)?")
_DAY_AND_MONTH = re.compile(r"(\d\d?)([-/.])(\d\d?)\2\d")
# Fourteen digits from 19 or 20 are a date and a time. As milliseconds they would be centuries off.
_UNIX_TIME = re.compile(r"(?!(?:19|20)\d{12}$)-?\d{9,}(\.\d+)?")
_YEAR_ONE = datetime(1, 1, 1, tzinfo=UTC)
_LATEST_IN_SECONDS = 1e11


def to_number(value: object) -> float | None:
    """A field's value as a finite number, be it 4.5, "4.5", "$1,299.00", "12,99 €" or true."""
    if type(value) is float and math.isfinite(value):
        return value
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


def to_timestamp(value: object) -> float | None:
    """A field's date in seconds since 1970. None for 01/02/2027, which is two different days."""
    value = _single(value)
    text = str(value).strip() if type(value) in (str, int, float) else ""
    if len(text) > _LONGEST:
        return None
    if _UNIX_TIME.fullmatch(text):
        seconds = float(text)
        while abs(seconds) > _LATEST_IN_SECONDS:  # It counts milliseconds, or finer still.
            seconds /= 1000
        return seconds
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return _written_out(text.removesuffix(".0"))
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def _single(value: object) -> object:
    """Solr and Elasticsearch's `fields` wrap every value in a list."""
    return value[0] if isinstance(value, list) and len(value) == 1 else value


@lru_cache(4096)
def _written_out(text: str) -> float | None:
    if not re.search(r"\d{4}", text):
        return None
    numbers = _DAY_AND_MONTH.match(text)
    day_first = numbers is not None and numbers[2] == "."
    if numbers and not day_first:
        one, other = int(numbers[1]), int(numbers[3])
        if one != other and max(one, other) <= 12:
            return None
    return parsed_time(text, day_first=day_first)


def parsed_time(text: str, *, day_first: bool, year_first: bool = False) -> float | None:
    """What dateutil makes of a text that has a year. It is in UTC unless it has an offset."""
    from dateutil.parser import parse

    try:
        moment = parse(
            text,
            default=_YEAR_ONE,
            dayfirst=day_first,
            yearfirst=year_first,
            tzinfos=lambda _, offset: offset or 0,
        )
        return moment.timestamp() if moment.year > _YEAR_ONE.year else None
    except (ValueError, ArithmeticError):
        return None
