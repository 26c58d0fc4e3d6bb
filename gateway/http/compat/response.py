"""Responses in Cohere's, Jina's and TEI's formats."""

import math
from typing import Annotated, Any
from urllib.parse import quote

from msgspec import Meta as Described
from msgspec import Struct

from gateway.http.compat.request import Document, Rerank
from gateway.serving.service import Served
from policies.items.fields import as_text
from policies.run.response import Meta, RankResponse
from providers.base import RankWarning

# Elasticsearch adds 1 to a score and keeps 32 bits of it. Millionths survive that.
SCORE_STEPS = 1_000_000

Score = Annotated[float, Described(description="It never rises along the list. 0 means hidden.")]
Unbilled = Annotated[int, Described(description="0: the cost is in `X-Rerank-Cost-Usd`.")]

HEADERS = {
    "X-Rerank-Request-Id": "For `POST /v1/feedback`.",
    "X-Rerank-Tenant": "Percent-encoded, as are the pipeline, the provider and the model.",
    "X-Rerank-Pipeline": "The one that ran.",
    "X-Rerank-Provider": "The last one that answered. Absent if none did.",
    "X-Rerank-Model": "That provider's model, if it names one.",
    "X-Rerank-Degraded": "`true` if a stage did less than its first choice in full.",
    "X-Rerank-Hidden": "How many documents the rules hid.",
    "X-Rerank-Truncated": "How many documents had text that went unread.",
    "X-Rerank-Warnings": "The warnings' codes, such as `truncated`. Absent if there are none.",
    "X-Rerank-Latency-Ms": "Time spent in the gateway.",
    "X-Rerank-Cost-Usd": "Absent when a paid call has no known price.",
}


class RerankResult(Struct, omit_defaults=True, gc=False):
    index: int
    relevance_score: Score
    document: Annotated[dict[str, Any] | None, Described(description="On request.")] = None


class TokenUsage(Struct):
    total_tokens: Unbilled


class BilledUnits(Struct):
    search_units: Unbilled


class RerankMeta(Struct):
    billed_units: BilledUnits
    warnings: list[str]


class Reranked(Struct, omit_defaults=True):
    """Cohere's, Jina's and Voyage's formats in one."""

    results: list[RerankResult]  # First, for Elasticsearch's parser.
    id: str
    model: Annotated[
        str, Described(description="The one that answered, else its provider, else the pipeline.")
    ]
    usage: TokenUsage
    meta: RerankMeta
    data: Annotated[
        list[RerankResult] | None, Described(description="`results` again, for Voyage's clients.")
    ] = None


class TeiResult(Struct, omit_defaults=True, gc=False):
    index: int
    score: Score
    text: Annotated[str | None, Described(description="On request.")] = None


def build_body(
    served: Served, asked: Rerank, path: str, *, hidden_last: bool
) -> Reranked | list[TeiResult]:
    answer, run = served
    scores = rounded_scores([result.score for result in answer.results], answer.meta.total)
    indices = [result.index for result in answer.results]
    # TEI's clients expect a score for every text.
    if (hidden_last or asked.texts is not None) and run.call.request.top_n is None:
        indices += [item.index for item in run.state.collapsed]
        indices += sorted(item.index for item, _ in run.hidden)
        scores += [0.0] * (len(indices) - len(scores))

    if asked.texts is not None:
        return _in_tei_format(indices, scores, asked)
    results = list(map(RerankResult, indices, scores))
    if asked.echoes_documents(path):
        for result in results:
            result.document = _echo(asked.sent[result.index])
    meta = answer.meta
    warnings = [warning.message for warning in _warnings(meta)]
    model = meta.model or meta.provider or meta.pipeline
    about, data = RerankMeta(BilledUnits(0), warnings), results if asked.is_voyages else None
    return Reranked(results, answer.request_id, model, TokenUsage(0), about, data)


def _warnings(meta: Meta) -> list[RankWarning]:
    """The gateway's warnings, and one in place of `meta.truncated`, which these formats lack."""
    if not meta.truncated:
        return meta.warnings
    message = f"{meta.truncated} of the documents had to be truncated, so some text went unread"
    return [*meta.warnings, RankWarning("truncated", message)]


def rounded_scores(scores: list[float], total: int) -> list[float]:
    """Round a ranking's leading scores to millionths, keeping them distinct and above 0.

    Each stays high enough for all `total` items to fit beneath it, whatever `top_n` is.
    """
    rounded: list[float] = []
    steps, previous = SCORE_STEPS + 1, None
    for floor, score in zip(range(total, 0, -1), scores, strict=False):
        if score != previous:
            nearest, previous = round(score * SCORE_STEPS), score
            steps = steps - 1 if nearest >= steps else nearest if nearest > floor else floor
        rounded.append(steps / SCORE_STEPS)
    return rounded


def build_headers(answer: RankResponse) -> dict[str, str]:
    meta = answer.meta
    headers = {
        "X-Rerank-Request-Id": answer.request_id,
        "X-Rerank-Tenant": quote(meta.tenant),
        "X-Rerank-Pipeline": quote(meta.pipeline),
        "X-Rerank-Degraded": "true" if meta.degraded else "false",
        "X-Rerank-Hidden": str(meta.hidden),
        "X-Rerank-Truncated": str(meta.truncated),
        "X-Rerank-Latency-Ms": str(meta.latency_ms),
    }
    if meta.provider:
        headers["X-Rerank-Provider"] = quote(meta.provider)
    if meta.model:
        headers["X-Rerank-Model"] = quote(meta.model)
    if warnings := _warnings(meta):
        headers["X-Rerank-Warnings"] = ", ".join(dict.fromkeys(one.code for one in warnings))
    if meta.cost_usd is not None:
        headers["X-Rerank-Cost-Usd"] = f"{meta.cost_usd:.12f}".rstrip("0").rstrip(".")
    return headers


def _in_tei_format(indices: list[int], scores: list[float], asked: Rerank) -> list[TeiResult]:
    results = list(map(TeiResult, indices, map(_logit, scores) if asked.raw_scores else scores))
    if asked.return_text:
        for result in results:
            sent = asked.sent[result.index]
            result.text = sent if isinstance(sent, str) else as_text(sent)
    return results


def _logit(score: float) -> float:
    margin = 0.5 / SCORE_STEPS
    inside = min(max(score, margin), 1 - margin)
    return round(math.log(inside / (1 - inside)), 6)


def _echo(document: Document) -> dict[str, Any]:
    return {"text": document} if isinstance(document, str) else document
