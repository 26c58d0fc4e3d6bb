"""What the cross-encoder and the embedding provider have in common."""

import asyncio
from abc import abstractmethod
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field

from providers.base import Document, Job, Provider
from providers.errors import ProviderError
from providers.local.cores import Cores
from providers.local.files import ModelFiles, UnusableModel, find_model
from providers.local.store import CACHE_ENV
from providers.schema import ModelName
from providers.settings import ProviderSettings

if TYPE_CHECKING:
    from providers.local.engine import Engine


class ModelSettings(ProviderSettings):
    model: ModelName
    revision: Annotated[str, Field(min_length=1)] | None = None
    """A branch, tag or commit on the hub. Default: what `main` was at the first download."""
    precision: Literal["int8", "float32"] = "int8"
    """int8 is several times faster. A model's own ONNX file runs as it is."""


class LocalModel(Provider):
    engine: "Engine"
    """There once `start` has returned."""

    def __init__(self, settings: ModelSettings, cores: Cores) -> None:
        self.settings = settings
        self.cores = cores

    @abstractmethod
    def load(self, files: ModelFiles) -> "Engine":
        """Load the model and check that it is of the right kind. Runs off the event loop."""

    async def start(self) -> None:
        if self.revision:
            return
        model = self.settings.model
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

    def model_for(self, job: Job) -> str:
        # Callers are not shown where a folder lies.
        model = Path(self.settings.model)
        return model.name if model.is_absolute() else self.settings.model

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
