"""What is kept of a request: counts always, a log entry unless it is private, rarely the whole."""

import random
from typing import Any

import msgspec

from gateway.ranking.answer import Answer
from gateway.ranking.request import RankRequest
from gateway.ranking.run import Occasion, Run
from gateway.runtime import Gateway
from gateway.storage.log_entries import Entry
from gateway.telemetry.visits import current_visit
from policies.clicks import click_id, scope_names
from policies.ltr.scene import FORMAT, Stored
from policies.ranking import Item
from policies.stages.ltr import scene_before_model, signature_of, stages_before_model

MAX_DIGESTS = 400
"""More than click learning reads of one page."""


def record(gateway: Gateway, run: Run, answer: Answer) -> None:
    meta = answer.meta
    if visit := current_visit.get():
        visit.ranked = answer, run.context.report
        visit.deadline = run.context.deadline
    gateway.ledger.count_request(
        meta.tenant,
        meta.pipeline,
        degraded=meta.degraded,
        latency_ms=meta.latency_ms,
        cache_hits=meta.cache.hits,
        cache_misses=meta.cache.misses,
    )
    if not run.request.private:
        gateway.request_log.add(log_entry(run, answer))


def log_entry(run: Run, answer: Answer) -> Entry:
    request, meta, settings = run.request, answer.meta, run.tenant.policy.log
    ids, part = [result.id for result in answer.results], run.participation
    shown = 0 if run.refused else request.shown
    captured = random.random() < settings.capture
    learns = bool(run.context.services.clicks.scopes)
    return Entry(
        request_id=answer.request_id,
        tenant=meta.tenant,
        time=run.occasion.now.timestamp(),
        retention_days=settings.retention_days,
        pipeline=meta.pipeline,
        policy_version=meta.policy_version,
        query=request.query,
        ids=_with_digests(run, answer) if learns else ids,
        relevance=[result.relevance for result in answer.results],
        locale=request.locale,
        attributes=_scope_first(run) if learns else request.attributes,
        user_id=request.user.id,
        session_id=request.user.session_id,
        offset=request.offset,
        shown=shown,
        provider=meta.provider,
        degraded=meta.degraded,
        cost_usd=meta.cost_usd,
        latency_ms=meta.latency_ms,
        cache_hits=meta.cache.hits,
        cache_misses=meta.cache.misses,
        experiment=part.logged(ids, shown=request.shown != 0) if part else None,
        capture=_capture(request, run.occasion) if captured else None,
        features=_features(run) if captured else None,
    )


def _with_digests(run: Run, answer: Answer) -> list[Any]:
    """The page's ids, each paired with its item's digest if it is only an index."""
    items = [run.context.candidates[result.index] for result in answer.results]
    return [
        item.id if item.has_id or place >= MAX_DIGESTS else [item.id, click_id(item)]
        for place, item in enumerate(items)
    ]


def _scope_first(run: Run) -> dict[str, Any]:
    """The log keeps only the first attributes that fit, and clicks need those of their scope."""
    sent, query = run.request.attributes, run.request.query
    names = [
        name for scope in run.context.services.clicks.scopes for name in scope_names(scope, query)
    ]
    keys = [key for name in names for key in (name, name.partition(".")[0]) if key in sent]
    return dict.fromkeys(keys) | sent if keys else sent


def read_capture(capture: bytes | None) -> tuple[RankRequest, Occasion]:
    body = msgspec.json.decode(capture or b"")
    occasion = Occasion(**body.pop("occasion", {}))
    plain = body.pop("plain", ())
    request = RankRequest.model_validate(body)
    for index in plain:
        request.candidates[index].plain = True
    return request, occasion


def _capture(request: RankRequest, occasion: Occasion) -> bytes:
    """The request without the user's ids, and how a drop-in caller asked for it to be scored."""
    body = request.model_dump(
        exclude={"candidates": True, "user": {"id", "session_id"}}, exclude_defaults=True
    )
    if occasion.fields or occasion.max_tokens_per_doc:
        body["occasion"] = {key: getattr(occasion, key) for key in ("fields", "max_tokens_per_doc")}
    if plain := [item.index for item in request.candidates if item.plain]:
        body["plain"] = plain
    return msgspec.json.encode(body | {"candidates": list(map(_as_sent, request.candidates))})


def _features(run: Run) -> bytes | None:
    """The scores and click statistics of this moment, which training could never recover."""
    stages = run.tenant.policy.pipelines[run.context.pipeline].stages
    if not (scene := scene_before_model(stages, run.context)):
        return None
    signature = signature_of(stages_before_model(stages))
    return msgspec.json.encode(Stored(FORMAT, signature, scene.observed))


def _as_sent(item: Item) -> dict[str, Any]:
    embedding = item.embedding and item.embedding.tolist()
    extras = {"score": item.first_score, "ranks": item.ranks, "embedding": embedding}
    sent = {key: value for key, value in extras.items() if value is not None}
    return {"id": item.id if item.has_id else None, "fields": item.fields, **sent}
