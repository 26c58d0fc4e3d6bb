"""The `ltr` stage: rank by a model that `train ltr` has made."""

from collections.abc import Collection, Iterable, Sequence
from pathlib import PurePath
from typing import Annotated, Literal

from pydantic import PlainSerializer, PlainValidator, ValidationInfo

from policies.context import Context
from policies.fields import present
from policies.language.references import Place, scope_of
from policies.ltr.features import Floats, embedded_texts
from policies.ltr.model import RETRAIN, Model
from policies.ltr.rankers import Network, Trees, sigmoid
from policies.ltr.scene import Scene, scene_of
from policies.model_files import is_unread
from policies.ranking import Ranking, by_score, stacked, without
from policies.stages.base import Stage
from policies.stages.reordering import Pace, Reordering

FINISHING_STAGES = ("clicks", "diversify")
"""A model belongs before these."""


def _model(name: object, info: ValidationInfo) -> Model | None:
    if is_unread("ltr"):
        return None
    scope = scope_of(info)
    model = scope.load(name, Model)
    if isinstance(model.ranker, Network):
        wanted = model.ranker.embeddings
        settings = scope.providers.get(wanted.provider, False)
        # By its last part, as a model's folder may lie elsewhere on this machine.
        running = PurePath(getattr(settings, "model", "")).name
        if settings is not None and running != PurePath(wanted.model).name:
            raise ValueError(
                f'it needs provider "{wanted.provider}" to be of type embedding, with model '
                f"{wanted.model}; set that in gateway.yaml, or {RETRAIN}"
            )
    return model


ModelPath = Annotated[
    Model | None,
    PlainValidator(_model, json_schema_input_type=str),
    PlainSerializer(lambda model: model and model.digest),
]


class Ltr(Reordering):
    """Ranks by a trained model, over earlier scores, fields, the user's attributes and clicks."""

    type: Literal["ltr"]
    model: ModelPath
    """The path of a file from `train ltr`. A new file there is loaded like any edit."""

    def providers_used(self) -> Collection[str]:
        ranker = self.model and self.model.ranker
        return [ranker.embeddings.provider] if isinstance(ranker, Network) else []

    def mistakes(self, earlier: Collection[str]) -> Iterable[tuple[Place, str]]:
        for stage in self.model.stages if self.model else ():
            if stage not in earlier:
                advice = f"put that stage before this one, or {RETRAIN} for this pipeline"
                yield ("model",), f'it reads the scores of an earlier stage "{stage}"; {advice}'

    async def reorder(self, ranking: Ranking, context: Context, pace: Pace) -> Ranking | None:
        model = self.model
        # A model would rank on what little is left, or misread another provider's scale.
        if model is None or set(model.stages) - (context.stage_scores.keys() - context.fell_back):
            return None
        scene = scene_of(ranking, context.stage_scores, context)
        if not scene.items:
            return None
        found = present(context.candidates, model.fields)
        for name in (name for name in model.fields if name not in found):
            self.warn_of_missing(name, context)
        raw = await self._score(model, scene, context, pace)
        if raw is None:
            return None
        head = by_score(scene.items, sigmoid(raw).tolist())
        return stacked(head, without(ranking, head))

    async def _score(
        self, model: Model, scene: Scene, context: Context, pace: Pace
    ) -> Floats | None:
        for matrix in model.extractor.steps(scene):  # noqa: B007
            await pace.step()
        if isinstance(model.ranker, Trees):
            return model.ranker.score(matrix)
        wanted = model.ranker.embeddings
        texts = embedded_texts(scene, wanted.fields)
        vectors = await context.embed(self.label, wanted.provider, texts)
        return None if vectors is None else model.ranker.score(matrix, vectors[:1], vectors[1:])


def stages_before_model(stages: Sequence[Stage]) -> Sequence[Stage]:
    """Those before a pipeline's `ltr` stage, or before the place where one would go."""
    kinds = [stage.type for stage in stages]
    if "ltr" in kinds:
        return stages[: kinds.index("ltr")]
    while kinds and kinds[-1] in FINISHING_STAGES:
        kinds.pop()
    return stages[: len(kinds)]


def signature_of(stages: Sequence[Stage]) -> list[str]:
    return [":".join([stage.label, *list(stage.providers_used())[:1]]) for stage in stages]


def scene_before_model(stages: Sequence[Stage], context: Context) -> Scene | None:
    """What a model saw, or would have seen, in a run that has just ended."""
    if not context.trail:
        return None
    scene = scene_of(*context.trail[len(stages_before_model(stages))], context)
    return scene if scene.items else None
