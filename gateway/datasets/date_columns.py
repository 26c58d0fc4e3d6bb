"""Rewrites a table's dates in ISO 8601, where it takes the whole column to read them."""

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from datetime import timedelta

from gateway.datasets.sheet_dates import SERIAL_EPOCH, date_order, iso_date
from policies.items.values import DAY_S

DATE_WORDS = {
    *("date", "datum", "fecha", "day", "timestamp", "datetime", "at", "since", "until"),
    *("added", "arrived", "created", "launch", "launched", "listed", "modified", "published"),
    *("release", "released", "updated", "expires", "expiry"),
}
SERIAL_DAYS = range(3_000, 80_000)
"""From 1908, as a lower number is more likely a year, to 2119."""
MIN_DATE_SHARE = 0.75


def heading_words(heading: str) -> list[str]:
    """Split `addedAt`, `added_at` or `Added At` into words, in lower case."""
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading).casefold())


def is_date_heading(heading: str) -> bool:
    """Whether it opens or ends like a date's, as `date_added` does and `compare_at_price` not."""
    words = heading_words(heading)
    return bool(words) and (words[-1] in DATE_WORDS or words[0] == "date" or words[-1] == "on")


def serial_dates(numbers: Mapping[str, float]) -> dict[str, str]:
    """Read a spreadsheet's day numbers. Empty if the column holds years, counts or Unix times."""
    if not all(int(day) in SERIAL_DAYS for day in numbers.values()):
        return {}
    moments = (SERIAL_EPOCH + timedelta(seconds=round(day * DAY_S)) for day in numbers.values())
    written = (moment.isoformat().removesuffix("T00:00:00") for moment in moments)
    return dict(zip(numbers, written, strict=True))


def written_dates(texts: Collection[str]) -> dict[str, str]:
    """Read dates like 03/02/2027. Empty unless others in the column tell the day from the month."""
    dates = {}
    if order := date_order(texts):
        # With dots or hyphens and a short year, it could as well be a version or a part number.
        for text in (text for text in texts if re.search(r"/|\d{4}", text)):
            with suppress(ValueError):
                dates[text] = iso_date(text, order)
    return dates if len(dates) >= MIN_DATE_SHARE * len(texts) else {}
