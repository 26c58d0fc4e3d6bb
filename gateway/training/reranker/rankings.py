"""Ranks searches through the gateway's own pipelines, and keeps what was paid for."""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import msgspec

from gateway.evaluation.cost import CostCap
from gateway.evaluation.offline import OfflineTenant
from gateway.evaluation.runner import describe_fault
from gateway.storage.captures import write_capture
from gateway.training.reranker.searches import ByIndex, Search
from policies.errors import BadRequest
from policies.pipeline import Pipeline
from policies.policy import CacheSettings, LogSettings
from policies.ranker import RankCall, Tenant, run_pipeline
from policies.run.click_stats import NoClicks
from policies.run.context import RunOptions
from policies.run.state import RunState
from policies.stages.base import Stage
from providers.local.artifact_cache import digest
from providers.local.cross_encoder import LocalSettings

DEADLINE_MS = 600_000
CACHE_TTL_S = 86_400
"""So that a teacher which the pipeline also uses is paid once."""
JOURNAL_FOLDER = "training"


class Ranked(msgspec.Struct, array_like=True):
    orders: list[list[int]]
    """The candidates' `index`, best first, after each stage."""
    scores: dict[str, ByIndex]
    """By stage."""


@asynccontextmanager
async def running(
    tenant: OfflineTenant, pipelines: Mapping[str, Sequence[Stage]], models: Mapping[str, str]
) -> AsyncIterator[Tenant]:
    """Start the tenant with only these pipelines, and a `local` provider for each of `models`.

    It has no rules, which would hide what the models do, and no clicks, which labels may be from.
    """
    added = {name: LocalSettings(type="local", model=model) for name, model in models.items()}
    settings = tenant.config.settings
    settings = settings.model_copy(update={"providers": settings.providers | added})
    only = {
        "pipelines": {
            name: Pipeline.model_construct(stages=cast(Any, tuple(stages)), deadline_ms=DEADLINE_MS)
            for name, stages in pipelines.items()
        },
        "rules": (),
        "experiments": (),
        "log": LogSettings(),
        "cache": CacheSettings(ttl_s=CACHE_TTL_S),
    }
    config, policy = (
        replace(tenant.config, settings=settings),
        tenant.policy.model_copy(update=only),
    )
    async with replace(tenant, config=config, policy=policy).running() as started:
        yield replace(started, services=replace(started.services, clicks=NoClicks()))


def call_for(tenant: Tenant, search: Search) -> RankCall:
    """The search as a call that arrives now, without the deadline that it once had."""
    request, sent = search.request.model_copy(update={"deadline_ms": None}), search.options
    options = RunOptions(fields=sent.fields, max_tokens_per_doc=sent.max_tokens_per_doc)
    return RankCall(tenant, request, options)


async def rank(
    tenant: Tenant, pipeline: str, search: Search, state: RunState | None = None
) -> Ranked | str:
    """Rank a search, or return why that was degraded.

    A fallback's answer counts only in place of a provider that has not started, such as the model
    that is about to be trained.
    """
    state = state or RunState()
    try:
        await run_pipeline(call_for(tenant, search), pipeline, state)
    except BadRequest as error:
        return str(error)
    providers = tenant.services.providers
    failed = [one.provider for _, one in state.attempts if one.outcome not in ("ok", "cached")]
    is_usual = failed and not state.unscored and not any(providers[name].ready for name in failed)
    if not is_usual and (fault := describe_fault(state)):
        return fault
    orders = [[item.index for item in ranking] for ranking, _ in state.history[1:]]
    return Ranked(orders, {stage: dict(own) for stage, own in state.stage_scores.items()})


class Journal:
    """One pipeline's rankings, appended to a file as they come, so that none is paid for twice.

    The file holds digests and numbers, and no text.
    """

    def __init__(self, tenant: Tenant, pipeline: str, data: Path) -> None:
        self._tenant, self._pipeline = tenant, pipeline
        stages, expansion = tenant.policy.pipelines[pipeline], tenant.policy.expansion_model
        used = [tenant.services.providers[name] for name in sorted(stages.providers_used())]
        models = [(one.fingerprint, one.provider.revision, one.ready) for one in used]
        name = digest(tenant.name, stages.model_dump_json(), models, expansion and expansion.digest)
        self._path = data / JOURNAL_FOLDER / f"{name}.jsonl"
        self._known: dict[str, Ranked] = {}
        for line in self._path.read_bytes().splitlines() if self._path.exists() else ():
            with suppress(msgspec.DecodeError):  # A crash can cut a line short.
                self._known |= msgspec.json.decode(line, type=dict[str, Ranked])

    def unpaid(self, searches: Sequence[Search]) -> list[tuple[RankCall, str]]:
        """The runs that ranking these searches would take."""
        missing = {key: one for one in searches if (key := _key(one)) not in self._known}
        return [(call_for(self._tenant, one), self._pipeline) for one in missing.values()]

    async def rank(self, search: Search, cost_cap: CostCap) -> Ranked | str:
        if known := self._known.get(key := _key(search)):
            return known
        ranked = await rank(self._tenant, self._pipeline, search, state := RunState())
        if isinstance(ranked, Ranked):
            self._known[key] = ranked
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with self._path.open("ab") as file:
                file.write(b"\n" + msgspec.json.encode({key: ranked}))
        cost_cap.charge(state.cost_usd)  # Last, as it may stop the command.
        return ranked


def _key(search: Search) -> str:
    return digest(write_capture(search.request, search.options))
