"""The settings that both types of local provider share."""

from abc import abstractmethod
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Annotated, ClassVar, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from providers.base import Provider
from providers.errors import ProviderError
from providers.local.artifact_cache import digest
from providers.local.by_language import ByLanguage
from providers.local.files import CONFIG_FILES, ONNX_FILES, SAFETENSORS, find_model
from providers.local.model import LocalModel, ModelSpec, public_name
from providers.scheduling.inference import InferenceScheduler
from providers.schema import ModelName, Several
from providers.settings import ProviderSettings, Resources
from providers.text.language import ENGLISH, language_of_locale


def _language(written: str) -> str:
    if language := language_of_locale(written):
        return language
    raise ValueError("write a language's code, such as en, de or pt-BR")


def _onnx_file(written: str) -> str:
    path = PurePosixPath(written.strip().replace("\\", "/"))
    if path.suffix != ".onnx" or path.is_absolute() or ".." in path.parts:
        raise ValueError("name an .onnx file among the model's own, such as onnx/model_int8.onnx")
    return str(path)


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
    onnx_file: Annotated[str, AfterValidator(_onnx_file)] | None = None
    """One of `model`'s own exports to run, such as `onnx/model_int8.onnx`."""
    languages: Several[Language] = ()
    """Such as `[en, de]`. With no `model`, what they need loads at start-up. With one, it is
    trusted to read them, whatever its vocabulary suggests."""

    _files_digest: str = ""

    english_model: ClassVar[str]
    multilingual_model: ClassVar[str]
    deployment_keys: ClassVar[set[str]] = {"languages", "cache_mb"}

    @model_validator(mode="after")
    def _export_has_a_model(self) -> Self:
        if self.onnx_file and not self.model:
            raise ValueError("onnx_file names a file of one model; give that `model` too")
        return self

    @abstractmethod
    def build_one(self, spec: ModelSpec, scheduler: InferenceScheduler) -> LocalModel:
        """Create the provider for one model."""

    def build(self, resources: Resources) -> Provider:
        def one(source: str, revision: str | None) -> LocalModel:
            int8 = self.precision == "int8"
            spec = ModelSpec(source, revision, int8, self.languages, self.onnx_file)
            return self.build_one(spec, resources.cores)

        if self.model:
            return one(self.model, self.revision)
        english, multilingual = (
            one(self.english_model, self.revision),
            one(self.multilingual_model, None),
        )
        return ByLanguage(english, multilingual, preload=bool(set(self.languages) - {ENGLISH}))

    def models(self) -> tuple[str, ...]:
        if self.model is None:
            return self.english_model, self.multilingual_model
        return (public_name(self.model),)

    def model_path(self) -> str | None:
        return self.model

    def read_contents(self) -> str:
        with suppress(ProviderError, OSError):
            if folder := self.folder():
                return find_model(folder, None, self.onnx_file).fingerprint
        return ""

    def model_files(self) -> list[str]:
        """The files of a model's folder whose change makes it another model."""
        exports = (self.onnx_file, f"onnx/{self.onnx_file}") if self.onnx_file else ONNX_FILES
        return [SAFETENSORS, *exports, *(name for name in CONFIG_FILES if "*" not in name)]

    def in_folder(self, folder: Path, files: object) -> Self:
        """These settings for a folder. They equal no others whose `files` were different."""
        located = self.model_copy(update={"model": str(folder.absolute())})
        located._files_digest = digest(files)
        return located

    def _model_name(self) -> str:
        return self.model or self.english_model
