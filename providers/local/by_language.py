"""The built-in models: an English one for English, and a multilingual one for all other text."""

import asyncio
import time

import structlog

from providers.base import Job, Provider, Scores
from providers.errors import LanguageUnsupported, ProviderError
from providers.local.model import LocalModel
from providers.text.language import ENGLISH, TextSample

log = structlog.get_logger()

RETRY_LOAD_AFTER_S = 60.0


class ByLanguage(Provider):
    """Chooses the model for each job. The multilingual one loads when text first needs it."""

    def __init__(self, english: LocalModel, multilingual: LocalModel, *, preload: bool) -> None:
        self._english = english
        self._multilingual = multilingual
        self._preload = preload
        self._loading: asyncio.Task[None] | None = None
        self._failure: str | None = None
        self._next_try = 0.0
        self.noise_floor = english.noise_floor

    async def start(self) -> None:
        await self._english.start()
        if self._preload:
            await self._multilingual.start()

    async def close(self) -> None:
        if self._loading:
            self._loading.cancel()
        await self._english.close()
        await self._multilingual.close()

    async def load_for(self, sample: TextSample) -> None:
        if not self._choose(sample).revision:
            await asyncio.shield(self._load())

    async def score(self, job: Job) -> Scores:
        return await self._loaded_for(job.sample).score(job)

    def for_text(self, sample: TextSample) -> Provider:
        return self._loaded_for(sample).for_text(sample)

    def window_tokens(self, job: Job) -> int | None:
        return self._choose(job.sample).window_tokens(job)

    def predict_seconds(self, job: Job) -> float | None:
        return self._choose(job.sample).predict_seconds(job)

    def _choose(self, sample: TextSample) -> LocalModel:
        return self._english if self._is_english(sample) else self._multilingual

    def _loaded_for(self, sample: TextSample) -> LocalModel:
        """Return the model for this text. If it is not loaded, begin to load it and raise."""
        if (model := self._choose(sample)).revision:
            return model
        self._load()
        state = f"cannot be had: {self._failure}" if self._failure else "is still loading"
        raise LanguageUnsupported(f"the text is not English, and the multilingual model {state}")

    def _is_english(self, sample: TextSample) -> bool:
        if not self._english.revision:  # Its vocabulary has not loaded yet.
            return True
        vocabulary = self._english.engine.tokens.vocabulary
        # Under a foreign locale the query may be foreign, though the catalogue is English.
        return vocabulary.reads(sample) and (
            sample.language in (None, ENGLISH) or vocabulary.knows_words(sample.query)
        )

    def _load(self) -> asyncio.Task[None]:
        if self._loading is None or (self._loading.done() and time.monotonic() > self._next_try):
            self._loading = asyncio.create_task(self._start_multilingual())
        return self._loading

    async def _start_multilingual(self) -> None:
        log.info("loading a model for text that is not English", model=self._multilingual.model)
        try:
            await self._multilingual.start()
        except ProviderError as error:
            self._failure, self._next_try = str(error), time.monotonic() + RETRY_LOAD_AFTER_S
            log.error("the multilingual model failed to load", reason=self._failure)
