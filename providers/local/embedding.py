"""The `embedding` provider: a bi-encoder, whose vectors are kept from one query to the next."""

import hashlib
import math
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby, takewhile
from operator import itemgetter
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field

from providers.base import Job, Scores, Vectors, scored_prefix
from providers.local.files import MULTILINGUAL_EMBEDDER, ModelFiles
from providers.local.model import LocalModel, ModelSpec, field_texts
from providers.local.settings import ModelSettings
from providers.scheduling.inference import InferenceScheduler
from providers.scheduling.jobs import InferenceJob
from providers.scheduling.yielding import Yielder

if TYPE_CHECKING:
    from providers.local.bi_encoder import BiEncoder, TextVector

Key = tuple[str, int | None, bytes]
"""The tenant, the token limit and a digest of the text."""
ENTRY_OVERHEAD = 450
"""The bytes that a cache entry takes in addition to its vector."""


class EmbeddingSettings(ModelSettings):
    """Cosine similarity from an embedding model that runs in the gateway's own process."""

    type: Literal["embedding"]
    cache_mb: Annotated[float, Field(ge=0, le=1_000_000)] = 32
    """Memory for remembered vectors, in each worker."""

    english_model = "sentence-transformers/all-MiniLM-L6-v2"
    multilingual_model = MULTILINGUAL_EMBEDDER
    embeds = True

    def build_one(self, spec: ModelSpec, scheduler: InferenceScheduler) -> LocalModel:
        return Embedding(spec, scheduler, self.cache_mb)


class Embedding(LocalModel):
    engine: "BiEncoder"

    def __init__(self, spec: ModelSpec, scheduler: InferenceScheduler, cache_mb: float) -> None:
        super().__init__(spec, scheduler)
        self._cache_bytes = cache_mb * 1e6
        self._cache: OrderedDict[Key, TextVector] = OrderedDict()

    def load(self, files: ModelFiles) -> "BiEncoder":
        from providers.local.bi_encoder import BiEncoder

        return BiEncoder(files, int8=self.spec.int8)

    async def score(self, job: Job) -> Scores:
        count = len(job.documents)
        found: dict[int, TextVector] = {}

        def so_far() -> Scores:
            if (query := found.get(0)) is None:
                return scored_prefix((), count)
            rows = takewhile(bool, map(found.get, range(1, count + 1)))
            scored = (
                (row.similarity(query), row.truncated or query.truncated) for row in rows if row
            )
            return scored_prefix(scored, count)

        job.so_far = so_far
        limit = job.max_tokens_per_doc
        texts = [([job.query], None), *((field_texts(each), limit) for each in job.documents)]
        await self._fill(found, texts, job.tenant, job.background, lambda: job.deadline)
        return so_far()

    async def embed(
        self, texts: Sequence[str], *, tenant: str, background: bool = False
    ) -> Vectors:
        found: dict[int, TextVector] = {}
        whole = [([text], None) for text in texts]
        await self._fill(found, whole, tenant, background, lambda: math.inf)
        return self.engine.stack([found[position] for position in range(len(texts))])

    def window_tokens(self, job: Job) -> int | None:
        return self.engine.tokens.room if self.revision else None

    async def close(self) -> None:
        self._cache.clear()

    async def _fill(
        self,
        found: "dict[int, TextVector]",
        texts: Sequence[tuple[list[str], int | None]],
        tenant: str,
        background: bool,
        deadline: Callable[[], float],
    ) -> None:
        """Put the vector of each (text, token limit) into `found`, by position, as it is known."""
        engine, yielder = self.engine, Yielder()
        missing: dict[Key, tuple[str, list[int]]] = {}
        for position, (parts, limit) in enumerate(texts):
            text = engine.tokens.readable(parts)
            key = (tenant, limit, hashlib.sha256(text.encode(errors="replace")).digest())
            if known := self._cache.get(key):
                self._cache.move_to_end(key)
                found[position] = known
            else:
                missing.setdefault(key, (text, []))[1].append(position)
            await yielder.maybe_yield()
        if not missing:
            return
        keys = list(missing)

        def embed_some(indices: range) -> "Iterator[TextVector]":
            for limit, alike in groupby((keys[index] for index in indices), itemgetter(1)):
                entries = [missing[key] for key in alike]
                rows = engine.embed([text for text, _ in entries], limit)
                for (_, positions), row in zip(entries, rows, strict=True):
                    found.update(dict.fromkeys(positions, row))
                    yield row

        lengths = [len(text) for text, _ in missing.values()]
        seconds = engine.predict_seconds(lengths, limit=keys[-1][1])
        work = InferenceJob(embed_some, seconds, tenant, background, deadline)
        try:
            await self.scheduler.run(work)
        finally:  # Cache even a cancelled call's vectors, for the next call.
            for index, embedded in work.results.copy().items():
                self._remember(keys[index], embedded)

    def _remember(self, key: Key, embedded: "TextVector") -> None:
        self._cache[key] = embedded
        while len(self._cache) * (embedded.vector.nbytes + ENTRY_OVERHEAD) > self._cache_bytes:
            self._cache.popitem(last=False)
