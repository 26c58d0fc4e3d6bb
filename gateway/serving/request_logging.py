"""A served request as a log entry. A share of the entries hold the whole request as well."""

import random
from typing import Any

import msgspec

from gateway.experiments.exposure import Exposure
from gateway.storage.captures import write_capture
from gateway.storage.log_entries import MAX_IDS, LogEntry
from policies.ltr.inputs import FORMAT, FeatureLog
from policies.ranker import Run
from policies.run.click_stats import click_id, scope_names
from policies.run.response import RankResponse


async def log_entry(run: Run, response: RankResponse, exposure: Exposure | None = None) -> LogEntry:
    request, meta, settings = run.call.request, response.meta, run.call.tenant.policy.log
    ids = [result.id for result in response.results]
    shown = 0 if run.refused else request.shown
    captured = random.random() < settings.capture
    learns = bool(run.context.services.clicks.scopes)
    return LogEntry(
        request_id=response.request_id,
        tenant=meta.tenant,
        time=run.call.options.now.timestamp(),
        retention_days=settings.retention_days,
        pipeline=meta.pipeline,
        policy_version=meta.policy_version,
        query=request.query,
        ids=_with_digests(run, response) if learns else ids,
        locale=request.locale,
        attributes=_scope_first(run) if learns and request.attributes else request.attributes,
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
        experiment=exposure.logged(ids, shown=request.shown != 0) if exposure else None,
        capture=write_capture(request, run.call.options) if captured else None,
        features=await _features(run) if captured else None,
        campaigns=_campaigns(run, response) if run.state.campaigns else None,
        missing_pins=run.state.missing_pins,
    )


def _campaigns(run: Run, response: RankResponse) -> dict[str, str]:
    campaigns = run.state.campaigns
    page = (run.context.candidates[result.index] for result in response.results)
    return {str(item.id): campaigns[item] for item in page if item in campaigns}


def _with_digests(run: Run, response: RankResponse) -> list[Any]:
    """The page's ids, each paired with its item's digest if it is only an index."""
    items = [run.context.candidates[result.index] for result in response.results[:MAX_IDS]]
    return [item.id if item.has_id else [item.id, click_id(item)] for item in items]


def _scope_first(run: Run) -> dict[str, Any]:
    """The log keeps only the first attributes that fit, and clicks need those of their scope."""
    sent, query = run.call.request.attributes, run.call.request.query
    names = [
        name for scope in run.context.services.clicks.scopes for name in scope_names(scope, query)
    ]
    keys = [key for name in names for key in (name, name.partition(".")[0]) if key in sent]
    return dict.fromkeys(keys) | sent if keys else sent


async def _features(run: Run) -> bytes | None:
    """The scores and click statistics of this moment, which training could never recover."""
    pipeline = run.call.tenant.policy.pipelines[run.context.pipeline]
    if not (inputs := await pipeline.ltr_inputs(run.context)):
        return None
    return msgspec.json.encode(FeatureLog(FORMAT, pipeline.ltr_signature(), inputs.observed))
