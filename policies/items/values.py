"""Reads localised numbers and dates, for candidates' fields and for users' tables.

Stored `ltr` models were trained on what `to_number` and `to_timestamp` return, so keep that stable.
"""

import math
import re
from datetime import UTC, datetime
from functools import lru_cache
from typing import Literal

DateOrder = Literal["dmy", "mdy", "ymd"]

DAY_S = 86_400
MAX_VALUE_LENGTH = 64
MAX_UNIX_SECONDS = 1e11
# They are listed, because any three capitals would read the article ABC1234 as a number.
_CURRENCY_CODES = (
    "AED|ARS|AUD|BGN|BRL|CAD|CHF|CLP|CNY|COP|CZK|DKK|EGP|EUR|GBP|HKD|HUF|IDR|ILS|INR|JPY|KRW|"
    "MXN|MYR|NGN|NOK|NZD|PHP|PKR|PLN|RON|RUB|SAR|SEK|SGD|THB|TRY|TWD|UAH|USD|VND|ZAR"
)
_AMOUNT = re.compile(
    rf"(?:[A-Z]{{0,3}}[$€£¥₹]|{_CURRENCY_CODES})?(-?[\d.,]+)(?:[$€£¥₹%]|{_CURRENCY_CODES})?"
)
_GROUPED_BY_COMMAS = re.compile(r"-?[1-9]\d{0,2}(,\d{2,3})*,\d{3}(\.\d*)?")
_GROUP_MARKS = {".": ", '’\u00a0\u202f", ",": ". '’\u00a0\u202f"}
"""The thousands separators that go with each decimal mark."""
_WELL_FORMED = {
    mark: re.compile(
        rf"[+-]?((0|[1-9]\d*|[1-9]\d{{0,2}}([{groups}]\d{{3}})+)([{mark}]\d+)?|[{mark}]\d+)"
        r"([eE][+-]\d+)?",
        re.ASCII,
    )
    for mark, groups in _GROUP_MARKS.items()
}
_TO_PLAIN = {mark: str.maketrans(mark, ".", groups) for mark, groups in _GROUP_MARKS.items()}
_TO_ASCII = str.maketrans("−－＋．，０１２３４５６７８９", "--+.,0123456789")

NUMERIC_DATE = re.compile(r"(?<![\d/.-])(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d+)")
"""A date that opens with a day or a month: first number, separator, second number and year."""
# Fourteen digits from 19 or 20 are a date and a time. As milliseconds they would be centuries off.
_UNIX_TIME = re.compile(r"(?!(?:19|20)\d{12}$)-?\d{9,}(\.\d+)?")
_YEAR_ONE = datetime(1, 1, 1, tzinfo=UTC)
# JavaScript and Java write GMT+1 for an hour east of Greenwich. dateutil would read it as west.
_NAME_BEFORE_OFFSET = re.compile(r"(?:GMT|UTC)([+-][\d:]+)(?: \(.*\))?", re.IGNORECASE)
# Hours east of Greenwich. CST and IST each stand for several zones, so they are not here.
_ZONES = {
    "PST": -8,
    "PDT": -7,
    "MST": -7,
    "MDT": -6,
    "CDT": -5,
    "EST": -5,
    "EDT": -4,
    "BRT": -3,
    "WEST": 1,
    "BST": 1,
    "CET": 1,
    "CEST": 2,
    "EET": 2,
    "EEST": 3,
    "MSK": 3,
    "SAST": 2,
    "SGT": 8,
    "HKT": 8,
    "JST": 9,
    "KST": 9,
    "AEST": 10,
    "AEDT": 11,
    "NZST": 12,
    "NZDT": 13,
}


def to_number(value: object) -> float | None:
    """Read a value as a finite number, be it 4.5, "4.5", "$1,299.00", "12,99 €" or true."""
    if type(value) is float and math.isfinite(value):
        return value
    value = _unwrap(value)
    if isinstance(value, str) and (
        amount := _AMOUNT.fullmatch("".join(value[:MAX_VALUE_LENGTH].split()))
    ):
        value = amount[1]
        if _GROUPED_BY_COMMAS.fullmatch(value):
            value = value.translate(_TO_PLAIN["."])
        elif value.rfind(",") > value.rfind("."):
            value = value.translate(_TO_PLAIN[","])
    if not isinstance(value, int | float | str):
        return None
    try:
        number = float(value)
    except (ValueError, OverflowError):
        return None
    return number if math.isfinite(number) else None


def parse_number(text: str, decimal_mark: str) -> float | None:
    """Read a table's cell with a known decimal mark. It is strict: "007" and "1e3" may be ids."""
    text = text.strip("$€£¥ \u00a0").translate(_TO_ASCII)
    if not _WELL_FORMED[decimal_mark].fullmatch(text):
        return None
    return to_number(float(text.translate(_TO_PLAIN[decimal_mark])))


def to_timestamp(value: object) -> float | None:
    """Read a date as seconds since 1970. None for 01/02/2027, which is ambiguous."""
    value = _unwrap(value)
    text = str(value).strip() if type(value) in (str, int, float) else ""
    if len(text) > MAX_VALUE_LENGTH:
        return None
    if _UNIX_TIME.fullmatch(text):
        seconds = float(text)
        while abs(seconds) > MAX_UNIX_SECONDS:  # It counts milliseconds, or finer still.
            seconds /= 1000
        return seconds
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return _parse_written_date(text.removesuffix(".0"))
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def _unwrap(value: object) -> object:
    """Take a lone value out of its list, as Solr and Elasticsearch's `fields` wrap them."""
    return value[0] if isinstance(value, list) and len(value) == 1 else value


@lru_cache(4096)
def _parse_written_date(text: str) -> float | None:
    if not re.search(r"\d{4}", text):
        return None
    date = NUMERIC_DATE.match(text)
    if not date or " " in date[0]:  # Stored models never had "5. 3. 2027" read day first.
        return parse_datetime(text, "mdy")
    if not infer_date_order(date) and int(date[1]) != int(date[3]):
        return None
    return parse_datetime(text, "dmy" if date[2] == "." else "mdy")


def infer_date_order(date: re.Match[str], expected: DateOrder | None = None) -> DateOrder | None:
    """Tell the order of a `NUMERIC_DATE` from a number above 12, else `expected`, else its dots."""
    if int(date[3]) > 12:
        return "mdy"
    if int(date[1]) > 12:
        return "dmy"
    return expected or ("dmy" if date[2] == "." else None)


def parse_datetime(text: str, order: DateOrder) -> float | None:
    """Parse a text that has a year, with dateutil. It is in UTC unless it names a zone."""
    from dateutil.parser import parse

    try:
        moment = parse(
            _NAME_BEFORE_OFFSET.sub(r"\1", text),
            default=_YEAR_ONE,
            # With the day first, dateutil would take 2027-03-05 for the third of May.
            dayfirst=order == "dmy" and bool(NUMERIC_DATE.search(text)),
            yearfirst=order == "ymd",
            tzinfos=lambda name, offset: offset or _ZONES.get(name, 0) * 3600,
        )
        return moment.timestamp() if moment.year > _YEAR_ONE.year else None
    except (ValueError, ArithmeticError):
        return None
