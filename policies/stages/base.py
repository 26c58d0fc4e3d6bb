"""The stage interface: a ranking in, a ranking out, and what the stage reads, costs and needs.

Other code asks a stage through these methods, and never tests for its type. To add a stage,
subclass `Stage` or `Reordering`, and list the class in `policies.pipeline.AnyStage`.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import ClassVar, Literal

from policies.config.references import Name, Place
from policies.items.fields import present_fields
from policies.items.ranking import Ranking
from policies.run.click_stats import ClickScope
from policies.run.context import RunContext
from providers.resilience.fallback import FallbackOrder
from providers.schema import Settings
from providers.settings import ProviderSettings


class Stage(Settings, ABC):
    type: str
    name: Name | None = None
    """What later stages, `meta.attempts` and explanations call it. Default: its type."""

    ltr_role: ClassVar[Literal["input", "model", "after"]] = "input"
    """Whether it feeds a learning-to-rank model, is that model, or belongs after it."""

    @property
    def label(self) -> str:
        return self.name or self.type

    @abstractmethod
    async def run(self, ranking: Ranking, context: RunContext) -> Ranking:
        """Return the same items, of which there is at least one, in a new order.

        The functions of `policies.items.ranking` keep their scores in step. A stage that has
        scores of its own leaves them in `context.state.stage_scores` for later stages.
        """

    def fields_read(self) -> Iterable[str]:
        """The candidates' fields that its settings name."""
        return self.scored_fields()

    def scored_fields(self) -> Sequence[str]:
        """The text fields that its settings choose for relevance scoring, most important first."""
        return ()

    def date_fields(self) -> Iterable[str]:
        """The fields that it reads as dates."""
        return ()

    def click_scopes(self) -> Iterable[ClickScope]:
        """The scopes under which it reads click statistics."""
        return ()

    def uses_expansion(self) -> bool:
        """Whether it reads the policy's query expansion model."""
        return False

    def providers_used(self) -> Collection[str]:
        """The providers that are started for it."""
        return ()

    def providers_needed(self) -> Collection[str]:
        """The providers without which the gateway is not ready to serve it."""
        return self.providers_used()

    def relevance_provider(self) -> str | None:
        """Its first choice of provider, if it scores relevance."""
        return None

    async def planned_jobs(self, ranking: Ranking, context: RunContext) -> FallbackOrder:
        """The jobs that `run` could pay for, in fallback order. Nothing is sent."""
        return ()

    def mistakes(self, earlier: Collection[str]) -> Iterable[tuple[Place, str]]:
        """What is wrong with its settings, given the labels of the stages before it."""
        return ()

    def provider_mistakes(
        self, earlier: Sequence["Stage"], providers: Mapping[str, ProviderSettings | None]
    ) -> Iterable[tuple[Place, str]]:
        """What is wrong, for this stage, with the providers of the stages before it."""
        return ()

    def check_request(self, context: RunContext) -> None:
        """Raise `BadRequest` if it cannot rank this request. In `run`, money may be spent."""
        return

    def prefetch(self, context: RunContext) -> None:
        """Ask, before any stage runs, for what `run` will read. It must not wait."""
        return

    def warn_of_missing(self, name: str, context: RunContext) -> None:
        context.state.warn_of_missing(f'stage "{self.label}"', name)

    def check_fields(self, names: Sequence[str], context: RunContext) -> list[str]:
        """Return the fields that some candidate has, and warn of the others."""
        found = present_fields(context.candidates, names)
        for name in names:
            if name not in found:
                self.warn_of_missing(name, context)
        return found
