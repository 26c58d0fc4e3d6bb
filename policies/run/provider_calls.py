"""How stages call providers on a run's behalf: under its deadline, budgets and privacy."""

import time
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from policies.run.context import RunContext
from providers.base import Job
from providers.resilience.calls import CallOptions
from providers.resilience.managed import ManagedProvider
from providers.text.language import TextSample, sample_text


def call_options(context: RunContext) -> CallOptions:
    attempts, arrived = context.state.attempts, context.options.arrived
    prepared = attempts[0][1].started if attempts else time.monotonic()
    return CallOptions(
        context.pipeline,
        context.budgets,
        context.cache_ttl_s,
        context.search.private,
        arrived,
        prepared_s=prepared - arrived,
    )


async def wait_for_model(context: RunContext, managed: ManagedProvider, sample: TextSample) -> None:
    """In a command, load the model that this text needs, with the clock stopped."""
    if context.services.waits_for_models and managed.ready:
        began = time.monotonic()
        await managed.provider.load_for(sample)
        waited = time.monotonic() - began
        context.state.deadline += waited
        context.state.loading_s += waited


async def embed(
    context: RunContext,
    stage: str,
    provider: str,
    texts: Sequence[str],
    model: str | None = None,
    *,
    query_first: bool = True,
) -> NDArray[np.float32] | None:
    """Embed each text as a unit vector. On failure, mark the run degraded and return None.

    If `model` is given, no other model's vectors will do. With `query_first`, the first text is
    the shopper's own, and its language is judged apart from the documents'.
    """
    managed, state = context.services.providers[provider], context.state
    query, documents = ("".join(texts[:1]), texts[1:]) if query_first else ("", texts)
    sample = sample_text(query, documents, context.search.locale)
    await wait_for_model(context, managed, sample)
    job = Job("", (), state.deadline, context.tenant, context.options.background, sample=sample)
    vectors, attempt = await managed.embed(texts, job, context.search.private, model)
    state.attempts.append((stage, attempt))
    state.warnings.update(dict.fromkeys(attempt.warnings))
    state.degraded |= vectors is None
    return vectors
