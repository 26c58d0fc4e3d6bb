"""One curation, and the times between which it applies."""

from datetime import UTC, datetime, timedelta, tzinfo
from functools import lru_cache
from typing import Any, Literal

import msgspec

Action = Literal["pin", "hide", "boost", "bury"]
Match = Literal["exact", "contains"]

DEFAULT_BOOST = 2.0
DATE_LENGTH = len("2027-12-26")
EARLIEST, LATEST = datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)


class Curation(msgspec.Struct, frozen=True, gc=False, omit_defaults=True):
    """A valid row. Make them with `policies.curations.validation.parse_curations`."""

    query: str
    """Blank for a page of a `category` that has no query."""
    id: str
    action: Action
    position: int | None = None
    """Pins without one take the first free positions, in their order."""
    by: float | None = None
    match: Match = "exact"
    locale: str | None = None
    category: str | None = None
    from_: str | None = msgspec.field(default=None, name="from")
    """ISO 8601, as is `until`. Without an offset, it is in the tenant's `time_zone`."""
    until: str | None = None
    """A date alone includes that whole day."""
    campaign: str | None = None

    def as_json(self) -> dict[str, Any]:
        row: dict[str, Any] = msgspec.to_builtins(self)
        return row

    def period(self, zone: tzinfo) -> tuple[datetime, datetime]:
        """Its first moment, and the first at which it has ended."""
        return period(self.from_, self.until, zone)


@lru_cache(4096)
def period(start: str | None, until: str | None, zone: tzinfo) -> tuple[datetime, datetime]:
    def moment(written: str) -> datetime:
        read = datetime.fromisoformat(written)
        return read if read.tzinfo else read.replace(tzinfo=zone)

    end = moment(until) + timedelta(days=len(until) == DATE_LENGTH) if until else LATEST
    return moment(start) if start else EARLIEST, end
