"""The `ltr` stage: rank by a model that `train ltr` has made."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Annotated, Literal

from pydantic import AfterValidator, ValidationInfo

from policies.config.model_files import AS_DIGEST, from_path
from policies.config.references import Place, current_scope
from policies.items.ranking import Ranking, append_below, sort_by_score, without
from policies.ltr.features import Floats, embedded_texts
from policies.ltr.inputs import FeatureInputs, feature_inputs
from policies.ltr.model import RETRAIN, LtrModel
from policies.ltr.rankers import Network, Trees, sigmoid
from policies.run.click_stats import ClickScope, warn_of_no_clicks
from policies.run.context import RunContext
from policies.run.provider_calls import embed
from policies.stages.base import Stage
from policies.stages.reordering import Reordering, StageDeadline
from providers.settings import ProviderSettings, is_same_model


def _check_embedder(model: LtrModel | None, info: ValidationInfo) -> LtrModel | None:
    """A neural ranker needs the embedding model that it was trained with."""
    if model and isinstance(model.ranker, Network):
        wanted, providers = model.ranker.embeddings, current_scope(info).providers
        settings = providers.get(wanted.provider)
        if wanted.provider not in providers or (
            settings and not _has_model(settings, wanted.model)
        ):
            raise ValueError(
                f'it needs provider "{wanted.provider}" to be of type embedding, with model '
                f"{wanted.model}; set that in gateway.yaml, or {RETRAIN}"
            )
    return model


def _has_model(provider: ProviderSettings, model: str) -> bool:
    return any(is_same_model(model, one) for one in provider.models())


ModelPath = Annotated[
    LtrModel | None, from_path("ltr", LtrModel), AfterValidator(_check_embedder), AS_DIGEST
]


class Ltr(Reordering):
    """Ranks by a trained model, over earlier scores, fields, the user's attributes and clicks."""

    type: Literal["ltr"]
    model: ModelPath
    """The path of a file from `train ltr`. A new file there is loaded like any edit."""

    ltr_role = "model"

    def fields_read(self) -> Iterable[str]:
        return self.model.fields if self.model else ()

    def prefetch(self, context: RunContext) -> None:
        context.click_lookup(None)

    def click_scopes(self) -> Iterable[ClickScope]:
        return [None]

    def providers_used(self) -> Collection[str]:
        ranker = self.model and self.model.ranker
        return [ranker.embeddings.provider] if isinstance(ranker, Network) else []

    def mistakes(self, earlier: Collection[str]) -> Iterable[tuple[Place, str]]:
        for stage in self.model.stages if self.model else ():
            if stage not in earlier:
                advice = f"put that stage before this one, or {RETRAIN} for this pipeline"
                yield ("model",), f'it reads the scores of an earlier stage "{stage}"; {advice}'

    def provider_mistakes(
        self, earlier: Sequence[Stage], providers: Mapping[str, ProviderSettings | None]
    ) -> Iterable[tuple[Place, str]]:
        """Describe each earlier stage that scores with another model than the one in training."""
        first = {one.label: name for one in earlier if (name := one.relevance_provider())}
        for stage, trained_on in self.model.scorers.items() if self.model else ():
            settings = providers[first[stage]] if stage in first else None
            if settings and not _has_model(settings, trained_on):
                message = (
                    f'it was trained on the scores of {trained_on}, and stage "{stage}" asks '
                    f"{settings.models()[0]} first; put that model back, or {RETRAIN}"
                )
                yield ("model",), message

    async def reorder(
        self, ranking: Ranking, context: RunContext, deadline: StageDeadline
    ) -> Ranking | None:
        model = self.model
        if model is None or set(model.stages) - context.state.stage_scores.keys():
            return None  # A stage whose scores it reads gave none.
        if not _scores_match_training(model, context):
            message = f'stage "{self.label}" was trained on another model\'s scores; left out'
            context.state.warn("other_model", message)
            return None
        inputs = await feature_inputs(ranking, context.state.stage_scores, context)
        if inputs is None:
            warn_of_no_clicks(context.state)
        if inputs is None or not inputs.items:
            return None
        self.check_fields(model.fields, context)
        raw = await self._score(model, inputs, context, deadline)
        if raw is None:
            return None
        head = sort_by_score(inputs.items, sigmoid(raw).tolist())
        return append_below(head, without(ranking, head))

    async def _score(
        self, model: LtrModel, inputs: FeatureInputs, context: RunContext, deadline: StageDeadline
    ) -> Floats | None:
        for matrix in model.extractor.steps(inputs):  # noqa: B007
            await deadline.step()
        if isinstance(model.ranker, Trees):
            return model.ranker.score(matrix)
        wanted = model.ranker.embeddings
        texts = embedded_texts(inputs, wanted.fields)
        vectors = await embed(context, self.label, wanted.provider, texts, wanted.model)
        return None if vectors is None else model.ranker.score(matrix, vectors[:1], vectors[1:])


def _scores_match_training(model: LtrModel, context: RunContext) -> bool:
    """Whether the earlier stages scored with the same models as in training.

    Scores on another model's scale would be misread, also by way of a `blend`.
    """
    if not model.scorers:
        return not (model.stages and context.state.fell_back)
    given = context.state.stage_models
    return all(is_same_model(name, given.get(stage)) for stage, name in model.scorers.items())
