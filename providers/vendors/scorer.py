"""The `http` provider: a team's own scorer, which is sent whole candidates rather than text."""

from typing import Annotated, Any, Literal, NamedTuple, cast

import msgspec
from pydantic import AfterValidator

from providers.base import Candidate, Job, RankWarning, Scores, candidate_json
from providers.billing.pricing import FREE, Price, Usage
from providers.errors import InvalidProviderResponse
from providers.http import replies
from providers.http.provider import HttpProvider
from providers.http.reranker import QUERY_TRUNCATED
from providers.http.scales import Scale, ScoreKind
from providers.http.settings import HttpSettings, Window, checked_url
from providers.schema import ModelName, Several
from providers.settings import Resources
from providers.text import tokens

Sendable = Literal["locale", "attributes", "user.attributes", "user.context", "user.id"]


def _exact_url(url: str) -> str:
    """Keep a final slash: frameworks answer with a redirect if it is missing."""
    address, mark, parameters = checked_url(url).partition("?")
    return address + "/" * url.strip().partition("?")[0].endswith("/") + mark + parameters


class ScorerSettings(HttpSettings):
    """A scorer of your own, behind HTTP."""

    type: Literal["http"]
    base_url: Annotated[str, AfterValidator(_exact_url)]
    """The address that the gateway posts to."""
    model: ModelName | None = None
    """What the server runs. It is not sent; changing it discards cached scores."""
    send: Several[Sendable] = ()
    """What it is told of the request, beside the query."""
    listwise: bool = True
    """False if no score depends on the other candidates, so that each can be cached alone."""
    scores: ScoreKind = "auto"
    """With `logits`, relevance is the sigmoid of the server's score. `auto` takes the scores for
    logits from the first one that lies outside -1 to 1."""
    context_tokens: Window = 32_768
    """The most text in the query and one candidate together."""

    def list_price(self) -> Price:
        return FREE

    def build(self, resources: Resources) -> "Scorer":
        return Scorer(self)


class _Reply(msgspec.Struct):
    scores: list[float]


class _Request(NamedTuple):
    body: bytes
    truncated: frozenset[int]
    warnings: tuple[RankWarning, ...]


class Scorer(HttpProvider[ScorerSettings]):
    path = ""

    def __init__(self, settings: ScorerSettings) -> None:
        super().__init__(settings)
        self.send, self.listwise = settings.send, settings.listwise
        self._scale = Scale(settings.scores, settings.host())

    async def score(self, job: Job) -> Scores:
        transport, request = await self.transport(job), self._request(job)
        scores = replies.decode((await transport.post(request.body)).body, _Reply).scores
        if len(scores) != len(job.documents):
            counts = f"{len(scores)} scores for {len(job.documents)} candidates"
            raise InvalidProviderResponse(f"the reply has {counts}", billed=True)
        values = self._scale.relevance(scores)
        self.revision = self._scale.revision
        return Scores([*values], Usage(searches=1), request.truncated, request.warnings)

    def likely_usage(self, job: Job) -> Usage:
        return Usage(1, len(self._request(job).body) // tokens.BYTES_PER_TOKEN)

    def greatest_usage(self, job: Job) -> Usage:
        return Usage(1, len(self._request(job).body))

    def _request(self, job: Job) -> _Request:
        if self in job.prepared:
            return cast(_Request, job.prepared[self])
        query = tokens.cut(job.query, self.settings.context_tokens // 2)
        room = self.settings.context_tokens - tokens.estimate_tokens(query)
        limit = min(job.max_tokens_per_doc or room, room)
        if job.request is None:  # A command's job, which has only text.
            plain = [Candidate(at, dict(one), None) for at, one in enumerate(job.documents)]
            lines = candidate_json(plain)
        else:
            lines = [document[0][1] for document in job.documents]
        truncated = set()
        if 2 * max(map(len, lines)) > limit:  # No character counts for two tokens.
            for position in tokens.overlong(lines, limit):
                candidate = msgspec.json.decode(lines[position], type=Candidate)
                if _cut_texts(candidate.fields, limit):
                    [lines[position]] = candidate_json([candidate])
                    truncated.add(position)
        candidates = msgspec.Raw(f"[{','.join(lines)}]")
        body = msgspec.json.encode({"query": query, "candidates": candidates} | (job.request or {}))
        warnings = () if query is job.query else (QUERY_TRUNCATED,)
        request = job.prepared[self] = _Request(body, frozenset(truncated), warnings)
        return request


def _cut_texts(fields: dict[str, Any], room: int) -> bool:
    """Cut the text fields to this many tokens in all, keeping the leading ones. True if any was."""
    any_cut = False
    for name, value in fields.items():
        if isinstance(value, str):
            kept = fields[name] = tokens.cut(value, room) if room > 0 else ""
            room -= tokens.estimate_tokens(kept)
            any_cut |= kept != value
    return any_cut
