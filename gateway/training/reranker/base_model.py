"""The model that training starts from, and the searches as that model reads them in serving."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import cast

from gateway.environment.errors import UsageError
from gateway.environment.terminal import with_progress
from gateway.evaluation.offline import OfflineTenant
from gateway.training.reranker.rankings import call_for, running
from gateway.training.reranker.searches import Search
from policies.errors import BadRequest
from policies.ranker import Tenant, new_context
from policies.run.state import RunState
from policies.stages.score import Score
from providers.errors import LanguageUnsupported
from providers.local.cross_encoder import CrossEncoder, LocalSettings
from providers.local.files import SAFETENSORS, ModelFiles, find_model
from providers.local.inputs import ModelInput

BASE = "(base)"
UNREADABLE = "the base model cannot read its language"
MAX_UNREADABLE = 1 / 3
"""The share of the searches that a base may be unable to read."""

Inputs = dict[int, list[ModelInput]]
"""By a candidate's `index`, the query with its text, or with each window of a long text."""


@dataclass
class BaseModel:
    source: str
    files: ModelFiles
    inputs: dict[Search, Inputs] = field(default_factory=dict)
    left_out: Counter[str] = field(default_factory=Counter)
    """The other searches, by the reason."""
    fields: Counter[str] = field(default_factory=Counter)
    """How many documents have text in each field."""


async def choose_base(
    tenant: OfflineTenant, stage: Score, asked_for: str | None, searches: Sequence[Search]
) -> BaseModel:
    """By default the English model of `local`, or for other languages its multilingual one."""
    multilingual = LocalSettings.multilingual_model
    for source in [asked_for] if asked_for else [LocalSettings.english_model, multilingual]:
        base = await _read_with(tenant, stage, source, searches)
        unread = base.left_out[UNREADABLE]
        if unread <= MAX_UNREADABLE * (unread + len(base.inputs)):
            return base
    advice = "name a base that can" if source == multilingual else f"try --base {multilingual}"
    raise UsageError(
        f"{source} cannot read the language of {unread:,} of the {len(searches):,} searches, "
        f"and serving would pass over it for them; {advice}."
    )


async def _read_with(
    offline: OfflineTenant, stage: Score, source: str, searches: Sequence[Search]
) -> BaseModel:
    stage = stage.model_copy(update={"providers": (BASE,), "depth": None})
    async with running(offline, {BASE: [stage]}, {BASE: source}) as tenant:
        if failure := tenant.services.providers[BASE].start_failure:
            raise UsageError(f"--base: {failure}")
        files = find_model(source, None)
        if files.weights.name != SAFETENSORS:
            raise UsageError(
                f"--base: {source} runs from an ONNX export, which cannot be trained; "
                f"name a BERT or XLM-RoBERTa cross-encoder that has {SAFETENSORS}"
            )
        base = BaseModel(source, files)
        for search in with_progress(searches, "Reading"):
            try:
                base.inputs[search] = await _encode(tenant, stage, search, base.fields)
            except BadRequest as error:
                base.left_out[str(error)] += 1
            except LanguageUnsupported:
                base.left_out[UNREADABLE] += 1
        return base


async def _encode(tenant: Tenant, stage: Score, search: Search, fields: Counter[str]) -> Inputs:
    context = new_context(call_for(tenant, search), BASE, RunState())
    tenant.policy.pipelines[BASE].check_request(context)
    for managed, items, job, _ in await stage.inputs(list(context.candidates), context):
        model = cast(CrossEncoder, managed.provider.for_text(job.sample))
        fields.update(name for document in job.documents for name, _ in document)
        pairs = model.encode(job, job.documents)
        return dict(zip([item.index for item in items], pairs, strict=True))
    raise BadRequest("its query is blank, or no candidate has text")
