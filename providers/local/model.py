"""What the cross-encoder and the embedding provider have in common."""

import asyncio
from abc import abstractmethod
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal

from pydantic import AfterValidator, Field

from providers.base import Document, Job, Provider
from providers.errors import LanguageUnsupported, ProviderError
from providers.local.artifact_cache import CACHE_ENV
from providers.local.files import ModelFiles, UnusableModel, find_model
from providers.scheduling.inference import InferenceScheduler
from providers.schema import ModelName, Several
from providers.settings import ProviderSettings, Resources
from providers.text.language import ENGLISH, TextSample, language_of_locale

if TYPE_CHECKING:
    from providers.local.engine import Engine


def _language(written: str) -> str:
    if language := language_of_locale(written):
        return language
    raise ValueError("write a language's code, such as en, de or pt-BR")


Language = Annotated[str, AfterValidator(_language)]


class ModelSettings(ProviderSettings):
    model: ModelName | None = None
    """A name on the Hugging Face hub, or a folder. Default: an English model for English text,
    and a multilingual one for any other."""
    revision: Annotated[str, Field(min_length=1)] | None = None
    """A branch, tag or commit on the hub, of `model` or else of the English model.
    Default: what `main` was at the first download."""
    precision: Literal["int8", "float32"] = "int8"
    """int8 is several times faster. A model's own ONNX file runs as it is."""
    languages: Several[Language] = ()
    """Such as `[en, de]`. With no `model`, what they need loads at start-up. With one, it is
    trusted to read them, whatever its vocabulary suggests."""

    english_model: ClassVar[str]
    multilingual_model: ClassVar[str]

    @abstractmethod
    def build_one(self, cores: InferenceScheduler) -> "LocalModel":
        """The provider for `model`, which is set."""

    def build(self, resources: Resources) -> Provider:
        from providers.local.by_language import ByLanguage

        if self.model:
            return self.build_one(resources.cores)
        english = self.model_copy(update={"model": self.english_model})
        multilingual = self.model_copy(update={"model": self.multilingual_model, "revision": None})
        return ByLanguage(
            english.build_one(resources.cores),
            multilingual.build_one(resources.cores),
            preload=bool(set(self.languages) - {ENGLISH}),
        )

    def models(self) -> tuple[str, ...]:
        if self.model is None:
            return self.english_model, self.multilingual_model
        # Callers are not shown where a folder lies, and it may move.
        return (Path(self.model).name if Path(self.model).is_absolute() else self.model,)


class LocalModel(Provider):
    engine: "Engine"
    """There once `start` has returned."""

    def __init__(self, settings: ModelSettings, cores: InferenceScheduler) -> None:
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
