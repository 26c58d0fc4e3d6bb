"""A request's exposure to an experiment, as it is stored. New fields go last, with defaults."""

from collections.abc import Iterable
from typing import Literal

import msgspec

from gateway.experiments.version import ExperimentVersion
from gateway.storage.log_entries import LoggedExposure
from policies.run.response import ExperimentArm

Reason = Literal[
    "no_user", "not_shown", "budget", "variant_refused", "overloaded", "shutdown", "lost"
]
"""Why a request that an experiment would have counted is not counted."""

Arm = Literal["control", "variant", "interleaved"]

CONTROL, VARIANT, NEITHER = "c", "v", "-"
TOP_DEPTH = 10
"""How many of a page's first ids two pipelines are compared by."""


class RunCost(msgspec.Struct, array_like=True, omit_defaults=True, gc=False):
    """What one pipeline took to rank one request."""

    latency_ms: float
    cost_usd: float | None
    degraded: bool
    cache_hits: int
    cache_misses: int
    abandoned: bool = False
    """Whether the caller gave up before it had finished."""


class ExposureDetail(msgspec.Struct, array_like=True, omit_defaults=True, gc=False):
    """What the request log keeps of an exposure, beside the experiment's name and the arm."""

    left_out: Reason | None = None
    control: RunCost | None = None
    variant: RunCost | None = None
    teams: str = ""
    """For each result of an interleaved page, the side that a click on it credits."""
    stand_in: bool = False
    """Whether the control served a split's request in place of the variant."""
    shadow: bool | None = None
    """Whether the experiment is a shadow. 0.1.0 did not say."""
    routed: str = ""
    """The pipeline that the request was routed to, if the experiment covers several."""
    settings: ExperimentVersion | None = None
    """On a few exposures, so that the report does not depend on the policy."""


class ShadowResult(msgspec.Struct, array_like=True, gc=False):
    dropped: Reason | None = None
    cost: RunCost | None = None
    """Also there for a run that was dropped part of the way, since it may have cost money."""
    top: list[str] = []
    """The first ids of the page that the variant would have served."""


class Exposure(msgspec.Struct, array_like=True):
    """A request's place in an experiment. Later pages of its order inherit it."""

    name: str
    version: str
    arm: Arm | None
    """None for a request that was left out."""
    detail: ExposureDetail = msgspec.field(default_factory=ExposureDetail)
    teams: dict[str, str] = {}
    """By id, the interleaved items that credit a side."""

    def shown_arm(self) -> ExperimentArm | None:
        """For the response's `meta`."""
        return ExperimentArm(self.name, self.arm) if self.arm else None

    def inherited(self) -> "Exposure | None":
        """The exposure of a later page: the same arm, at no further cost."""
        detail = ExposureDetail(shadow=self.detail.shadow, routed=self.detail.routed)
        return Exposure(self.name, self.version, self.arm, detail, self.teams) if self.arm else None

    def logged(self, ids: Iterable[str | int], *, shown: bool) -> LoggedExposure:
        """For the log entry of a page with these ids."""
        detail = msgspec.structs.replace(self.detail)
        if not shown:
            detail.left_out = detail.left_out or "not_shown"
        if self.arm == "interleaved":
            detail.teams = "".join(self.teams.get(str(item), NEITHER) for item in ids)
        return LoggedExposure(self.name, self.version, self.arm or "", detail)
