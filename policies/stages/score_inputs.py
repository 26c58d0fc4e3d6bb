"""Builds the job that each provider of a `score` stage would get."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

from policies.expansion.rewriting import expand_query
from policies.items.fields import build_documents, present_fields
from policies.items.ranking import Ranking
from policies.request.search import User
from policies.run.context import RunContext
from policies.run.provider_calls import wait_for_model
from providers.base import Job
from providers.resilience.managed import ManagedProvider
from providers.text.language import SAMPLED_CHARACTERS, sample_text, spread_over
from providers.windows import WindowedJob, with_windows

MAX_LIKED_IN_PROMPT = 10


class ScoringInput(NamedTuple):
    """One provider's job, and the items that it covers: those that have text for it."""

    managed: ManagedProvider
    items: Ranking
    job: Job
    windowed: WindowedJob | None
    """Set if `job` holds the windows of long documents."""


async def build_inputs(
    items: Ranking,
    fields_by_provider: Mapping[str, tuple[str, ...]],
    context: RunContext,
    *,
    expand: int,
    max_tokens_per_doc: int | None,
    prompt: str | None,
) -> list[ScoringInput]:
    """Return an input for each provider that has something to read, in fallback order."""
    search, options = context.search, context.options
    limit = min(filter(None, (max_tokens_per_doc, options.max_tokens_per_doc)), default=None)
    jobs: dict[tuple[str, ...], tuple[Ranking, Job]] = {}
    for names in dict.fromkeys(fields_by_provider.values()):
        every = await build_documents(
            items, present_fields(context.candidates, names), context.maybe_yield
        )
        documents, query = list(filter(None, every)), search.query
        if expand and context.expansion:
            query = expand_query(search, context.expansion, expand, documents)
        job = Job(
            query,
            documents,
            context.state.deadline,
            context.tenant,
            options.background,
            max_tokens_per_doc=limit,
            context=_describe_user(search.user),
            prompt=prompt,
        )
        jobs[names] = list(compress(items, every)), job
    inputs = [
        await _adapt(context.services.providers[name], *jobs[names], context)
        for name, names in fields_by_provider.items()
        if jobs[names][0]
    ]
    for one in inputs:  # Waiting for a model moves the deadline.
        one.job.deadline = context.state.deadline
    return inputs


async def _adapt(
    managed: ManagedProvider, items: Ranking, job: Job, context: RunContext
) -> ScoringInput:
    """Add what this provider needs: the text's language, and windows over long documents."""
    if not managed.remote:
        texts = [
            " ".join([text[:SAMPLED_CHARACTERS] for _, text in one])
            for one in spread_over(job.documents)
        ]
        sample = sample_text(context.search.query, texts, context.search.locale)
        await wait_for_model(context, managed, sample)
        job = replace(job, sample=sample)
    room = managed.provider.window_tokens(job)
    windowed = await with_windows(job, room, context.maybe_yield) if room else None
    return ScoringInput(managed, items, windowed.job if windowed else job, windowed)


def _describe_user(user: User) -> str:
    liked = "; ".join(user.liked[:MAX_LIKED_IN_PROMPT])
    return f"{user.context}\nRecently liked: {liked}".lstrip() if user.liked else user.context
