"""When something is in force: for which requests, and between which times."""

from datetime import datetime
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from policies.conditions.predicates import When
from policies.config.references import raise_mistakes
from providers.schema import Settings


def parse_moment(written: object) -> datetime:
    """Read an ISO 8601 time. One with no zone would mean a different moment on each server."""
    try:
        moment = written if isinstance(written, datetime) else datetime.fromisoformat(str(written))
    except ValueError:
        raise ValueError(
            f'cannot read the time "{written}"; write it like 2027-12-26T00:00:00Z'
        ) from None
    if moment.tzinfo is None:
        raise ValueError(
            f'"{written}" has no time zone; write {moment.isoformat()}Z for UTC, '
            "or end it with your offset, like +01:00"
        )
    return moment


Moment = Annotated[datetime, BeforeValidator(parse_moment)]


class Scheduled(Settings):
    when: When | None = None
    """The requests that it applies to. Default: all."""
    from_: Moment | None = Field(None, alias="from")
    """When it starts, with a time zone."""
    until: Moment | None = None
    """The first moment at which it no longer applies, with a time zone."""

    @model_validator(mode="after")
    def _starts_before_it_ends(self) -> Self:
        if self.from_ and self.until and self.from_ >= self.until:
            raise_mistakes([(("until",), "is not after `from`, so this never applies")])
        return self

    def is_current(self, now: datetime) -> bool:
        return (self.from_ is None or self.from_ <= now) and (
            self.until is None or now < self.until
        )
