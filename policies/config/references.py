"""Names and files that a policy refers to, checked while it is read."""

import difflib
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, TypeVar

from pydantic import AfterValidator, Field, PlainValidator, ValidationError, ValidationInfo
from pydantic_core import InitErrorDetails, PydanticCustomError

from policies.config.files import FileCache, Files, FileVersion
from providers.settings import ProviderSettings

T = TypeVar("T")

Place = tuple[str | int, ...]
"""A path of keys and list positions into a document."""


@dataclass
class Scope:
    """What exists for a policy to refer to. It is pydantic's validation context."""

    providers: Mapping[str, ProviderSettings | None]
    """None for one whose own settings have a mistake."""
    folder: Path
    """What relative paths start from."""
    pipelines: Collection[str] = ()
    """Empty for a file of rules, which tenants with different pipelines may include."""
    files: Files = field(default_factory=dict)
    """Every file that was asked for, so that changes to it can be noticed."""
    cache: FileCache = field(default_factory=FileCache)

    def file(self, name: str) -> FileVersion:
        path = self.folder / name
        return self.files.setdefault(path, self.cache.get(path))

    def read(self, name: object) -> bytes:
        return self.open(name, FileVersion.read)

    def load(self, name: object, parser: Callable[[bytes], T]) -> T:
        """Parse a model file, once for each version of it, however many policies name it."""
        return self.open(name, lambda file: file.parse(lambda _: parser(file.read()), key=parser))

    def open(self, name: object, use: Callable[[FileVersion], T]) -> T:
        if not isinstance(name, str):
            raise ValueError("give the path of a file")
        try:
            return use(self.file(name))
        except OSError as error:
            raise ValueError(
                f'cannot read "{name}": {error.strerror}; paths start from this file\'s folder'
            ) from None


def current_scope(info: ValidationInfo) -> Scope:
    assert isinstance(info.context, Scope), "validate policies with a Scope as their context"
    return info.context


def unknown(kind: str, name: object, choices: Iterable[str], otherwise: str = "") -> str:
    """Say that a name is unknown, and what might have been meant."""
    by_lower = {choice.lower(): choice for choice in choices}
    shown = str(name)[:80]
    close = difflib.get_close_matches(shown.lower(), by_lower, n=1)
    if close:
        return f'unknown {kind} "{shown}"; did you mean "{by_lower[close[0]]}"?'
    known = ", ".join(by_lower.values()) or "none"
    return f'unknown {kind} "{shown}"; choose from {known}{otherwise}'


def raise_mistakes(mistakes: Iterable[tuple[Place, str]]) -> None:
    """From a validator, report any number of mistakes, each at its own place below the model."""
    errors = [
        InitErrorDetails(
            type=PydanticCustomError("mistake", "{message}", {"message": message}),
            loc=place,
            input=None,
        )
        for place, message in mistakes
    ]
    if errors:
        raise ValidationError.from_exception_data("policy", errors)


def _provider(name: str, info: ValidationInfo) -> str:
    providers = current_scope(info).providers
    if name not in providers:
        raise ValueError(unknown("provider", name, providers, ", or add it to gateway.yaml"))
    return name


def _embedder(name: str, info: ValidationInfo) -> str:
    settings = current_scope(info).providers[name]
    if settings and not settings.embeds:
        raise ValueError(f'"{name}" is of type {settings.type}; name a provider of type embedding')
    return name


def known_pipeline(name: str, info: ValidationInfo) -> str:
    pipelines = current_scope(info).pipelines
    if name not in pipelines:
        raise ValueError(unknown("pipeline", name, pipelines))
    return name


def _text_file(name: object, info: ValidationInfo) -> str:
    return current_scope(info).read(name).decode("utf-8-sig")


Name = Annotated[str, Field(pattern=r"^\w[\w .:/-]*$", max_length=100)]
"""What a user calls a pipeline, stage, rule or provider."""

ProviderName = Annotated[str, AfterValidator(_provider)]
EmbedderName = Annotated[ProviderName, AfterValidator(_embedder)]
PipelineName = Annotated[str, AfterValidator(known_pipeline)]

TextFile = Annotated[str, PlainValidator(_text_file, json_schema_input_type=str)]
"""Written as a path, and held as that file's text."""
