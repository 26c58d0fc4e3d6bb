"""The settings that both types of local provider share."""

from abc import abstractmethod
from pathlib import Path
from typing import Annotated, ClassVar, Literal

from pydantic import AfterValidator, Field

from providers.base import Provider
from providers.local.by_language import ByLanguage
from providers.local.model import LocalModel
from providers.scheduling.inference import InferenceScheduler
from providers.schema import ModelName, Several
from providers.settings import ProviderSettings, Resources
from providers.text.language import ENGLISH, language_of_locale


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
    def build_one(self, cores: InferenceScheduler) -> LocalModel:
        """The provider for `model`, which is set."""

    def build(self, resources: Resources) -> Provider:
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
