"""The `score` stage: rank by what the first provider to answer says."""

import heapq
from collections.abc import Collection, Iterable, Sequence
from itertools import chain, compress, takewhile
from typing import Annotated, Literal, cast

from pydantic import AfterValidator, NonNegativeInt, PositiveInt

from policies.config.references import Place, ProviderName, TextFile
from policies.items.fields import TEXT_FIELDS, require_any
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
from policies.run.provider_calls import call_options
from policies.stages.base import Stage
from policies.stages.candidate_inputs import candidate_input
from policies.stages.score_inputs import ScoringInput, build_inputs
from prompts.templates import check_template
from providers.base import Scores
from providers.resilience.fallback import FallbackOrder, FallbackResult
from providers.schema import OneOrMore, Several


def _template(source: str) -> str:
    check_template(source)
    return source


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

    def fields_read(self) -> Iterable[str]:
        is_default = self.identifier_fields == IDENTIFIER_FIELDS
        return chain(self.scored_fields(), () if is_default else self.identifier_fields)

    def scored_fields(self) -> Sequence[str]:
        return self.fields or ()

    def uses_expansion(self) -> bool:
        return self.expand > 0

    def providers_used(self) -> Collection[str]:
        return self.providers

    def relevance_provider(self) -> str:
        return self.providers[0]

    async def planned_jobs(self, ranking: Ranking, context: RunContext) -> FallbackOrder:
        return [(one.managed, one.job) for one in await self.inputs(ranking, context)]

    def mistakes(self, earlier: Collection[str]) -> Iterable[tuple[Place, str]]:
        if self.prompt and self.prompt_file:
            yield ("prompt_file",), "give prompt or prompt_file, not both"
        for position, name in enumerate(self.providers):
            if name in self.providers[:position]:
                yield ("providers", position), f'"{name}" is listed twice; to retry, set `retries`'

    def check_request(self, context: RunContext) -> None:
        if context.search.query.strip():
            names = chain.from_iterable(self._fields_by_provider(context).values())
            require_any(context.candidates, list(dict.fromkeys(names)), self.label)

    async def run(self, ranking: Ranking, context: RunContext) -> Ranking:
        query, names = context.search.query, self.identifier_fields
        matches = await exact_matches(query, ranking, names, context.maybe_yield)
        if inputs := await self.inputs(ranking, context):
            order = [(one.managed, one.job) for one in inputs]
            result = await context.services.scorer.score(order, call_options(context))
            self._record(result, inputs, context)
            if result.scores:
                ranking = self._rank(ranking, inputs[result.choice or 0], result.scores, context)
        for item in matches:
            item.exact_match = True
        ranking = move_matches_first(ranking)
        for item in matches:
            item.score = context.state.stage_scores.get(self.label, {})[item.index] = 1.0
        for item in takewhile(lambda item: item.exact_match, ranking):  # An earlier stage's too.
            item.relevance = 1.0
        return ranking

    def _fields_by_provider(self, context: RunContext) -> dict[str, tuple[str, ...]]:
        chosen, providers = context.options.fields or self.fields, context.services.providers
        return {
            name: tuple(chosen or providers[name].provider.fields or TEXT_FIELDS)
            for name in self.providers
        }

    async def inputs(self, ranking: Ranking, context: RunContext) -> list[ScoringInput]:
        if not context.search.query.strip():
            return []
        self.check_fields(context.options.fields or self.fields or (), context)
        items, fields = ranking[: self.depth], self._fields_by_provider(context)
        providers, expand, limit = context.services.providers, self.expand, self.max_tokens_per_doc
        whole = [
            await candidate_input(
                providers[name],
                items,
                fields.pop(name),
                context,
                expand=expand,
                max_tokens_per_doc=limit,
            )
            for name in self.providers
            if items and providers[name].provider.send is not None
        ]
        prompt = self.prompt or self.prompt_file
        inputs = await build_inputs(
            items, fields, context, expand=expand, max_tokens_per_doc=limit, prompt=prompt
        )
        if not whole:
            return inputs
        for one in whole:  # Waiting for a model moves the deadline.
            one.job.deadline = context.state.deadline
        return sorted(inputs + whole, key=lambda one: self.providers.index(one.managed.name))

    def _record(
        self, result: FallbackResult, inputs: list[ScoringInput], context: RunContext
    ) -> None:
        """Note in the run's state which providers were tried, and which model answered."""
        state, (managed, _, job, _) = context.state, inputs[result.choice or 0]
        state.attempts += [(self.label, attempt) for attempt in result.attempts]
        state.warnings.update(dict.fromkeys(result.warnings))
        hits = result.scores.cache_hits if result.scores else 0
        state.cache_hits += hits
        state.cache_misses += len(job.documents) - hits
        if result.scores is None:
            state.degraded = True
            # Text that no model reads is no outage: the engine's order is the right answer.
            state.unscored |= len(result.warnings) < len(inputs)
            return
        state.degraded |= result.choice != 0 or result.scores.partial
        state.provider, state.model = managed.name, managed.provider.for_text(job.sample).model
        usual = managed.settings.models()[0]
        state.stage_models[self.label] = model = state.model or usual
        if managed.name != self.providers[0] or model != usual:
            state.fell_back.add(self.label)

    def _rank(
        self, ranking: Ranking, answered: ScoringInput, scores: Scores, context: RunContext
    ) -> Ranking:
        """Put the scored items first, best first. The rest follow in their order."""
        state, (managed, sent, _, windowed) = context.state, answered
        scores = windowed.pool(scores) if windowed else scores
        state.truncated.update(sent[position].index for position in scores.truncated)
        state.warnings.update(dict.fromkeys(scores.warnings))
        scored, values = sent, cast(list[float], scores.values)
        if scores.partial:
            reached = [value is not None for value in scores.values]
            if not managed.provider.orders_only:
                # A cached score from further down must not lift its item over unscored ones.
                reached = list(takewhile(bool, reached))
            scored, values = list(compress(sent, reached)), list(compress(values, reached))
        if len(scored) < len(sent):
            message = f"{managed.name} scored {len(scored)} of {len(sent)} candidates"
            state.warn("partial", f"{message}; the rest follow in their order")
        state.stage_scores[self.label] = dict(zip(map(INDEX, scored), values, strict=True))
        rest = without(ranking, scored)
        if managed.provider.orders_only:
            return reorder_keeping_scores(ranking, self._sort_within_lift(scored, values) + rest)
        for item, value in zip(scored, values, strict=True):
            item.relevance, item.provider = value, managed.name
        best_first, floor = sort_by_score(scored, values), managed.provider.noise_floor
        if floor and best_first and cast(float, best_first[-1].score) < floor:
            # Scores below the noise floor tell nothing, so those items keep their earlier order.
            noise = [item for item, value in zip(scored, values, strict=True) if value < floor]
            best_first = reorder_keeping_scores(best_first, best_first[: -len(noise)] + noise)
        return append_below(best_first, rest)

    def _sort_within_lift(self, items: Ranking, values: list[float]) -> Ranking:
        """Sort best first, except that no item rises more than `max_lift` places."""
        waiting = [(-values[place], place, item) for place, item in enumerate(items)]
        reach = len(waiting) if self.max_lift is None else self.max_lift
        eligible = sorted(waiting[:reach])
        ordered = [heapq.heappushpop(eligible, entry) for entry in waiting[reach:]]
        return [item for _, _, item in ordered + sorted(eligible)]
