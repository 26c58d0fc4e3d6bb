"""The `local` provider: a cross-encoder, which reads the query and a document together."""

from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING, Literal

from providers.base import Job, Provider, Scores, scored_prefix, sigmoid
from providers.local.files import ModelFiles, UnusableModel
from providers.local.model import LocalModel, ModelSettings, texts_of
from providers.local.work import Work
from providers.schema import ModelName
from providers.settings import Resources

if TYPE_CHECKING:
    from providers.local.engine import Engine


class LocalSettings(ModelSettings):
    """A cross-encoder that runs in the gateway's own process."""

    type: Literal["local"]
    model: ModelName = "cross-encoder/ms-marco-MiniLM-L6-v2"
    """A name on the Hugging Face hub, or a folder."""

    def build(self, resources: Resources) -> Provider:
        return CrossEncoder(self, resources.cores)


class CrossEncoder(LocalModel):
    def load(self, files: ModelFiles) -> "Engine":
        from providers.local.engine import Engine

        engine = Engine(files, int8=self.settings.precision == "int8", pairs=True)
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
            texts = [texts_of(job.documents[position]) for position in positions]
            heads = tokens.heads(texts, job.max_tokens_per_doc)
            pairs = [tokens.pair(query(), head) for head in heads]
            for pair, logits in zip(pairs, engine.run(pairs), strict=True):
                *negative, positive = logits.ravel().tolist()
                yield sigmoid(positive - sum(negative)), pair.truncated

        seconds = self.seconds_each(job, job.documents)
        work = Work(score_pairs, seconds, job.tenant, job.background, lambda: job.deadline)
        results = work.results
        job.so_far = lambda: scored_prefix(map(results.get, range(count)), count)
        await self.cores.run(work)
        return job.so_far()
