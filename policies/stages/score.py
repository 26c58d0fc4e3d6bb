"""The `score` stage: rank by what the first provider to answer says."""

import heapq
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from itertools import chain, compress, takewhile
from typing import Annotated, Literal, NamedTuple, cast

from pydantic import AfterValidator, NonNegativeInt, PositiveInt

from policies.config.references import Place, ProviderName, TextFile
from policies.expansion.rewriting import expanded
from policies.items.fields import TEXT_FIELDS, documents_of, present, require_any
from policies.items.identifiers import IDENTIFIER_FIELDS, exact_matches, move_matches_first
from policies.items.ranking import (
    INDEX,
    Ranking,
    append_below,
    reorder_keeping_scores,
    sort_by_score,
    without,
)
from policies.run.context import RunContext
from policies.run.provider_calls import call_options, wait_for_model
from policies.stages.base import Stage
from prompts.templates import check_template
from providers.base import Document, Job, Scores
from providers.resilience.managed import ManagedProvider
from providers.schema import OneOrMore, Several
from providers.settings import RemoteSettings
from providers.text.language import SAMPLED_CHARACTERS, sample_text, spread_over
from providers.windows import WindowedJob, with_windows

LIKED_ITEMS_TOLD = 10


def _template(source: str) -> str:
    check_template(source)
    return source


class ScoringInput(NamedTuple):
    """The items that have text in some fields, and the job of scoring them."""

    items: Ranking
    job: Job
    windowed: WindowedJob | None = None
    """Set if `job` holds the windows of long documents."""


class Score(Stage):
    """Ranks by the first provider that answers in time."""

    type: Literal["score"]
    providers: OneOrMore[ProviderName]
    """The fallback order."""
    fields: OneOrMore[str] | None = None
    """What providers read, most important first. Default: title, name, text and description."""
    depth: PositiveInt | None = None
    """Score only the current top N; the rest follow in their order."""
    max_tokens_per_doc: PositiveInt | None = None
    """Cut longer documents, keeping their leading fields."""
    identifier_fields: Several[str] = IDENTIFIER_FIELDS
    """A query with a digit that equals one of these puts that item first. None is sent on."""
    expand: NonNegativeInt = 0
    """Add up to N learned expansions to a query that has words which no candidate has."""
    max_lift: NonNegativeInt | None = None
    """How many places an LLM may raise an item. Default: any number."""
    prompt: Annotated[str, AfterValidator(_template)] | None = None
    """Your own Jinja template for an LLM's prompt."""
    prompt_file: Annotated[TextFile, AfterValidator(_template)] | None = None
    """A file that holds such a template."""

    def providers_used(self) -> Collection[str]:
        return self.providers

    def mistakes(self, earlier: Collection[str]) -> Iterable[tuple[Place, str]]:
        if self.prompt and self.prompt_file:
            yield ("prompt_file",), "give prompt or prompt_file, not both"
        for position, name in enumerate(self.providers):
            if name in self.providers[:position]:
                yield ("providers", position), f'"{name}" is listed twice; to retry, set `retries`'

    def check_request(self, context: RunContext) -> None:
        if context.search.query.strip():
            require_any(context.candidates, _each_once(self._wanted(context)), self.label)

    async def run(self, ranking: Ranking, context: RunContext) -> Ranking:
        query, names = context.search.query, self.identifier_fields
        matches = await exact_matches(query, ranking, names, context.maybe_yield)
        ranking = await self._score(ranking, context)
        for item in matches:
            item.exact_match = True
        ranking = move_matches_first(ranking)
        for item in matches:
            item.score = item.relevance = 1.0
            context.state.stage_scores.get(self.label, {})[item.index] = 1.0
        return ranking

    async def _score(self, ranking: Ranking, context: RunContext) -> Ranking:
        order = await self.offers(ranking, context)
        if not order:
            return ranking

        terms = call_options(context)
        scoring = await context.services.scorer.score(
            [(managed, offer.job) for managed, offer in order], terms
        )
        managed, offer = order[scoring.choice or 0]
        state = context.state
        state.attempts += [(self.label, attempt) for attempt in scoring.attempts]
        state.warnings.update(dict.fromkeys(scoring.warnings))
        state.cache_hits += scoring.cache_hits
        state.cache_misses += len(offer.job.documents) - scoring.cache_hits
        if scoring.scores is None:
            state.degraded = True
            # Text that no model reads is no outage: the engine's order is the right answer.
            state.unscored |= len(scoring.warnings) < len(order)
            return ranking
        state.degraded |= scoring.choice != 0 or scoring.scores.partial
        state.model = managed.provider.model_for(offer.job.sample)
        usual = managed.settings.models()[0]
        context.state.stage_models[self.label] = model = state.model or usual
        if managed.name != self.providers[0] or model != usual:
            context.state.fell_back.add(self.label)
        scores = offer.windowed.pool(scoring.scores) if offer.windowed else scoring.scores
        return self._rank(ranking, offer.items, scores, managed, context)

    async def offers(
        self, ranking: Ranking, context: RunContext
    ) -> list[tuple[ManagedProvider, ScoringInput]]:
        """The providers that have something to read, in fallback order."""
        if not context.search.query.strip():
            return []
        managed_providers = [context.services.providers[name] for name in self.providers]
        head = ranking[: self.depth]
        wanted = self._wanted(context)
        found = present(context.candidates, _each_once(wanted))
        for name in context.options.fields or self.fields or ():
            if name not in found:
                self.warn_of_missing(name, context)
        offers = {
            names: await self._offer(head, [name for name in names if name in found], context)
            for names in dict.fromkeys(wanted)
        }
        order = [
            (managed, await _fitted(offers[names], managed, context))
            for managed, names in zip(managed_providers, wanted, strict=True)
            if offers[names].items
        ]
        for _, offer in order:  # Waiting for a model moves the deadline.
            offer.job.deadline = context.state.deadline
        return order

    def _wanted(self, context: RunContext) -> list[tuple[str, ...]]:
        """The fields that each provider reads."""
        chosen, managed_providers = (
            context.options.fields or self.fields,
            context.services.providers,
        )
        return [
            tuple(chosen or managed_providers[name].provider.fields or TEXT_FIELDS)
            for name in self.providers
        ]

    async def _offer(
        self, items: Ranking, names: Sequence[str], context: RunContext
    ) -> ScoringInput:
        documents: Sequence[Document] = await documents_of(items, names, context.maybe_yield)
        if not all(documents):
            every = list(documents)
            items, documents = list(compress(items, every)), list(filter(None, every))
        limits = filter(None, (self.max_tokens_per_doc, context.options.max_tokens_per_doc))
        query = context.search.query
        if self.expand and context.expansion:
            query = expanded(context.search, context.expansion, self.expand, documents)
        job = Job(
            query,
            documents,
            context.state.deadline,
            context.tenant,
            context.options.background,
            max_tokens_per_doc=min(limits, default=None),
            context=_about_user(context),
            prompt=self.prompt or self.prompt_file,
        )
        return ScoringInput(items, job)

    def _rank(
        self,
        ranking: Ranking,
        offered: Ranking,
        scores: Scores,
        managed: ManagedProvider,
        context: RunContext,
    ) -> Ranking:
        state = context.state
        state.provider = managed.name
        state.truncated.update(offered[position].index for position in scores.truncated)
        state.warnings.update(dict.fromkeys(scores.warnings))
        scored, values = offered, cast(list[float], scores.values)
        if scores.partial:
            reached = [value is not None for value in scores.values]
            if not managed.provider.orders_only:
                # A cached score from further down must not lift its item over unscored ones.
                reached = list(takewhile(bool, reached))
            scored, values = list(compress(offered, reached)), list(compress(values, reached))
        if len(scored) < len(offered):
            message = f"{managed.name} scored {len(scored)} of {len(offered)} candidates"
            state.warn("partial", f"{message}; the rest follow in their order")
        context.state.stage_scores[self.label] = dict(zip(map(INDEX, scored), values, strict=True))
        rest = without(ranking, scored)
        if managed.provider.orders_only:
            return reorder_keeping_scores(ranking, self._ordered(scored, values) + rest)
        provider = managed.name
        for item, value in zip(scored, values, strict=True):
            item.relevance = value
            item.provider = provider
        best_first, floor = sort_by_score(scored, values), managed.provider.noise_floor
        if floor and best_first and cast(float, best_first[-1].score) < floor:
            noise = [item for item, value in zip(scored, values, strict=True) if value < floor]
            best_first = reorder_keeping_scores(best_first, best_first[: -len(noise)] + noise)
        return append_below(best_first, rest)

    def _ordered(self, items: Ranking, values: list[float]) -> Ranking:
        """Best first, except that no item rises more than `max_lift` places."""
        waiting = [(-values[place], place, item) for place, item in enumerate(items)]
        reach = len(waiting) if self.max_lift is None else self.max_lift
        eligible = sorted(waiting[:reach])
        ordered = [heapq.heappushpop(eligible, entry) for entry in waiting[reach:]]
        return [item for _, _, item in ordered + sorted(eligible)]


async def _fitted(
    offer: ScoringInput, managed: ManagedProvider, context: RunContext
) -> ScoringInput:
    """The offer with what this provider needs: the text's language, and long documents' windows."""
    job = offer.job
    if not isinstance(managed.settings, RemoteSettings):
        texts = [
            " ".join([text[:SAMPLED_CHARACTERS] for _, text in one])
            for one in spread_over(job.documents)
        ]
        sample = sample_text(context.search.query, texts, context.search.locale)
        await wait_for_model(context, managed, sample)
        job = replace(job, language=sample.language, sample=sample)
    room = managed.provider.window_tokens(job)
    windowed = await with_windows(job, room, context.maybe_yield) if room else None
    return ScoringInput(offer.items, windowed.job if windowed else job, windowed)


def _each_once(lists: Iterable[Sequence[str]]) -> list[str]:
    return list(dict.fromkeys(chain.from_iterable(lists)))


def _about_user(context: RunContext) -> str:
    user = context.search.user
    if not user.liked:
        return user.context
    return f"{user.context}\nRecently liked: {'; '.join(user.liked[:LIKED_ITEMS_TOLD])}".lstrip()
