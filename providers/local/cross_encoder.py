"""The `local` provider: a cross-encoder, which reads the query and a document together."""

from collections.abc import Sequence
from itertools import chain, islice
from typing import TYPE_CHECKING, Literal

from providers.base import NOISE_FLOOR, Document, Job, Scores, scored_prefix, sigmoid
from providers.local.files import MULTILINGUAL_RERANKER, ModelFiles, UnusableModel
from providers.local.model import LocalModel, ModelSpec, field_texts
from providers.local.settings import ModelSettings
from providers.scheduling.inference import InferenceScheduler
from providers.scheduling.jobs import InferenceJob
from providers.windows import cut_into_windows

if TYPE_CHECKING:
    from providers.local.engine import Engine
    from providers.local.inputs import ModelInput, TokenizedText


class LocalSettings(ModelSettings):
    """A cross-encoder that runs in the gateway's own process."""

    type: Literal["local"]

    english_model = "cross-encoder/ms-marco-MiniLM-L6-v2"
    multilingual_model = MULTILINGUAL_RERANKER

    def build_one(self, spec: ModelSpec, scheduler: InferenceScheduler) -> LocalModel:
        return CrossEncoder(spec, scheduler)


class CrossEncoder(LocalModel):
    noise_floor = NOISE_FLOOR

    def load(self, files: ModelFiles) -> "Engine":
        from providers.local.engine import Engine

        engine = Engine(files, int8=self.spec.int8, pairs=True)
        if engine.output_shape not in ((), (1,), (2,)):
            raise UnusableModel(
                f"gives an output shaped {list(engine.output_shape)} for a pair; "
                "a reranker gives one score, or two classes of which the second means relevant"
            )
        return engine

    async def score(self, job: Job) -> Scores:
        count = len(job.documents)

        def score_pairs(positions: range) -> list[tuple[float, bool]]:
            each = self.encode(job, [job.documents[position] for position in positions])
            inputs = list(chain.from_iterable(each))
            logits = self.engine.logits(inputs)
            if len(inputs) > len(each):  # A long document gets the score of its best window.
                rest = iter(logits)
                logits = [max(islice(rest, len(windows))) for windows in each]
            return [
                (sigmoid(logit), windows[0].truncated)
                for logit, windows in zip(logits, each, strict=True)
            ]

        seconds = self.seconds_each(job, job.documents)
        work = InferenceJob(score_pairs, seconds, job.tenant, job.background, lambda: job.deadline)
        results = work.results
        job.so_far = lambda: scored_prefix(map(results.get, range(count)), count)
        await self.scheduler.run(work)
        return job.so_far()

    def encode(self, job: Job, documents: Sequence[Document]) -> "list[list[ModelInput]]":
        """The query with each document or, if that is too long, with each of its windows.

        Training reads its text through this too.
        """
        tokens, limit = self.engine.tokens, job.max_tokens_per_doc
        if (query := job.prepared.get(self)) is None:
            [query] = tokens.heads([[job.query]])
            job.prepared[self] = query
        heads = tokens.heads(list(map(field_texts, documents)), limit)
        each, room = [[pair] for pair in tokens.pairs(query, heads)], tokens.room_beside(query)
        if not limit or limit > room:
            for at, head in enumerate(heads):
                if head.truncated or len(head.ids) > room:
                    each[at] = self._windows(job, query, documents[at], head)
        return each

    def _windows(
        self, job: Job, query: "TokenizedText", document: Document, head: "TokenizedText"
    ) -> "list[ModelInput]":
        """Either all of them are marked as truncated, or none is."""
        tokens, limit = self.engine.tokens, job.max_tokens_per_doc
        room = tokens.room_beside(query)
        windows = cut_into_windows(job.query, document, room, head.characters_per_token, limit)
        pairs = tokens.pairs(query, tokens.heads(list(map(field_texts, windows.documents))))
        truncated = windows.truncated or any(pair.truncated for pair in pairs)
        return [pair._replace(truncated=truncated) for pair in pairs]
