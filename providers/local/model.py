"""What the cross-encoder and the embedding provider have in common."""

import asyncio
from abc import abstractmethod
from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING, Protocol

from providers.base import Document, Job, Provider
from providers.errors import LanguageUnsupported, ProviderError
from providers.local.artifact_cache import CACHE_ENV
from providers.local.files import ModelFiles, UnusableModel, find_model
from providers.scheduling.inference import InferenceScheduler
from providers.text.language import ENGLISH, TextSample

if TYPE_CHECKING:
    from providers.local.engine import Engine


class ModelChoice(Protocol):
    """What a model reads of its provider's settings."""

    @property
    def model(self) -> str | None: ...
    @property
    def revision(self) -> str | None: ...
    @property
    def precision(self) -> str: ...
    @property
    def languages(self) -> Collection[str]: ...
    def models(self) -> tuple[str, ...]: ...


class LocalModel(Provider):
    engine: "Engine"
    """There once `start` has returned."""

    def __init__(self, settings: ModelChoice, cores: InferenceScheduler) -> None:
        self.settings = settings
        self.cores = cores
        [self.name] = settings.models()

    @abstractmethod
    def load(self, files: ModelFiles) -> "Engine":
        """Load the model and check that it is of the right kind. Runs off the event loop."""

    async def start(self) -> None:
        if self.revision:
            return
        model = str(self.settings.model)
        try:
            self.engine = await asyncio.to_thread(
                lambda: self.load(find_model(model, self.settings.revision))
            )
        except UnusableModel as error:
            raise ProviderError(f"the model {model} {error}") from error
        except OSError as error:
            raise ProviderError(
                f"the model {model} could not be read or stored ({error}); {CACHE_ENV} and "
                "HF_HOME choose the folders that are written to"
            ) from error
        except Exception as error:
            raise ProviderError(f"the model {model} failed its trial run: {error}") from error
        self.revision = self.engine.revision

    def revision_for(self, job: Job) -> str:
        self.model_for(job.sample)
        return self.revision

    def model_for(self, sample: TextSample) -> str:
        trusted = sample.language != ENGLISH and sample.language in self.settings.languages
        if not (trusted or self.engine.tokens.vocabulary.reads(sample)):
            raise LanguageUnsupported(
                f"the model {self.name} cannot read this text; add a provider that can"
            )
        return self.name

    def predict_seconds(self, job: Job) -> float | None:
        if not self.revision:
            return None
        count = len(job.documents)
        sample = self.seconds_each(job, job.documents[:: count // 64 + 1])
        return self.cores.predict_seconds(job.tenant, sum(sample) * count / len(sample), count)

    def seconds_each(self, job: Job, documents: Iterable[Document]) -> list[float]:
        lengths = [sum([len(text) for _, text in document]) for document in documents]
        return self.engine.predict_seconds(lengths, job.max_tokens_per_doc, job.query)


def texts_of(document: Document) -> list[str]:
    """These models were trained on plain text, so the fields' names are left out."""
    return [text for _, text in document]
