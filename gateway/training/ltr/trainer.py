"""Trains and validates an `ltr` model, from a pipeline and its judgments or clicks."""

import asyncio
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from itertools import chain, islice
from typing import Any, cast

import numpy as np
from sqlalchemy import Connection

from gateway.datasets.judgments import JudgedQuery, is_sorted_by_label, shuffle_candidates
from gateway.environment.errors import UsageError
from gateway.environment.terminal import with_progress
from gateway.evaluation.cost import CostCap
from gateway.evaluation.offline import OfflineTenant
from gateway.training.ltr.discovery import ALL_FIELDS, FieldChoice, discover_features
from gateway.training.ltr.examples import Dataset, Example, build_dataset
from gateway.training.ltr.from_clicks import clicked_examples
from gateway.training.ltr.from_imports import ImportedClicks
from gateway.training.ltr.from_judgments import judged_examples
from gateway.training.ltr.neural import Loss, fit_network
from gateway.training.ltr.validation import FOLDS, Fit, cross_validate, importance
from policies.config.references import unknown
from policies.items.fields import TEXT_FIELDS, present_fields
from policies.ltr.features import Matrix
from policies.ltr.model import FORMAT, ModelFile
from policies.ltr.rankers import EmbeddingSource, Trees
from policies.pipeline import Pipeline
from policies.policy import LogSettings
from policies.ranker import RankCall, Tenant
from policies.stages.base import Stage
from policies.stages.score import Score
from providers.errors import LanguageUnsupported
from providers.text.language import sample_text

DISCOVERY_SAMPLE_SIZE = 500
EMBEDDING_BATCH = 256
TRAINING_DEADLINE_MS = 600_000


@dataclass
class Trainer:
    tenant: OfflineTenant
    pipeline: str
    embedder: str | None = None
    """The provider of a neural ranker's vectors. None means LambdaMART."""
    loss: Loss = "pairwise"
    fields: FieldChoice = ALL_FIELDS
    _left_out: Counter[str] = field(default_factory=Counter)
    _embeddings: EmbeddingSource | None = None
    _scorers: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.embedder is None:
            return
        embedders = {name: one for name, one in self.tenant.providers().items() if one.embeds}
        if self.embedder not in embedders:
            raise UsageError(f"--embedder: {unknown('embedder', self.embedder, embedders)}")
        self._embeddings = EmbeddingSource(self.embedder, embedders[self.embedder].models()[0], [])

    @property
    def stages(self) -> Sequence[Stage]:
        return self.tenant.policy.pipelines[self.pipeline].stages_before_ltr()

    def from_judgments(self, queries: Sequence[JudgedQuery], cost_cap: CostCap) -> ModelFile:
        if by_label := is_sorted_by_label(queries):
            queries = list(map(shuffle_candidates, queries))

        async def score() -> list[Example]:
            async with self._running(self.stages) as tenant:
                await cost_cap.approve(
                    (RankCall(tenant, one.request), self.pipeline) for one in queries
                )
                return await judged_examples(
                    tenant, self.pipeline, queries, cost_cap, self._left_out
                )

        examples = asyncio.run(score())
        sample = examples[:: len(examples) // DISCOVERY_SAMPLE_SIZE + 1]
        dataset = self._dataset(sample, iter(examples), trust_order=not by_label)
        return self._train(dataset, "judgments", "judge more queries")

    def from_clicks(self, cost_cap: CostCap) -> ModelFile:
        database = self.tenant.database()
        imported = database.read_sync(
            lambda connection: ImportedClicks.read(connection, self.tenant.name, self._left_out)
        )
        leaks = {} if self.fields.only else imported.leaking_fields()
        self.fields = FieldChoice(self.fields.only, [*self.fields.without, *leaks])

        async def score() -> list[Example]:
            async with self._running(self.stages) as tenant:
                return await imported.examples(tenant, self.pipeline, cost_cap, self._left_out)

        scored = asyncio.run(score()) if imported.searches else []

        def read(connection: Connection) -> Dataset | None:
            stages = self.tenant.policy.pipelines[self.pipeline].ltr_signature()
            examples = clicked_examples(connection, self.tenant.name, stages, self._left_out)
            sample = list(islice(examples, DISCOVERY_SAMPLE_SIZE))
            discovered = [*sample, *scored[: DISCOVERY_SAMPLE_SIZE - len(sample)]]
            return self._dataset(discovered, chain(sample, examples, scored))

        advice = (
            "serve with `log: {capture: 0.1}` and send POST /v1/feedback, import searches "
            "with item fields, or name a judgments file"
        )
        model = self._train(database.read_sync(read), "clicks", advice)
        model.about["fields_left_out"] = leaks
        return model

    def _dataset(
        self, sample: Sequence[Example], examples: Iterator[Example], *, trust_order: bool = True
    ) -> Dataset | None:
        if not sample:
            return None
        scorers = Counter(tuple(self._scoring_models(one).items()) for one in sample)
        self._scorers = dict(scorers.most_common(1)[0][0])
        all_inputs = [one.inputs for one in sample if self._scoring_models(one) == self._scorers]
        fields: list[str] = []
        if self._embeddings:
            chosen = filter(None, (stage.scored_fields() for stage in self.stages))
            wanted = next(chosen, TEXT_FIELDS)
            fields = present_fields(
                [item for inputs in all_inputs for item in inputs.items], wanted
            )
            if not fields:
                raise UsageError(
                    f"No candidate has a field to embed ({', '.join(wanted)}); "
                    "name yours under `fields` in the pipeline's score stage."
                )
            self._embeddings.fields = fields
        features = discover_features(all_inputs, trust_order=trust_order, fields=self.fields)
        return build_dataset(filter(self._has_usual_scorers, examples), features, fields)

    def _scoring_models(self, example: Example) -> dict[str, str]:
        """Name the model behind each stage's scores; by default its first provider's first."""
        providers = self.tenant.config.settings.providers
        return example.inputs.observed.models or {
            stage.label: providers[name].models()[0]
            for stage in self.stages
            if (name := stage.relevance_provider())
        }

    def _has_usual_scorers(self, example: Example) -> bool:
        """Keep the searches that the commonest models scored, as each model has its own scale."""
        models = self._scoring_models(example)
        if models != self._scorers:
            self._left_out[f"another model scored it ({', '.join(models.values())})"] += 1
        return models == self._scorers

    def _train(self, dataset: Dataset | None, source: str, advice: str) -> ModelFile:
        informative = _count_informative_queries(dataset) if dataset else 0
        if dataset is None or informative < FOLDS:
            reasons = "".join(
                f"\nLeft out {n:,}: {why}" for why, n in self._left_out.most_common(5)
            )
            raise UsageError(
                f"Training needs {source} that tell better items from worse for at least {FOLDS} "
                f"different queries, and found {informative}; {advice}.{reasons}"
            )
        fit: Fit
        if self._embeddings:
            dataset.vectors = asyncio.run(self._embed(self._embeddings, dataset.texts))
            fit = partial(fit_network, embeddings=self._embeddings, loss=self.loss)
        else:
            from gateway.training.ltr.lambdamart import fit_trees, prune_features

            fit = fit_trees
        tested = cross_validate(dataset, fit)
        ranker, features = fit(dataset, np.ones(len(dataset.outcomes), bool)), dataset.features
        about: dict[str, Any] = {
            "ranker": f"neural, {self.loss}" if self._embeddings else "lambdamart",
            "source": source,
            "pipeline": self.pipeline,
            "after": [stage.label for stage in self.stages],
            "searches": len(dataset.outcomes),
            "queries": int(dataset.queries.max()) + 1,
            "left_out": dict(self._left_out.most_common()),
            "verdict": tested.gain.verdict,
            "held_out": asdict(tested),
            "importance": importance(ranker, dataset),
        }
        if source == "clicks":  # Precision and recall of clicks cannot be corrected for position.
            for side in ("before", "after"):
                about["held_out"][side] = {"nDCG@10": about["held_out"][side]["nDCG@10"]}
        if isinstance(ranker, Trees):
            ranker, features = prune_features(ranker, features)
        return ModelFile(FORMAT, about, features, ranker, self._scorers)

    async def _embed(self, embeddings: EmbeddingSource, texts: list[str]) -> Matrix:
        """Embed the texts, and record in `embeddings` which of the provider's models did."""
        provider, sample = embeddings.provider, sample_text("", texts, None)
        stage = Score.model_construct(type="score", providers=(provider,))
        async with self._running([stage]) as tenant:
            managed = tenant.services.providers[provider]
            if managed.start_failure:
                raise UsageError(f'provider "{provider}" could not start: {managed.start_failure}')
            await managed.provider.load_for(sample)
            try:
                embedder = managed.provider.for_text(sample)
            except LanguageUnsupported as error:
                raise UsageError(f'provider "{provider}": {error}') from None
            embeddings.model = str(embedder.model)
            embed = partial(embedder.embed, tenant=self.tenant.name)
            starts = with_progress(range(0, len(texts), EMBEDDING_BATCH), "Embedding")
            return np.vstack([await embed(texts[at : at + EMBEDDING_BATCH]) for at in starts])

    def _running(self, stages: Sequence[Stage]) -> AbstractAsyncContextManager[Tenant]:
        """Start the tenant with only these stages, and with time for all of them to finish."""
        pipeline = Pipeline.model_construct(
            stages=cast(Any, tuple(stages)), deadline_ms=TRAINING_DEADLINE_MS
        )
        only = {"pipelines": {self.pipeline: pipeline}, "experiments": (), "log": LogSettings()}
        policy = self.tenant.policy.model_copy(update=only)
        return replace(self.tenant, policy=policy).running()


def _count_informative_queries(dataset: Dataset) -> int:
    differ = [len(set(outcome.gains)) > 1 for outcome in dataset.outcomes]
    return len(set(dataset.queries[differ].tolist()))
