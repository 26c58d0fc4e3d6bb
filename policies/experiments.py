"""Experiments, as they are written: which two pipelines are compared, how, and on whom."""

from collections.abc import Iterator
from itertools import cycle
from typing import Annotated, Any, Literal, Self, cast

from pydantic import BeforeValidator, Field, ValidationInfo, model_validator

from policies.conditions.schedule import Scheduled
from policies.config.references import Name, PipelineName, Place, known_pipeline, raise_mistakes
from providers.billing.limits import Caps
from providers.schema import OneOrMore

Mode = Literal["shadow", "split", "interleave"]
Metric = Literal["clicks", "carts", "purchases", "revenue"]

METRIC_OF_EVENT: dict[str, Metric] = {"click": "clicks", "cart": "carts", "purchase": "purchases"}


def _as_metric(written: object) -> object:
    """Accept a feedback event's name, such as `click`, for its metric."""
    return METRIC_OF_EVENT.get(written, written) if isinstance(written, str) else written


def _one_pipeline(written: object, info: ValidationInfo) -> object:
    """Check a lone name before it becomes a list, so that a mistake is placed as it was written."""
    return known_pipeline(written, info) if isinstance(written, str) else written


Pipelines = Annotated[
    OneOrMore[PipelineName], BeforeValidator(_one_pipeline, json_schema_input_type=list[str] | str)
]


class Experiment(Scheduled):
    """Compares two pipelines on live traffic."""

    name: Name
    mode: Mode
    """`shadow` runs the variant unseen, `split` gives each user one of the two pipelines, and
    `interleave` merges both into one list."""
    control: Pipelines = Field(cast(Any, "default"), validate_default=True)
    """Only requests routed to this pipeline, or to one of these, are enrolled."""
    variant: Pipelines
    """One pipeline, or one for each of `control`, in the same order."""
    sample: Annotated[float, Field(ge=0, le=1)] = 1
    """The share enrolled: of requests in a shadow, otherwise of users."""
    variant_share: Annotated[float, Field(gt=0, lt=1)] = 0.5
    """The share of a split's users who get the variant."""
    metric: Annotated[Metric, BeforeValidator(_as_metric)] = "clicks"
    """What the verdict rests on. Choose it before you look."""
    budget_usd: Caps | None = None
    """What the variant may spend. At a cap nobody is enrolled, and the control serves."""

    @property
    def pairs(self) -> dict[str, str]:
        """Each control with its variant."""
        return dict(zip(self.control, cycle(self.variant)))

    @model_validator(mode="after")
    def _check_settings(self) -> Self:
        raise_mistakes(self._mistakes())
        return self

    def _mistakes(self) -> Iterator[tuple[Place, str]]:
        if len(set(self.control)) < len(self.control):
            yield ("control",), "names a pipeline twice"
        elif len(self.variant) not in (1, len(self.control)):
            yield ("variant",), "name one pipeline, or one for each of `control`"
        elif any(control == variant for control, variant in self.pairs.items()):
            yield ("variant",), "is also the control; for an A/A test, copy the pipeline"
        if self.mode != "split" and self.variant_share != 0.5:
            yield ("variant_share",), "applies only to mode: split; to enrol fewer, set `sample`"
