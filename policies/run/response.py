"""The response of `POST /v1/rank`. These are msgspec structs, which cost the least to write."""

from typing import Annotated

from msgspec import Meta as Described
from msgspec import Struct

from policies.items.ranking import ItemId
from policies.run.explanation import ItemExplanation
from providers.base import RankWarning
from providers.errors import Outcome


class RankedItem(Struct, omit_defaults=True, gc=False):
    id: ItemId
    index: Annotated[int, Described(description="Its position in the request.")]
    score: Annotated[
        float,
        Described(description="On 0 to 1. It never rises along the list, or above `relevance`."),
    ]
    relevance: Annotated[
        float | None, Described(description="The last score that a provider gave it, if any did.")
    ]
    explanation: ItemExplanation | None = None
    variants: Annotated[
        list[ItemId] | None,
        Described(description="The other ids of its collapsed group, in order."),
    ] = None


class HiddenItem(Struct):
    id: ItemId
    index: int
    rule: str
    explanation: ItemExplanation


class AttemptSummary(Struct, omit_defaults=True):
    stage: str
    provider: str
    outcome: Outcome
    latency_ms: float
    cost_usd: float | None
    estimated: bool
    detail: str | None = None


class CacheUse(Struct):
    hits: int
    misses: int


class ExperimentArm(Struct):
    name: str
    arm: str


class Meta(Struct):
    tenant: str
    pipeline: str
    policy_version: str
    experiment: ExperimentArm | None
    provider: Annotated[str | None, Described(description="The last one that answered.")]
    model: Annotated[str | None, Described(description="That provider's model, if it names one.")]
    degraded: Annotated[
        bool, Described(description="Whether a stage did less than its first choice in full.")
    ]
    warnings: list[RankWarning]
    latency_ms: float
    cost_usd: Annotated[
        float | None, Described(description="Null when a paid call has no known price.")
    ]
    total: Annotated[int, Described(description="Results on all pages. A collapsed group is one.")]
    hidden: int
    truncated: int
    cache: CacheUse
    attempts: list[AttemptSummary]


class RankResponse(Struct, omit_defaults=True):
    request_id: str
    results: list[RankedItem]
    meta: Meta
    hidden: Annotated[list[HiddenItem] | None, Described(description="With `explain`.")] = None
