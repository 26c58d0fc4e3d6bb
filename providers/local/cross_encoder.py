"""The `local` provider: a cross-encoder, which reads the query and a document together."""

from collections.abc import Iterator
from functools import cache
from itertools import chain
from typing import TYPE_CHECKING, Literal

from providers.base import NOISE_FLOOR, Document, Job, Scores, scored_prefix, sigmoid
from providers.local.files import MULTILINGUAL_RERANKER, ModelFiles, UnusableModel
from providers.local.model import LocalModel, ModelSpec, field_texts
from providers.local.settings import ModelSettings
from providers.scheduling.inference import InferenceScheduler
from providers.scheduling.jobs import InferenceJob
from providers.windows import cut_into_windows

if TYPE_CHECKING:
    from providers.local.engine import Engine, Output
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
        engine, tokens, count = self.engine, self.engine.tokens, len(job.documents)
        query = cache(lambda: tokens.heads([[job.query]])[0])

        def score_pairs(positions: range) -> Iterator[tuple[float, bool]]:
            texts = [field_texts(job.documents[position]) for position in positions]
            heads = tokens.heads(texts, job.max_tokens_per_doc)
            each = [
                self._pairs(job, query(), job.documents[position], head)
                for position, head in zip(positions, heads, strict=True)
            ]
            outputs = iter(engine.run(list(chain.from_iterable(each))))
            for pairs in each:
                best = max([_logit(next(outputs)) for _ in pairs])
                yield sigmoid(best), any(pair.truncated for pair in pairs)

        seconds = self.seconds_each(job, job.documents)
        work = InferenceJob(score_pairs, seconds, job.tenant, job.background, lambda: job.deadline)
        results = work.results
        job.so_far = lambda: scored_prefix(map(results.get, range(count)), count)
        await self.scheduler.run(work)
        return job.so_far()

    def _pairs(
        self, job: Job, query: "TokenizedText", document: Document, head: "TokenizedText"
    ) -> "list[ModelInput]":
        """The query with the document or, if the model's window is too short, with its windows."""
        tokens, limit = self.engine.tokens, job.max_tokens_per_doc
        room = tokens.room_beside(query)
        if (len(head.ids) <= room and not head.truncated) or (limit and limit <= room):
            return [tokens.pair(query, head)]
        windows = cut_into_windows(job.query, document, room, head.characters_per_token, limit)
        pieces = tokens.heads([field_texts(window) for window in windows.documents])
        pairs = [tokens.pair(query, piece) for piece in pieces]
        return [pair._replace(truncated=True) for pair in pairs] if windows.truncated else pairs


def _logit(output: "Output") -> float:
    *negative, positive = output.ravel().tolist()
    return float(positive - sum(negative))
