"""Tell an edit that may be a half-written file from one that is safe to apply at once.

YAML or CSV that is cut at the end of a line is usually still valid, so the only sign is that
something which the last good version had is gone.
"""

import json
from functools import lru_cache
from typing import Any, get_args

from gateway.tenants.config.loading import ParsedFile
from policies.config.files import FileVersion
from policies.curations.curation import Curation
from policies.curations.index import CurationIndex
from policies.loading.loader import files_named
from policies.loading.yaml_source import Source
from policies.policy import Policy
from policies.rules.filters import Filter

FILTER_ACTIONS = get_args(Filter.model_fields["action"].annotation)
FILE_KEYS = ("include", "curations")


def may_be_truncated(old: ParsedFile, new: ParsedFile) -> bool:
    """Whether any of its files lost what a half-written one would. `new` has no mistakes."""
    pairs = [(old.files[path], file) for path, file in new.files.items() if path in old.files]
    # The first of each is the owner's own file, which may have gone from .yml to .yaml.
    pairs.append((next(iter(old.files.values())), next(iter(new.files.values()))))
    return any(before is not after and _loses(before, after) for before, after in pairs)


def ends_in_its_keys(old: ParsedFile, new: ParsedFile) -> bool:
    """Whether the file stops in `api_keys_env` though it used to go on: that is no revocation."""
    before, after = (one.source and one.source.data for one in (old, new))
    if not (isinstance(before, dict) and isinstance(after, dict) and before and after):
        return False
    return _last(after) == "api_keys_env" and _last(before) not in after


def with_new_filters(old: Policy, new: Policy) -> Policy:
    """The policy to serve while an edit waits: it hides whatever either version would."""

    def filters(policy: Policy) -> dict[str, Filter]:
        rules = (rule for rule in policy.rules if isinstance(rule, Filter))
        return {rule.model_dump_json(exclude={"name"}): rule for rule in rules}

    known = filters(old)
    added = [rule for meaning, rule in filters(new).items() if meaning not in known]
    hidden = {row for sheet in old.rule_set.sheets for row in _hides(sheet)}
    sheets = [_further_hides(sheet, hidden) for sheet in new.rule_set.sheets]
    if not (added or any(sheet.curations for sheet in sheets)):
        return old
    return old.with_rules([*old.rules, *added], [*old.rule_set.sheets, *sheets])


def _hides(sheet: CurationIndex) -> dict[Curation, int]:
    """Its `hide` rows, each with its line."""
    rows = zip(sheet.curations, sheet.lines, strict=True)
    return {row: line for row, line in rows if row.action == "hide"}


def _further_hides(sheet: CurationIndex, known: set[Curation]) -> CurationIndex:
    further = {row: line for row, line in _hides(sheet).items() if row not in known}
    return CurationIndex(list(further), sheet.path, list(further.values()))


def _sheet_loses(before: CurationIndex, after: CurationIndex) -> bool:
    kept = _hides(after)
    is_shorter = len(after.curations) < len(before.curations)
    return is_shorter or not all(row in kept for row in _hides(before))


def _loses(old: FileVersion, new: FileVersion) -> bool:
    before, after = old.parsed.get(Source), new.parsed.get(Source)
    if isinstance(before, Source) and isinstance(after, Source):
        in_brackets = (new.content or b"").lstrip().startswith((b"{", b"["))
        return _yaml_loses(before, after, in_brackets)
    before, after = old.parsed.get(CurationIndex), new.parsed.get(CurationIndex)
    if isinstance(before, CurationIndex) and isinstance(after, CurationIndex):
        return _sheet_loses(before, after)
    if new.parsed or old.content is None or new.content is None:
        return False  # A model that is cut short cannot be loaded at all.
    was, now = (text.decode(errors="replace").strip() for text in (old.content, new.content))
    return _ends_early(was, now) or _ends_early(was.splitlines(), now.splitlines())


@lru_cache(maxsize=8)  # Every tenant that includes the file asks the same.
def _yaml_loses(before: Source, after: Source, in_brackets: bool) -> bool:
    """A document `in_brackets`, such as JSON, is whole if it can be parsed."""
    old, new = before.data, after.data
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return True
    rules_are_whole = in_brackets or (bool(new) and _last(new) != "rules")
    return (
        any(set(files_named(old, key)) - set(files_named(new, key)) for key in FILE_KEYS)
        or bool(old.get("admin_key_env") and not new.get("admin_key_env"))
        or _removes_rules(old.get("rules") or [], new.get("rules") or [], rules_are_whole)
        or (not in_brackets and _ends_early(old, new))
    )


def _removes_rules(old: list[dict[str, Any]], new: list[dict[str, Any]], whole: bool) -> bool:
    """A rule that is changed is not removed. But in a list that may be cut short, an unnamed filter
    that seems changed may be a new rule, with the old one still to come."""
    if len(new) < len(old):
        return True
    kept = set(map(_canonical, new))
    by_name = {rule.get("name"): rule for rule in new}
    for rule in () if whole else old:
        if rule["action"] in FILTER_ACTIONS and _canonical(rule) not in kept:
            changed = by_name.get(rule["name"]) if rule.get("name") else None
            if not changed or any(_ends_early(rule[key], changed.get(key)) for key in rule):
                return True
    return False


def _ends_early(old: object, new: object) -> bool:
    """Whether `new` lacks what `old` ended with."""
    match old, new:
        case dict(), dict() if old:
            last = _last(old)
            return last not in new or (last == _last(new) and _ends_early(old[last], new[last]))
        case list(), list() if old and old[-1] not in new:
            # An insertion may have pushed the last entry past the cut.
            return len(new) < len(old) or new[-1] in old or _ends_early(old[-1], new[-1])
        case str(), str():
            return old != new and old.startswith(new.rstrip())
    return new is None and old is not None


def _last(mapping: dict[Any, Any]) -> Any:
    return next(reversed(mapping))


def _canonical(rule: object) -> str:
    return json.dumps(rule, sort_keys=True, default=str)
