"""A tenant's policy file."""

import hashlib
from collections.abc import Collection, Iterator, Sequence
from datetime import UTC, tzinfo
from functools import cached_property
from operator import not_
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import Field, ValidationInfo, field_validator, model_validator

from policies.conditions.predicates import When
from policies.config.model_files import AS_DIGEST, from_path
from policies.config.references import (
    Name,
    PipelineName,
    Place,
    current_scope,
    raise_mistakes,
    unknown,
)
from policies.curations.index import CurationIndex
from policies.errors import BadRequest
from policies.expansion.model import ExpansionModel
from policies.expansion.query_map import QueryMap
from policies.experiments import Experiment
from policies.items.values import DAY_S
from policies.pipeline import Pipeline
from policies.request.search import SearchRequest
from policies.rules.actions import Rule
from policies.rules.base import BaseRule
from policies.rules.rule_set import RuleSet
from policies.run.state import RunState
from policies.source import Pictures, Source
from policies.stages.base import Stage
from providers.billing.limits import Caps, Rate
from providers.schema import EnvName, Milliseconds, Settings, Several

DEFAULT = "default"
DEFAULT_PIPELINES: Any = {DEFAULT: {"stages": [{"type": "score", "providers": ["local"]}]}}


class Route(Settings):
    when: When
    pipeline: PipelineName


class CacheSettings(Settings):
    ttl_s: Annotated[float, Field(ge=0, le=366 * DAY_S)] = 3600
    """How long scores are remembered. 0 turns the cache off."""


class LogSettings(Settings):
    retention_days: Annotated[int, Field(ge=0, le=3660)] = 30
    """How long requests and feedback are kept. 0 logs nothing but counts."""
    capture: Annotated[float, Field(ge=0, le=1)] = 0
    """The share of requests that are kept whole, for `replay` and `train ltr`."""


class CompatSettings(Settings):
    """For callers of the Cohere, Jina and TEI formats, who cannot see `degraded`."""

    on_failure: Literal["error", "input_order"] = "error"
    """When no provider scored anything: a 503, or the documents in their own order."""


class ExpansionSettings(Settings):
    model: Annotated[ExpansionModel | None, from_path("expansion", ExpansionModel), AS_DIGEST]
    """The path of a file from `train expansion`. A new file there is loaded like any edit."""


class RuleFile(Settings):
    """Rules that several tenants include."""

    rules: tuple[Rule, ...] = ()


class Policy(Settings):
    """What one tenant wants. The file's name is the tenant's."""

    api_keys_env: Several[EnvName] = ()
    """Environment variables that hold the tenant's keys, sent as `Authorization: Bearer`."""
    deadline_ms: Milliseconds = 3000
    """Counted from a request's arrival, over every stage, retry and fallback."""
    budget_usd: Caps | None = None
    """At a cap the tenant drops to its free providers."""
    rate_limit: Rate | None = None
    """Requests, such as `200/second`."""
    id_field: Annotated[str, Field(min_length=1)] | None = None
    """The field that is the id of a candidate without `id`, such as `objectID`."""
    cache: CacheSettings = CacheSettings()
    log: LogSettings = LogSettings()
    compat: CompatSettings = CompatSettings()
    expansion: ExpansionSettings | None = None
    """For `/v1/expand`, and `score` stages with `expand`."""
    routes: tuple[Route, ...] = ()
    """A request runs its own `pipeline`, else that of the first match here, else `default`."""
    pipelines: dict[Name, Pipeline] = Field(DEFAULT_PIPELINES, validate_default=True)
    include: Several[str] = ()
    """Files of further rules, which come after the tenant's own."""
    rules: tuple[Rule, ...] = ()
    """Run after whichever pipeline did, degraded or not."""
    curations: Several[str] = ()
    """Sheets (CSV or .xlsx) whose rows each pin, hide, boost or bury an item for a query."""
    time_zone: ZoneInfo | None = None
    """For curations' dates and times that have no offset, such as `Europe/Berlin`. Default: UTC."""
    experiments: tuple[Experiment, ...] = ()
    """The first that enrols a request takes it."""

    _sheets: Sequence[CurationIndex] = ()
    # Left out of `version` when unset, so that a policy without them keeps its version.
    editor_keys_env: dict[Name, EnvName] = Field({}, exclude_if=not_)
    """Each editor's label, with the variable that holds its key. Such a key opens this tenant's
    console and `/v1/merchandising`, and nothing else."""
    source: Source | None = Field(None, exclude_if=not_)
    """The shop's own search, for previews and `judge`. Serving never calls it."""
    pictures: Pictures | None = Field(None, exclude_if=not_)
    """Where the console may load the products' pictures from."""

    @field_validator("pipelines")
    @classmethod
    def _has_default(cls, pipelines: dict[str, Pipeline]) -> dict[str, Pipeline]:
        if DEFAULT not in pipelines:
            raise ValueError(f'add a pipeline named "{DEFAULT}", for requests that match no route')
        return pipelines

    @model_validator(mode="after")
    def _parts_fit_together(self, info: ValidationInfo) -> Self:
        raise_mistakes(self._mistakes(info))
        return self

    def _mistakes(self, info: ValidationInfo) -> Iterator[tuple[Place, str]]:
        yield from _repeated_names("rule", [rule.name for rule in self.rules])
        yield from _repeated_names("experiment", [one.name for one in self.experiments])
        for name, pipeline in self.pipelines.items():
            for position, stage in enumerate(pipeline.stages):
                place, earlier = ("pipelines", name, "stages", position), pipeline.stages[:position]
                if stage.uses_expansion() and not self.expansion:
                    advice = "it needs a model; add `expansion: {model: PATH}` to the policy"
                    yield (*place, "expand"), advice
                for below, message in stage.provider_mistakes(
                    earlier, current_scope(info).providers
                ):
                    yield (*place, *below), message

    @property
    def expansion_model(self) -> ExpansionModel | None:
        return self.expansion.model if self.expansion else None

    def query_map(self) -> QueryMap:
        """The learned query clusters, as drawn in training. Empty without a model."""
        return self.expansion_model.query_map if self.expansion_model else QueryMap()

    @cached_property
    def version(self) -> str:
        """Changes with the policy's meaning and the files it reads, not with its layout."""
        meaning = [self.model_dump_json(), *(sheet.digest for sheet in self._sheets)]
        return hashlib.sha256("".join(meaning).encode()).hexdigest()[:6]

    @cached_property
    def rule_set(self) -> RuleSet:
        return RuleSet(self.rules, self._sheets)

    @property
    def zone(self) -> tzinfo:
        return self.time_zone or UTC

    def with_rules(self, rules: Sequence[BaseRule], sheets: Sequence[CurationIndex]) -> "Policy":
        """A copy with others. `model_copy` would keep cached properties, like `version`."""
        fields: dict[str, Any] = {name: getattr(self, name) for name in Policy.model_fields}
        fields["rules"] = tuple(rules)
        policy = Policy.model_construct(self.model_fields_set, **fields)
        policy._sheets = sheets
        # These are built here, and not on the event loop.
        _ = policy.rule_set, [sheet.digest for sheet in sheets]
        return policy

    def all_stages(self) -> list[Stage]:
        return [stage for pipeline in self.pipelines.values() for stage in pipeline.stages]

    def fields_read(self) -> set[str]:
        """The candidates' fields that its stages, its rules and `id_field` name."""
        readers: list[Stage | Rule] = [*self.all_stages(), *self.rules]
        names = {name for reader in readers for name in reader.fields_read()}
        return names | {self.id_field} if self.id_field else names

    def providers_used(self) -> set[str]:
        return {name for stage in self.all_stages() for name in stage.providers_used()}

    def providers_needed(self) -> set[str]:
        return {name for stage in self.all_stages() for name in stage.providers_needed()}

    def budgeted(self) -> Iterator[tuple[Place, Collection[Pipeline]]]:
        """Where each budget is written, and the pipelines that spend from it."""
        if self.budget_usd:
            yield ("budget_usd",), self.pipelines.values()
        for position, experiment in enumerate(self.experiments):
            if experiment.budget_usd:
                variants = [self.pipelines[name] for name in experiment.variant]
                yield ("experiments", position, "budget_usd"), variants

    def pipeline_deadline_ms(self, pipeline: str) -> float:
        return self.pipelines[pipeline].deadline_ms or self.deadline_ms

    def route(self, search: SearchRequest, asked_for: str | None, state: RunState) -> str:
        """The name of the pipeline that a request runs."""
        if asked_for is not None:
            if asked_for not in self.pipelines:
                raise BadRequest(f"pipeline: {unknown('pipeline', asked_for, self.pipelines)}")
            return asked_for
        for route in self.routes:
            if route.when.evaluate_request(
                search, DEFAULT, state, f'the route to "{route.pipeline}"'
            ):
                return route.pipeline
        return DEFAULT


def _repeated_names(kind: str, names: Sequence[str | None]) -> Iterator[tuple[Place, str]]:
    first: dict[str, int] = {}
    for position, name in enumerate(names):
        if name and first.setdefault(name, position) < position:
            yield (f"{kind}s", position, "name"), f"an earlier {kind} has this name; choose another"
