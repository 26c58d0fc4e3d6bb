"""Experiments, as they are written: which two pipelines are compared, how, and on whom."""

from collections.abc import Iterator
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from policies.conditions.schedule import Scheduled
from policies.config.references import Name, PipelineName, Place, raise_mistakes
from providers.billing.limits import Caps

Mode = Literal["shadow", "split", "interleave"]
Metric = Literal["clicks", "carts", "purchases", "revenue"]

METRIC_OF_EVENT: dict[str, Metric] = {"click": "clicks", "cart": "carts", "purchase": "purchases"}


def _as_metric(written: object) -> object:
    """Accept a feedback event's name, such as `click`, for its metric."""
    return METRIC_OF_EVENT.get(written, written) if isinstance(written, str) else written


class Experiment(Scheduled):
    """Compares two pipelines on live traffic."""

    name: Name
    mode: Mode
    """`shadow` runs the variant unseen, `split` gives each user one of the two pipelines, and
    `interleave` merges both into one list."""
    control: PipelineName = Field("default", validate_default=True)
    """Only requests routed to this pipeline are enrolled."""
    variant: PipelineName
    sample: Annotated[float, Field(ge=0, le=1)] = 1
    """The share enrolled: of requests in a shadow, otherwise of users."""
    variant_share: Annotated[float, Field(gt=0, lt=1)] = 0.5
    """The share of a split's users who get the variant."""
    metric: Annotated[Metric, BeforeValidator(_as_metric)] = "clicks"
    """What the verdict rests on. Choose it before you look."""
    budget_usd: Caps | None = None
    """What the variant may spend. At a cap nobody is enrolled, and the control serves."""

    @model_validator(mode="after")
    def _check_settings(self) -> Self:
        raise_mistakes(self._mistakes())
        return self

    def _mistakes(self) -> Iterator[tuple[Place, str]]:
        if self.variant == self.control:
            yield ("variant",), "is also the control; for an A/A test, copy the pipeline"
        if self.mode != "split" and self.variant_share != 0.5:
            yield ("variant_share",), "applies only to mode: split; to enrol fewer, set `sample`"
