"""Builds the job of a provider that takes whole candidates: ids, typed fields and scores."""

from collections.abc import Sequence
from operator import attrgetter
from typing import Any

from policies.expansion.rewriting import expand_query
from policies.items.fields import ABSENT, build_documents, lookup, present_fields
from policies.items.ranking import Ranking
from policies.request.search import SearchRequest
from policies.run.context import RunContext
from policies.stages.score_inputs import ScoringInput
from providers.base import Candidate, Document, Job, candidate_json
from providers.resilience.managed import ManagedProvider

ENCODED_AT_ONCE = 256


async def candidate_input(
    managed: ManagedProvider,
    items: Ranking,
    names: Sequence[str],
    context: RunContext,
    *,
    expand: int,
    max_tokens_per_doc: int | None,
) -> ScoringInput:
    """Every item is sent, even one with none of the fields: the scorer may know it by its id."""
    search, options = context.search, context.options
    names, query = present_fields(items, names), search.query
    if expand and context.expansion:
        texts = await build_documents(items, names, context.maybe_yield)
        query = expand_query(search, context.expansion, expand, list(filter(None, texts)))
    documents: list[Document] = []
    for first in range(0, len(items), ENCODED_AT_ONCE):
        candidates = _candidates(items[first : first + ENCODED_AT_ONCE], names)
        documents += [(("candidate", line),) for line in candidate_json(candidates)]
        await context.maybe_yield()
    limits = filter(None, (max_tokens_per_doc, options.max_tokens_per_doc))
    job = Job(
        query,
        documents,
        context.state.deadline,
        context.tenant,
        options.background,
        max_tokens_per_doc=min(limits, default=None),
        request=_parts_of(search, managed.provider.send or ()),
    )
    return ScoringInput(managed, items, job, None)


def _candidates(items: Ranking, names: Sequence[str]) -> list[Candidate]:
    candidates = [
        Candidate(item.id, {"text": item.fields["text"]} if item.plain else {}, item.first_score)
        for item in items
    ]
    for name in names:
        read = lookup if "." in name else dict.get
        for item, candidate in zip(items, candidates, strict=True):
            if (value := read(item.fields, name, ABSENT)) is not ABSENT:
                candidate.fields[name] = value
    return candidates


def _parts_of(search: SearchRequest, paths: Sequence[str]) -> dict[str, Any]:
    """The named parts of the request, nested as they were sent."""
    parts: dict[str, Any] = {}
    for path in paths:
        parent, _, key = path.rpartition(".")
        (parts.setdefault(parent, {}) if parent else parts)[key] = attrgetter(path)(search)
    return parts
