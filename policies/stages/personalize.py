"""The `personalize` stage: the user's taste decides among the relevant results."""

from collections.abc import Collection, Iterable
from typing import Annotated, Literal

from pydantic import Field

from policies.config.references import EmbedderName
from policies.items.fields import TEXT_FIELDS, require_any
from policies.items.ranking import Ranking, reorder_keeping_scores
from policies.request.search import User
from policies.run.context import RunContext
from policies.run.provider_calls import embed
from policies.stages.reordering import Reordering, StageDeadline, current_scores, min_max_scale
from policies.stages.similarity import Vectors
from providers.schema import OneOrMore

MAX_PROFILE_TEXT_LENGTH = 1000
MAX_LIKED_READ = 10
LIKE_DECAY = 0.95
"""A liked item's weight, relative to the one that was liked after it."""
CLEAR_PREFERENCE = 0.1
"""A gap between cosines that earns the whole weight. Smaller gaps may be noise, and earn less."""


class Personalize(Reordering):
    """Lets relevant items trade places by their likeness to `user.context` and `user.liked`."""

    type: Literal["personalize"]
    weight: Annotated[float, Field(ge=0, le=1)] = 0.4
    """The share of taste against the order so far."""
    threshold: Annotated[float, Field(ge=0, le=1)] = 0.7
    """How relevant an item must be to move, where the most relevant is 1 and the least 0."""
    fields: OneOrMore[str] = TEXT_FIELDS
    """The text that describes an item."""
    depth: Annotated[int, Field(ge=2, le=1000)] = 50
    """Only the current top N can move."""
    provider: EmbedderName = Field("embedding", validate_default=True)
    """A provider of type embedding."""

    def fields_read(self) -> Iterable[str]:
        return self.fields

    def providers_used(self) -> Collection[str]:
        return [self.provider]

    def check_request(self, context: RunContext) -> None:
        if any(_profile(context.search.user)):
            require_any(context.candidates, self.fields, self.label)

    async def reorder(
        self, ranking: Ranking, context: RunContext, deadline: StageDeadline
    ) -> Ranking | None:
        about, liked = _profile(context.search.user)
        if not about and not liked:
            return None
        places = self._relevant_places(ranking)
        texts = await deadline.texts_to_embed([ranking[place] for place in places], self.fields)
        places = [place for place, text in zip(places, texts, strict=True) if text]
        if len(places) < 2:
            return None
        # If no provider scored relevance, the embedding model judges that too.
        unjudged = ranking[places[0]].relevance is None
        query = _non_blank([context.search.query]) if unjudged else []

        asked = [*query, *about, *liked]
        vectors = await embed(context, self.label, self.provider, [*asked, *filter(None, texts)])
        if vectors is None:
            return None
        cosines = vectors[: len(asked)] @ vectors[len(asked) :].T
        tastes = dict(zip(places, _tastes(cosines[len(query) :], bool(about)), strict=True))
        if query:
            fits = zip(places, min_max_scale(cosines[0].clip(0).tolist()), strict=True)
            places = [place for place, fit in fits if fit >= self.threshold]
        return self._swap_by_taste(ranking, {place: tastes[place] for place in places})

    def _relevant_places(self, ranking: Ranking) -> list[int]:
        places = range(min(len(ranking), self.depth))
        if all(item.relevance is None for item in ranking):
            return list(places)
        fits = min_max_scale([item.relevance or 0.0 for item in ranking])
        return [place for place in places if fits[place] >= self.threshold]

    def _swap_by_taste(self, ranking: Ranking, tastes: dict[int, float]) -> Ranking:
        """Reorder the items at these places among themselves, so that no other item moves."""
        so_far = current_scores(ranking)
        span = max(max(tastes.values()) - min(tastes.values()), CLEAR_PREFERENCE)
        best_first = sorted(
            tastes,
            key=lambda place: (
                (1 - self.weight) * so_far[place] + self.weight * tastes[place] / span
            ),
            reverse=True,
        )
        traded = list(ranking)
        for place, source in zip(tastes, best_first, strict=True):
            traded[place] = ranking[source]
        return reorder_keeping_scores(ranking, traded)


def _profile(user: User) -> tuple[list[str], list[str]]:
    """The user's context and liked items, as texts to embed."""
    return _non_blank([user.context]), _non_blank(user.liked[:MAX_LIKED_READ])


def _non_blank(texts: list[str]) -> list[str]:
    return [text[:MAX_PROFILE_TEXT_LENGTH] for text in texts if text.strip()]


def _tastes(cosines: Vectors, with_context: bool) -> list[float]:
    """For each item, the mean of its likeness to the context and to the nearest liked item.

    The rows are the context, if there is one, and then the liked items.
    """
    rows: list[list[float]] = cosines.tolist()
    parts = [rows.pop(0)] if with_context else []
    if rows:
        faded = [[cosine * LIKE_DECAY**age for cosine in row] for age, row in enumerate(rows)]
        parts.append([max(column) for column in zip(*faded, strict=True)])
    return [sum(column) / len(parts) for column in zip(*parts, strict=True)]
