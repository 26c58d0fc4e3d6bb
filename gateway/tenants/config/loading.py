"""Read a configuration folder. A mistake in one file does not affect the others."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from gateway.datasets.curation_sheets import index_sheet
from gateway.tenants.config.settings import GatewaySettings
from policies.config.files import FileCache, Files, FileVersion
from policies.config.references import Place, Scope
from policies.errors import ConfigError, ConfigIssue
from policies.loading.loader import load_policy, read_yaml
from policies.loading.yaml_source import Source
from policies.policy import DEFAULT, Policy
from providers.registry import BUILT_IN
from providers.settings import ProviderSettings

GATEWAY_FILE = "gateway.yaml"
TENANTS_FOLDER = "tenants"

Owner = str | None
"""A tenant's name, or None for gateway.yaml and the folder itself."""
Providers = Mapping[str, ProviderSettings | None]


@dataclass
class ParsedFile:
    """What one version of gateway.yaml, or of a tenant's file, was found to say."""

    files: Files = field(default_factory=dict)
    """Every file that it was read from, or would have been."""
    source: Source | None = None
    mistakes: list[ConfigIssue] = field(default_factory=list)
    policy: Policy | None = None
    settings: GatewaySettings | None = None

    def locate(self, place: Place, message: str) -> ConfigIssue:
        return (
            self.source.mistake(place, message)
            if self.source
            else ConfigIssue(None, 0, "", message)
        )


@dataclass
class Config:
    settings: GatewaySettings
    policies: dict[str, Policy] = field(default_factory=dict)
    """By tenant, for the files that have no mistakes."""
    mistakes: dict[Owner, list[ConfigIssue]] = field(default_factory=dict)
    parsed_files: dict[Owner, ParsedFile] = field(default_factory=dict)
    """Empty if there is no folder."""
    cache: FileCache = field(default_factory=FileCache)

    def all_mistakes(self) -> list[ConfigIssue]:
        return list(dict.fromkeys(one for found in self.mistakes.values() for one in found))

    def locate(self, owner: Owner, place: Place, message: str) -> ConfigIssue:
        return self.parsed_files.get(owner, ParsedFile()).locate(place, message)


def load_config(folder: Path | None) -> Config:
    """Read the folder. Without one, there is a single tenant that scores with the local model."""
    config = Config(GatewaySettings())
    if folder is None:
        scope = Scope(config.settings.providers, Path())
        config.policies[DEFAULT] = Policy.model_validate({}, context=scope)
        return config

    gateway = config.parsed_files[None] = read_gateway(folder, config.cache)
    config.settings = gateway.settings or config.settings
    providers = gateway.settings.providers if gateway.settings else _provider_names(gateway)
    tenants = tenant_files(config.cache.get(folder / TENANTS_FOLDER))
    if mistakes := gateway.mistakes + ([] if tenants else [no_tenants(folder)]):
        config.mistakes[None] = mistakes
    for name, paths in tenants.items():
        parsed = config.parsed_files[name] = read_tenant(paths, providers, config.cache)
        if parsed.policy:
            config.policies[name] = parsed.policy
        else:
            config.mistakes[name] = parsed.mistakes
    return config


def tenant_files(folder: FileVersion) -> dict[str, list[Path]]:
    """Each tenant's policy files in this folder. More than one is a mistake."""
    found = defaultdict(list)
    for entry in folder.entries:
        name, _, suffix = entry.rpartition(".")
        if name and suffix.lower() in ("yaml", "yml") and not entry.startswith((".", "~")):
            found[name].append(folder.path / entry)
    return dict(found)


def no_tenants(folder: Path) -> ConfigIssue:
    message = f"no tenant's policy is here; add one, such as {DEFAULT}.yaml"
    return ConfigIssue(folder / TENANTS_FOLDER, 0, "", message)


def read_gateway(folder: Path, cache: FileCache) -> ParsedFile:
    parsed = ParsedFile()
    scope = Scope({}, folder, files=parsed.files, cache=cache)
    file = scope.file(GATEWAY_FILE)
    try:
        if not file.path.exists():
            message = (
                "not found; give --config the folder that has it, or run `rerank-gateway init DIR`"
            )
            raise ConfigError([ConfigIssue(file.path, 0, "", message)])
        parsed.source = read_yaml(file)
        parsed.source.require_content("{} for the default settings")
        parsed.settings = parsed.source.parse(GatewaySettings, scope)
    except ConfigError as error:
        parsed.mistakes = error.mistakes
    return parsed


def read_tenant(paths: Sequence[Path], providers: Providers, cache: FileCache) -> ParsedFile:
    path, *others = paths
    parsed = ParsedFile()
    scope = Scope(providers, path.parent, files=parsed.files, cache=cache)
    file = scope.file(path.name)
    try:
        parsed.source = read_yaml(file)
        policy = load_policy(file, scope, index_sheet)
        found = [*_reserved(policy, path.stem, scope), *_unpriced(policy, scope)]
        parsed.mistakes = [parsed.locate(*one) for one in found]
        parsed.policy = None if parsed.mistakes or others else policy
    except ConfigError as error:
        parsed.mistakes = error.mistakes
    message = f"{path.name} is the same tenant; keep one of the two"
    parsed.mistakes += [ConfigIssue(other, 0, "", message) for other in others]
    return parsed


class _AnyName(dict[str, None]):
    """Stands for providers that cannot be read, so that no policy is blamed for naming one."""

    def __contains__(self, name: object) -> bool:
        return True

    def __missing__(self, name: str) -> None:
        return None


def _provider_names(gateway: ParsedFile) -> Providers:
    """The providers' names in a gateway.yaml that has mistakes, to check the policies against."""
    written = gateway.source and gateway.source.data
    names = written.get("providers") if isinstance(written, dict) else None
    return dict.fromkeys([*BUILT_IN, *map(str, names)]) if isinstance(names, dict) else _AnyName()


def _reserved(policy: Policy, tenant: str, scope: Scope) -> Iterator[tuple[Place, str]]:
    for label, pipeline in policy.pipelines.items():
        for position, stage in enumerate(pipeline.stages):
            for name in stage.providers_used():
                if (settings := scope.providers[name]) and not settings.allows(tenant):
                    advice = f'name another, or add "{tenant}" to its `tenants` in {GATEWAY_FILE}'
                    place = ("pipelines", label, "stages", position)
                    yield place, f'provider "{name}" is kept to other tenants; {advice}'


def _unpriced(policy: Policy, scope: Scope) -> Iterator[tuple[Place, str]]:
    for place, pipelines in policy.budgeted():
        for name in sorted({name for one in pipelines for name in one.providers_used()}):
            settings = scope.providers[name]
            if settings and settings.enabled and settings.known_price() is None:
                advice = f"give it a `price` in {GATEWAY_FILE}"
                yield place, f'cannot be kept, as provider "{name}" has no known price; {advice}'
