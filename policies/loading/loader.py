"""Read a policy file, with the rule files and curation sheets that it names."""

import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from policies.config.files import FileVersion
from policies.config.references import Scope
from policies.curations.index import CurationIndex
from policies.curations.validation import MAX_CURATIONS, TOO_MANY
from policies.errors import ConfigError, ConfigIssue
from policies.loading.yaml_source import Source
from policies.policy import DEFAULT, Policy, RuleFile
from policies.rules.base import BaseRule, with_names
from providers.schema import listed
from providers.settings import ProviderSettings

T = TypeVar("T")

SheetReader = Callable[[bytes, Path], CurationIndex]
"""Reads a file of curations. Raises `ConfigError`."""


def read_yaml(file: FileVersion) -> Source:
    """Parses each version of a file once, even a broken one. Raises `ConfigError`."""

    def parse(file: FileVersion) -> Source | list[ConfigIssue]:
        try:
            return Source(Path(os.path.normpath(file.path)), file.read)
        except ConfigError as error:
            return error.mistakes

    if isinstance(parsed := file.parse(parse, key=Source), list):
        raise ConfigError(list(parsed))
    return parsed


def load_policy(file: FileVersion, scope: Scope, read_sheet: SheetReader) -> Policy:
    """Load a policy. Raises `ConfigError` with every mistake in it and in the files it names."""
    source = read_yaml(file)
    source.require_content("{} for the default policy")

    sheets, mistakes = _sheets(source, scope, read_sheet)
    included: list[BaseRule] = []
    for position, name in enumerate(files_named(source.data, "include")):
        try:
            scope.read(name)
            included += _validate_cached(scope.file(name), scope, _rules)
        except ValueError as error:
            mistakes.append(source.mistake(("include", position), str(error)))
        except ConfigError as error:
            mistakes += error.mistakes
    try:
        policy = _validate_cached(file, scope, _own_policy)
    except ConfigError as error:
        raise ConfigError(error.mistakes + mistakes) from None
    if mistakes:
        raise ConfigError(mistakes)
    return policy.with_rules(with_names([*policy.rules, *included]), sheets)


def files_named(written: object, key: str) -> list[str]:
    """The paths under `include` or `curations` in a policy that is yet to be validated."""
    names = listed(written.get(key)) if isinstance(written, dict) else None
    return [name for name in names if type(name) is str] if isinstance(names, list) else []


def _sheets(
    source: Source, scope: Scope, read_sheet: SheetReader
) -> tuple[list[CurationIndex], list[ConfigIssue]]:
    def parse(file: FileVersion) -> CurationIndex | list[ConfigIssue]:
        try:
            return read_sheet(file.read(), Path(os.path.normpath(file.path)))
        except ConfigError as error:
            return error.mistakes

    sheets: list[CurationIndex] = []
    mistakes: list[ConfigIssue] = []
    for position, name in enumerate(files_named(source.data, "curations")):
        try:
            found = scope.open(name, lambda file: file.parse(parse, key=CurationIndex))
        except ValueError as error:
            found = [source.mistake(("curations", position), str(error))]
        if isinstance(found, list):
            mistakes += found
        else:
            sheets.append(found)
        if sum(len(sheet.curations) for sheet in sheets) > MAX_CURATIONS:
            return [], [*mistakes, source.mistake(("curations", position), TOO_MANY)]
    return sheets, mistakes


class _UsedProviders(Mapping[str, ProviderSettings | None]):
    """Records which providers validation asks about, so that changes to others cost nothing."""

    def __init__(self, providers: Mapping[str, ProviderSettings | None]) -> None:
        self._providers = providers
        self._found: dict[object, bool] = {}
        self._read: dict[str, ProviderSettings | None] = {}
        self._listed = False

    def __contains__(self, name: object) -> bool:
        return self._found.setdefault(name, name in self._providers)

    def __getitem__(self, name: str) -> ProviderSettings | None:
        if name not in self:
            raise KeyError(name)
        return self._read.setdefault(name, self._providers[name])

    def __iter__(self) -> Iterator[str]:
        self._listed = True
        return iter(self._providers)

    def __len__(self) -> int:
        self._listed = True
        return len(self._providers)

    def is_unchanged_in(self, providers: Mapping[str, ProviderSettings | None]) -> bool:
        return providers is self._providers or (
            not self._listed
            and all((name in providers) == found for name, found in self._found.items())
            and all(providers[name] == settings for name, settings in self._read.items())
        )


def _validate_cached(file: FileVersion, scope: Scope, validate: Callable[[Source, Scope], T]) -> T:
    """Validate a file, or reuse the last result if the providers and files it read are the same."""
    with file.lock:
        used, files, result = file.parsed.get(validate, (None, {}, None))
        if used is None or not (
            used.is_unchanged_in(scope.providers) and scope.cache.are_current(files)
        ):
            used, files = _UsedProviders(scope.providers), {}
            try:
                result = validate(read_yaml(file), replace(scope, providers=used, files=files))
            except ConfigError as error:
                result = error.mistakes
            file.parsed[validate] = used, files, result
    scope.files |= files
    if isinstance(result, list):
        raise ConfigError(list(result))
    valid: T = result
    return valid


def _own_policy(source: Source, scope: Scope) -> Policy:
    pipelines = source.data.get("pipelines") if isinstance(source.data, dict) else None
    names = [str(name) for name in pipelines] if isinstance(pipelines, dict) else [DEFAULT]
    return source.parse(Policy, replace(scope, pipelines=names))


def _rules(source: Source, scope: Scope) -> tuple[BaseRule, ...]:
    source.require_content("[] for no rules")
    if isinstance(source.data, list):
        source.nest_under("rules")
    return source.parse(RuleFile, scope).rules
