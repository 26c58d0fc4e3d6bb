"""The stage interface: a ranking in, a ranking out."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable

from policies.config.references import Name, Place
from policies.items.ranking import Ranking
from policies.run.context import RunContext
from providers.schema import Settings


class Stage(Settings, ABC):
    type: str
    name: Name | None = None
    """What later stages, `meta.attempts` and explanations call it. Default: its type."""

    @property
    def label(self) -> str:
        return self.name or self.type

    @abstractmethod
    async def run(self, ranking: Ranking, context: RunContext) -> Ranking:
        """Return the same items, of which there is at least one, in a new order.

        The functions of `policies.ranking` keep their scores in step. A stage that has scores
        of its own leaves them in `context.state.stage_scores` for later stages.
        """

    def check_request(self, context: RunContext) -> None:
        """Raise `BadRequest` here, not in `run`: by then a provider may have been paid."""
        return

    def providers_used(self) -> Collection[str]:
        """The providers that are started for it."""
        return ()

    def providers_needed(self) -> Collection[str]:
        """Those of them without which the gateway is not ready to serve."""
        return self.providers_used()

    def mistakes(self, earlier: Collection[str]) -> Iterable[tuple[Place, str]]:
        """What is wrong with it, given the labels of the stages before it."""
        return ()

    def warn_of_missing(self, name: str, context: RunContext) -> None:
        context.state.warn_of_missing(f'stage "{self.label}"', name)
