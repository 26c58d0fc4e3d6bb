"""What the cross-encoder and the embedding provider have in common."""

import asyncio
from abc import abstractmethod
from collections.abc import Collection, Iterable
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from providers.base import Document, Job, Provider
from providers.errors import LanguageUnsupported, ProviderError
from providers.local.artifact_cache import CACHE_ENV
from providers.local.files import ModelFiles, UnusableModel, find_model
from providers.scheduling.inference import InferenceScheduler
from providers.settings import is_folder
from providers.text.language import ENGLISH, TextSample

if TYPE_CHECKING:
    from providers.local.engine import Engine


class ModelSpec(NamedTuple):
    source: str
    """A name on the Hugging Face hub, or a folder."""
    revision: str | None
    int8: bool
    languages: Collection[str]
    """Those that it is trusted to read, whatever its vocabulary suggests."""
    onnx_file: str | None = None


@lru_cache(1024)
def public_name(source: str) -> str:
    """A model's name for callers. A folder's location is left out: it is private, and may move."""
    return Path(source).name if Path(source).is_absolute() else source


class LocalModel(Provider):
    engine: "Engine"
    """Set by `start`."""

    def __init__(self, spec: ModelSpec, scheduler: InferenceScheduler) -> None:
        self.spec = spec
        self.scheduler = scheduler
        self.model = public_name(spec.source)

    @abstractmethod
    def load(self, files: ModelFiles) -> "Engine":
        """Load the model and check that it is of the right kind. Runs off the event loop."""

    async def start(self) -> None:
        if self.revision:
            return
        model = self.spec.source
        try:
            files = await asyncio.to_thread(
                find_model, model, self.spec.revision, self.spec.onnx_file
            )
            self.engine = await asyncio.to_thread(self.load, files)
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
        self.contents = files.fingerprint if is_folder(model) else ""

    def for_text(self, sample: TextSample) -> Provider:
        vocabulary = self.engine.tokens.vocabulary
        trusted = sample.language != ENGLISH and sample.language in self.spec.languages
        if not ((trusted or vocabulary.reads(sample)) and vocabulary.spells(sample.query)):
            raise LanguageUnsupported(
                f"the model {self.model} cannot read this text; add a provider that can"
            )
        return self

    def predict_seconds(self, job: Job) -> float | None:
        if not self.revision:
            return None
        count = len(job.documents)
        sample = self.seconds_each(job, job.documents[:: count // 64 + 1])
        return self.scheduler.predict_seconds(job.tenant, sum(sample) * count / len(sample), count)

    def seconds_each(self, job: Job, documents: Iterable[Document]) -> list[float]:
        lengths = [sum([len(text) for _, text in document]) for document in documents]
        return self.engine.predict_seconds(lengths, job.max_tokens_per_doc, job.query)


def field_texts(document: Document) -> list[str]:
    """The fields' texts without their names, since these models were trained on plain text."""
    return [text for _, text in document]
