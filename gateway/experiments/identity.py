"""A digest of what an experiment compares. Its figures start afresh when that changes."""

import hashlib
from collections.abc import Collection, Iterator, Mapping, Sequence

import msgspec

from policies.conditions import syntax
from policies.conditions.cel import parse
from policies.conditions.lint import names_compared
from policies.conditions.predicates import Condition
from policies.experiments import Experiment
from policies.policy import Policy
from policies.rules.base import BaseRule
from providers.settings import ProviderSettings


def digests(
    policy: Policy,
    experiment: Experiment,
    providers: Mapping[str, ProviderSettings],
    contents: Mapping[str, str],
    published: Sequence[BaseRule],
) -> tuple[str, str]:
    """The digest, and the one under which 0.1.0 logged the same experiment.

    That release knew a folder's model by its path, and took no account of rules or of disabled
    providers. `contents` has a digest of the files of each provider whose model is a folder.
    """
    by_name = {name: one.model_identity() for name, one in providers.items()}
    by_behaviour: dict[str, object] = dict(by_name)
    for name, (kind, _, options) in by_name.items():
        if not providers[name].enabled:
            by_behaviour[name] = None
        elif name in contents:
            by_behaviour[name] = kind, options | {"model": contents[name]}
    rules = _rules([*policy.rules, *published], experiment)
    return (
        _digest([*_pipelines(policy, experiment, by_behaviour), *rules]),
        _digest(list(_pipelines(policy, experiment, by_name))),
    )


def _pipelines(
    policy: Policy, experiment: Experiment, models: Mapping[str, object]
) -> Iterator[object]:
    """Defaults are left out, so that a release that adds a setting changes no digest."""
    yield from (experiment.mode, experiment.variant_share)
    for pair in sorted(experiment.pairs.items()):
        for name in pair:
            pipeline = policy.pipelines[name]
            yield pipeline.model_dump(mode="json", exclude_defaults=True)
            yield from (models[used] for used in sorted(pipeline.providers_used()))
            expands = any(stage.uses_expansion() for stage in pipeline.stages)
            if expands and policy.expansion_model:
                yield policy.expansion_model.digest


def _rules(rules: Sequence[BaseRule], experiment: Experiment) -> Iterator[object]:
    """Those that may treat the arms differently: by their pipelines' names, or by their scores."""
    pairs = sorted(experiment.pairs.items())
    for rule in rules:
        conditions: list[Condition] = [one for one in (rule.when, rule.where) if one]
        by_name = any(
            _names_apart(parse(one.source, about_items=True)[0], pair)
            for one in conditions
            if "pipeline" in one.source
            for pair in pairs
        )
        if by_name or any(one.reads_scores for one in conditions):
            yield rule.model_dump(mode="json", exclude={"name", "campaign"}, exclude_defaults=True)
        if by_name:
            yield pairs  # The names decide which arm it acts on.


def _names_apart(node: syntax.Node, pair: Collection[str]) -> bool:
    """Any use of `pipeline` may, except a comparison with names that has one result for both."""
    if node.DESCRIPTOR.name == "Expr":
        if node.ident.name == "pipeline":
            return True
        if node.call.function in ("_==_", "_!=_", "@in"):
            left, right = node.call.args
            names = {name for _, name in names_compared(("pipeline",), right)}
            if left.ident.name == "pipeline" and names:
                return len(names.intersection(pair)) == 1
    return any(
        _names_apart(child, pair)
        for field, value in node.ListFields()
        if field.message_type
        for child in ([value] if hasattr(value, "ListFields") else value)
    )


def _digest(parts: list[object]) -> str:
    return hashlib.sha256(msgspec.json.encode(parts, order="sorted")).hexdigest()[:10]
