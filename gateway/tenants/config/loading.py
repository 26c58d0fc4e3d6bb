"""Read a configuration folder. Each file stands or falls by itself."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from gateway.tenants.config.settings import GatewaySettings
from policies.errors import Mistake, Mistakes
from policies.language.references import Place, Scope
from policies.language.source import Source
from policies.loader import load_policy
from policies.policy import DEFAULT, Policy
from providers.catalogue import BUILT_IN
from providers.settings import ProviderSettings

GATEWAY_FILE = "gateway.yaml"
TENANTS_FOLDER = "tenants"


@dataclass
class Config:
    settings: GatewaySettings
    policies: dict[str, Policy] = field(default_factory=dict)
    """By tenant, for the files that have no mistakes."""
    mistakes: dict[str | None, list[Mistake]] = field(default_factory=dict)
    """By tenant, and under None for gateway.yaml and the folder itself."""
    sources: dict[str | None, Source] = field(default_factory=dict)
    """Keyed likewise."""
    files: set[Path] = field(default_factory=set)
    """Every file that it was read from, or would have been."""

    def all_mistakes(self) -> list[Mistake]:
        return list(dict.fromkeys(one for found in self.mistakes.values() for one in found))

    def refuse(self, tenant: str, mistakes: Sequence[Mistake]) -> None:
        self.policies.pop(tenant, None)
        self.mistakes.setdefault(tenant, []).extend(mistakes)

    def locate(self, tenant: str | None, place: Place, message: str) -> Mistake:
        source = self.sources.get(tenant)
        return source.mistake(place, message) if source else Mistake(None, 0, "", message)


def load_config(folder: Path | None, last_good: GatewaySettings | None = None) -> Config:
    """With no folder, one tenant that scores with the local model.

    If gateway.yaml has mistakes, policies are read against `last_good`.
    """
    config = Config(last_good or GatewaySettings())
    if folder is None:
        scope = Scope(config.settings.providers, Path())
        config.policies[DEFAULT] = Policy.model_validate({}, context=scope)
        return config

    providers = _load_gateway(folder, config, last_good)
    paths = tenant_files(folder)
    if not paths:
        message = f"no tenant's policy is here; add one, such as {DEFAULT}.yaml"
        config.mistakes.setdefault(None, []).append(
            Mistake(folder / TENANTS_FOLDER, 0, "", message)
        )
    for path in paths:
        try:
            _load_tenant(path, Scope(providers, path.parent, files=config.files), config)
        except Mistakes as error:
            config.refuse(path.stem, error.mistakes)
    return config


def tenant_files(folder: Path) -> list[Path]:
    return sorted(
        path
        for path in (folder / TENANTS_FOLDER).glob("*")
        if path.suffix.lower() in (".yaml", ".yml") and not path.name.startswith((".", "~"))
    )


class _AnyName(dict[str, None]):
    """Stands for providers that cannot be read, so that no policy is blamed for naming one."""

    def __contains__(self, name: object) -> bool:
        return True

    def __missing__(self, name: str) -> None:
        return None


def _load_gateway(
    folder: Path, config: Config, last_good: GatewaySettings | None
) -> Mapping[str, ProviderSettings | None]:
    path = folder / GATEWAY_FILE
    config.files.add(path)
    try:
        if not path.exists():
            message = (
                "not found; give --config the folder that has it, or run `rerank-gateway init DIR`"
            )
            raise Mistakes([Mistake(path, 0, "", message)])
        source = config.sources[None] = Source(path)
        source.require_content("{} for the default settings")
        config.settings = source.parse(GatewaySettings, Scope({}, folder))
    except Mistakes as error:
        config.mistakes[None] = error.mistakes
        if last_good is None:
            # Its providers' names still serve to find the mistakes in the policies.
            written = config.sources[None].data if None in config.sources else None
            names = written.get("providers") if isinstance(written, dict) else None
            if not isinstance(names, dict):
                return _AnyName()
            return dict.fromkeys([*BUILT_IN, *map(str, names)])
    return config.settings.providers


def _load_tenant(path: Path, scope: Scope, config: Config) -> None:
    tenant = path.stem
    if tenant in config.sources:
        message = f"{config.sources[tenant].path.name} is the same tenant; keep one of the two"
        raise Mistakes([Mistake(path, 0, "", message)])
    source = config.sources[tenant] = Source(path)
    policy = load_policy(source, scope)
    if unpriced := [source.mistake(*found) for found in _unpriced(policy, scope)]:
        raise Mistakes(unpriced)
    config.policies[tenant] = policy


def _unpriced(policy: Policy, scope: Scope) -> Iterator[tuple[Place, str]]:
    for place, pipelines in policy.budgeted():
        for name in sorted({name for one in pipelines for name in one.providers_used()}):
            settings = scope.providers[name]
            if settings and settings.enabled and settings.known_price() is None:
                advice = f"give it a `price` in {GATEWAY_FILE}"
                yield place, f'cannot be kept, as provider "{name}" has no known price; {advice}'
