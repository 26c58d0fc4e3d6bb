"""The response of `POST /v1/rank`. These are msgspec structs, which cost the least to write."""

from typing import Annotated

from msgspec import Meta as Described
from msgspec import Struct

from policies.explanation import Story
from policies.ranking import ItemId
from providers.errors import Outcome


class Result(Struct, omit_defaults=True, gc=False):
    id: ItemId
    index: Annotated[int, Described(description="Its position in the request.")]
    score: Annotated[
        float,
        Described(description="On 0 to 1. It never rises along the list, or above `relevance`."),
    ]
    relevance: Annotated[
        float | None, Described(description="The last score that a provider gave it, if any did.")
    ]
    explanation: Story | None = None


class HiddenResult(Struct):
    id: ItemId
    index: int
    rule: str
    explanation: Story


class AttemptMade(Struct, omit_defaults=True):
    stage: str
    provider: str
    outcome: Outcome
    latency_ms: float
    cost_usd: float | None
    estimated: bool
    detail: str | None = None


class Caution(Struct):
    code: str
    message: str


class CacheUse(Struct):
    hits: int
    misses: int


class Enrolment(Struct):
    name: str
    arm: str


class Meta(Struct):
    tenant: str
    pipeline: str
    policy_version: str
    experiment: Enrolment | None
    provider: Annotated[str | None, Described(description="The last one that answered.")]
    model: Annotated[str | None, Described(description="That provider's model, if it names one.")]
    degraded: Annotated[
        bool, Described(description="Whether a stage did less than its first choice in full.")
    ]
    warnings: list[Caution]
    latency_ms: float
    cost_usd: Annotated[
        float | None, Described(description="Null when a paid call has no known price.")
    ]
    total: Annotated[int, Described(description="Results on all pages.")]
    hidden: int
    truncated: int
    cache: CacheUse
    attempts: list[AttemptMade]


class Answer(Struct, omit_defaults=True):
    request_id: str
    results: list[Result]
    meta: Meta
    hidden: Annotated[list[HiddenResult] | None, Described(description="With `explain`.")] = None
