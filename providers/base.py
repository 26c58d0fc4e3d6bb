"""The provider interface: a query and documents in, scores in input order out."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import msgspec

from providers.billing.pricing import Usage
from providers.text.language import NO_TEXT, TextSample

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Document = tuple[tuple[str, str], ...]
"""The fields that a stage chose, as (name, text), most important first. No text is blank."""
Vectors: TypeAlias = "NDArray[np.float32]"

NOISE_FLOOR = 1e-4
"""Below this score, a cross-encoder does not tell a better document from a worse one."""

_json = msgspec.json.Encoder(enc_hook=str)


class RankWarning(msgspec.Struct, frozen=True):
    """A warning for the caller. It holds no key and no text from an upstream's reply."""

    code: str
    message: str


class Candidate(msgspec.Struct, gc=False):
    """An item as a team's own scorer is sent it."""

    id: str | int
    fields: dict[str, Any]
    score: float | None
    """The first stage's."""


@dataclass(slots=True)
class Scores:
    values: list[float | None]
    """One for each document, on 0 to 1, in input order. None where a document was not reached."""
    usage: Usage | None = None
    """What the vendor's reply says it billed, if it says."""
    truncated: frozenset[int] = frozenset()
    """Positions of the documents that were cut to fit."""
    warnings: tuple[RankWarning, ...] = ()
    partial: bool = False
    """True if the provider did less than it would have with more time or no failures."""
    cache_hits: int = 0
    """How many of the values came from the cache, or from another caller's identical call."""


@dataclass(slots=True)
class Job:
    """A query and the documents for one provider to score, with the deadline."""

    query: str
    documents: Sequence[Document]
    """At least one, and none of them empty."""
    deadline: float
    """On `time.monotonic`. It moves later when a caller with a later deadline joins the job."""
    tenant: str = "default"
    background: bool = False
    """True for work that nobody waits on, which yields to live traffic."""
    max_tokens_per_doc: int | None = None
    context: str = ""
    """What the user is like, for providers that can read it."""
    prompt: str | None = None
    """The source of the tenant's own prompt template."""
    sample: TextSample = NO_TEXT
    """A sample of the whole job's text. Batches keep it, so that one model scores them all."""
    request: dict[str, Any] | None = None
    """The parts of the request that `Provider.send` names. If set, each document is one text:
    a `Candidate` as JSON."""
    so_far: Callable[[], Scores] | None = field(default=None, init=False)
    """Set by a provider that works through a job gradually, for callers whose time runs out."""
    prepared: "dict[Provider, Any]" = field(default_factory=dict, init=False)
    """Each provider's request for this job, which is priced, sent and perhaps sent again."""

    def progress(self) -> Scores | None:
        """What has been scored so far, if anything has."""
        scores = self.so_far() if self.so_far else None
        return scores if scores and any(value is not None for value in scores.values) else None

    def part(self, positions: Sequence[int]) -> "Job":
        if isinstance(positions, range):
            return replace(self, documents=self.documents[_as_slice(positions)])
        return replace(self, documents=[self.documents[position] for position in positions])


class BatchResult(NamedTuple):
    """One call's share of a job, and its answer if it has one."""

    positions: Sequence[int]
    scores: Scores | None


class Provider(ABC):
    """Scores documents. The wrappers in `resilience` add deadlines, retries, cache and billing."""

    listwise: bool = False
    """Whether a document's score depends on the other documents."""
    orders_only: bool = False
    """Whether its scores express an order and say nothing of relevance."""
    reads_context: bool = False
    """Whether `Job.context` and `Job.prompt` affect its scores."""
    send: tuple[str, ...] | None = None
    """If it takes whole candidates rather than text: what else of the request it is sent."""
    cacheable: bool = True
    """False where scoring again is cheaper than caching."""
    needs_every_part: bool = True
    """False if `merge` can make an answer from only some of the calls."""
    max_documents: int | None = None
    """How many documents one call takes."""
    max_concurrency: int | None = None
    """How many calls this worker may have in flight. None: as its settings say."""
    fields: tuple[str, ...] | None = None
    """The fields to read when a stage names none."""
    noise_floor: float = 0.0
    """Scores below this say nothing about which document is better."""
    model: str | None = None
    """The name of its model, as callers are told it."""
    revision: str = ""
    """Whatever changes scores and is not in the provider's settings, once it has started."""
    contents: str = ""
    """A digest of its model's files, if they are a folder's, once it has started."""

    @abstractmethod
    async def score(self, job: Job) -> Scores:
        """Make one call. Raises `ProviderError`; when cancelled, frees what the call holds."""

    async def start(self) -> None:  # noqa: B027
        """Get ready to score, without blocking the event loop. Raises `ProviderError`."""

    async def close(self) -> None:  # noqa: B027
        """Release connections, threads and memory."""

    def for_text(self, sample: TextSample) -> "Provider":
        """The provider whose model reads such text: itself, unless it holds several models.

        Call it after `start`. Raises `LanguageUnsupported` if no loaded model reads the text.
        """
        return self

    async def load_for(self, sample: TextSample) -> None:  # noqa: B027
        """Wait until the model for such text has loaded, or has failed to."""

    def window_tokens(self, job: Job) -> int | None:
        """The most tokens of a document that it reads, if longer ones should come as windows."""
        return None

    def split(self, job: Job) -> list[Sequence[int]]:
        """The positions of the documents in each call. The calls are made side by side."""
        positions = range(len(job.documents))
        size = self.max_documents or len(positions)
        if self.listwise:  # Scores from separate lists cannot be compared.
            return [positions[:size]]
        return [positions[start : start + size] for start in positions[::size]]

    def merge(self, job: Job, parts: Sequence[BatchResult]) -> Scores:
        """Join the answers to the calls that `split` planned. At least one has answered."""
        values: list[float | None] = [None] * len(job.documents)
        truncated: set[int] = set()
        warnings: dict[RankWarning, None] = {}
        for positions, scores in parts:
            if scores is not None:
                if isinstance(positions, range) and len(positions) == len(scores.values):
                    values[_as_slice(positions)] = scores.values
                else:
                    for position, value in zip(positions, scores.values, strict=True):
                        values[position] = value
                truncated.update(positions[offset] for offset in scores.truncated)
                warnings.update(dict.fromkeys(scores.warnings))
        return Scores(values, None, frozenset(truncated), tuple(warnings), partial=None in values)

    def likely_usage(self, job: Job) -> Usage:
        """What one call probably bills, for when its reply does not say."""
        return Usage()

    def greatest_usage(self, job: Job) -> Usage:
        """What one call can bill at most, to be reserved from budgets beforehand."""
        return Usage()

    def predict_seconds(self, job: Job) -> float | None:
        """How long the job would take, if the provider can tell without trying."""
        return None

    async def embed(
        self, texts: Sequence[str], *, tenant: str, background: bool = False
    ) -> Vectors:
        """One unit vector for each text. Call it on `for_text`, if the settings say `embeds`."""
        raise NotImplementedError


def _as_slice(positions: range) -> slice:
    return slice(positions.start, positions.stop, positions.step)


def as_texts(
    documents: Iterable[Document],
    max_chars: int,
    joiner: str = "\n",
    quote: Callable[[str], str] = str,
) -> list[str]:
    """Write each document as `name: text` for each field, or as plain text if it has only one."""
    return [
        document[0][1].lstrip()[:max_chars]
        if len(document) == 1
        else joiner.join([f"{name}: {quote(text[:max_chars])}" for name, text in document])
        for document in documents
    ]


def candidate_json(candidates: Sequence[Candidate]) -> list[str]:
    return _json.encode_lines(candidates).decode().split("\n")[:-1]


def scored_prefix(results: Iterable[tuple[float, bool] | None], count: int) -> Scores:
    """Build `Scores` from (score, truncated) pairs, up to the first gap.

    So no scored document lies below an unscored one.
    """
    values: list[float | None] = []
    truncated = []
    for position, result in enumerate(results):
        if result is None:
            break
        values.append(result[0])
        if result[1]:
            truncated.append(position)
    missing = count - len(values)
    return Scores(values + [None] * missing, truncated=frozenset(truncated), partial=missing > 0)


def sigmoid(logit: float) -> float:
    """The logistic function, in double precision so that confident logits do not tie."""
    odds = math.exp(-abs(logit))
    return (1 if logit >= 0 else odds) / (1 + odds)
