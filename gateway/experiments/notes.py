"""What an experiment stores beside a request. New fields go last, with defaults."""

from collections.abc import Iterable
from typing import Literal

import msgspec

from gateway.storage.log_entries import Enrolment

Reason = Literal[
    "no_user", "not_shown", "budget", "variant_refused", "overloaded", "shutdown", "lost"
]
"""Why a request that an experiment would have counted is not counted."""

CONTROL, VARIANT, NEITHER = "c", "v", "-"


class Work(msgspec.Struct, array_like=True, gc=False):
    """What one pipeline took to rank one request."""

    latency_ms: float
    cost_usd: float | None
    degraded: bool
    cache_hits: int
    cache_misses: int


class Note(msgspec.Struct, array_like=True, gc=False):
    """The detail of an enrolment in the request log."""

    left_out: Reason | None = None
    control: Work | None = None
    variant: Work | None = None
    teams: str = ""
    """For each result of an interleaved page, the side that a click on it credits."""
    stand_in: bool = False
    """Whether the control served a split's request in place of the variant."""


class ShadowResult(msgspec.Struct, array_like=True, gc=False):
    dropped: Reason | None = None
    work: Work | None = None
    """Also there for a run that was dropped part of the way, since it may have cost money."""
    top: list[str] = []
    """The first ids of the page that the variant would have served."""


class Participation(msgspec.Struct, array_like=True):
    """A request's place in an experiment. Later pages of its order inherit it."""

    name: str
    version: str
    arm: Literal["control", "variant", "interleaved"] | None
    """None for a request that was left out."""
    note: Note = msgspec.field(default_factory=Note)
    teams: dict[str, str] = {}
    """By id, the interleaved items that credit a side."""

    def inherited(self) -> "Participation | None":
        return (
            Participation(self.name, self.version, self.arm, teams=self.teams) if self.arm else None
        )

    def logged(self, ids: Iterable[str | int], *, shown: bool) -> Enrolment:
        """For the log entry of a page with these ids."""
        note = msgspec.structs.replace(self.note)
        if not shown:
            note.left_out = note.left_out or "not_shown"
        if self.arm == "interleaved":
            note.teams = "".join(self.teams.get(str(item), NEITHER) for item in ids)
        return Enrolment(self.name, self.version, self.arm or "", note)
