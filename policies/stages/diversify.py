"""The `diversify` stage: maximal marginal relevance."""

from collections.abc import Collection, Iterable
from itertools import takewhile
from typing import Annotated, Literal

from pydantic import Field, PositiveInt

from policies.config.references import EmbedderName
from policies.items.fields import TEXT_FIELDS, any_plain, require_any
from policies.items.ranking import Ranking, reorder_keeping_scores
from policies.run.context import RunContext
from policies.run.provider_calls import embed
from policies.stages.reordering import Reordering, StageDeadline, current_scores
from policies.stages.similarity import (
    FieldSimilarity,
    Similarity,
    VectorSimilarity,
    embedding_size,
    select_by_mmr,
)
from providers.schema import OneOrMore

DEFAULT_EMBEDDED_DEPTH = 100
MIN_ITEMS = 3
"""The first item always stays, so two have only one order."""
HALF_RELEVANCE_RANK = 60
"""Cross-encoders give dozens of items 0.99, in an order that still means something. So an item's
place counts too: this many places down, it is worth half of its score."""


class Diversify(Reordering):
    """Fills the top with items that are relevant and unlike those above them."""

    type: Literal["diversify"]
    relevance_weight: Annotated[float, Field(ge=0, le=1)] = 0.7
    """1 leaves the order as it is; 0 seeks nothing but variety."""
    fields: OneOrMore[str] | None = None
    """Items are alike where these agree, such as brand or category. No model is used then."""
    positions: Annotated[int, Field(ge=2, le=1000)] = 50
    """How many positions from the top to fill; the other items follow in their order."""
    depth: PositiveInt | None = None
    """Choose among the current top N. Default: all, or 100 where the model must embed them."""
    provider: EmbedderName | None = Field("embedding", validate_default=True)
    """Embeds the candidates when they bring no embeddings. null loads no model."""

    ltr_role = "after"

    def fields_read(self) -> Iterable[str]:
        return self.fields or ()

    def providers_used(self) -> Collection[str]:
        return [self.provider] if self.provider and not self.fields else []

    def providers_needed(self) -> Collection[str]:
        return ()  # The candidates may bring their own embeddings.

    def check_request(self, context: RunContext) -> None:
        sent = context.candidates
        if not embedding_size(sent) and (self.fields or (self.provider and len(sent) >= MIN_ITEMS)):
            require_any(sent, self.fields or TEXT_FIELDS, self.label)

    async def reorder(
        self, ranking: Ranking, context: RunContext, deadline: StageDeadline
    ) -> Ranking | None:
        relevance = self._relevance_of_contenders(ranking)
        measures = await self._measures(ranking[: len(relevance)], context, deadline)
        if not measures:
            return None
        del relevance[len(measures[0].known) :]
        top = await select_by_mmr(
            relevance, measures, self.relevance_weight, self.positions, deadline
        )
        taken = set(top)
        rest = [item for position, item in enumerate(ranking) if position not in taken]
        return reorder_keeping_scores(ranking, [ranking[position] for position in top] + rest)

    def _relevance_of_contenders(self, ranking: Ranking) -> list[float]:
        """The relevance of the items that could be chosen.

        It omits those that would lose even if all of the top items were duplicates.
        """
        scores = current_scores(ranking)[: self.depth]
        relevance = [
            score / (1 + place / HALF_RELEVANCE_RANK) for place, score in enumerate(scores)
        ]
        weight = self.relevance_weight
        least = weight * relevance[: self.positions][-1] - (1 - weight)
        return list(takewhile(lambda value: weight * value >= least, relevance))

    async def _measures(
        self, items: Ranking, context: RunContext, deadline: StageDeadline
    ) -> list[Similarity]:
        measures: list[Similarity] = []
        if size := embedding_size(context.candidates):
            measures.append(await VectorSimilarity.as_sent(items, size, deadline))
        if self.fields:
            found = self.check_fields(self.fields, context)
            if set(self.fields) & set(TEXT_FIELDS) and "text" not in found and any_plain(items):
                found.append("text")
            if found:
                measures.append(await FieldSimilarity.of(items, found, deadline))
        if measures or self.fields or len(items) < MIN_ITEMS:
            return measures
        if not self.provider:
            self.warn_of_missing("embedding", context)
            return []
        texts = await deadline.texts_to_embed(
            items[: self.depth or DEFAULT_EMBEDDED_DEPTH], TEXT_FIELDS
        )
        vectors = await embed(context, self.label, self.provider, texts, query_first=False)
        if vectors is None:
            return []
        vectors[[not text for text in texts]] = 0
        return [VectorSimilarity(vectors)]
