"""Read a policy file, with the rule files that it includes."""

import os
from dataclasses import replace
from pathlib import Path

from policies.errors import Mistake, Mistakes
from policies.language.references import Scope
from policies.language.source import Source
from policies.policy import DEFAULT, Policy, RuleFile
from policies.rules.schema import BaseRule
from providers.schema import listed


def load_policy(source: Source, scope: Scope) -> Policy:
    """Raises `Mistakes`, with all that there are in the file and in those it includes."""
    source.require_content("{} for the default policy")
    written = source.data
    pipelines = written.get("pipelines") if isinstance(written, dict) else None
    names = [str(name) for name in pipelines] if isinstance(pipelines, dict) else [DEFAULT]

    mistakes: list[Mistake] = []
    included: list[BaseRule] = []
    for position, name in enumerate(_includes(written)):
        path = Path(os.path.normpath(scope.folder / name))
        try:
            scope.read(name)
            included += _rules_in(path, scope)
        except ValueError as error:
            mistakes.append(source.mistake(("include", position), str(error)))
        except Mistakes as error:
            mistakes += error.mistakes
    try:
        policy = source.parse(Policy, replace(scope, pipelines=names))
    except Mistakes as error:
        raise Mistakes(error.mistakes + mistakes) from None
    if mistakes:
        raise Mistakes(mistakes)
    rules = [
        rule.model_copy(update={"name": rule.name or f"{rule.action}-{number}"})
        for number, rule in enumerate([*policy.rules, *included], 1)
    ]
    return policy.model_copy(update={"rules": tuple(rules)})


def _includes(written: object) -> list[str]:
    names = listed(written.get("include")) if isinstance(written, dict) else None
    return [name for name in names if type(name) is str] if isinstance(names, list) else []


def _rules_in(path: Path, scope: Scope) -> tuple[BaseRule, ...]:
    source = Source(path)
    source.require_content("[] for no rules")
    if isinstance(source.data, list):
        source.nest_under("rules")
    return source.parse(RuleFile, scope).rules
