"""A version's curations and rules: how they are checked, stored and put in force.

All of it is slow for a long list, so call it in a thread. No single step holds the GIL for long.
"""

import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import msgspec
from pydantic import ValidationError

from gateway.storage.publications import Head
from policies.config.references import Scope
from policies.curations.curation import Curation
from policies.curations.validation import parse_curations
from policies.errors import BadRequest
from policies.loading.yaml_source import describe_mistake
from policies.merchandising import NOTHING_PUBLISHED, Merchandising
from policies.policy import RuleFile
from policies.ranker import Tenant

MAX_RULES = 2000
MAX_RULE_BYTES = 2**15
ROWS_PER_LINE = 1000
MISTAKES_IN_MESSAGE = 20

_read_curations = msgspec.json.Decoder(list[Curation]).decode


class Mistake(msgspec.Struct):
    list: str
    """`curations` or `rules`, or `sheet` for an import."""
    row: int
    """Counted from 1. It is 0 where the list as a whole is meant."""
    key: str
    message: str

    def __str__(self) -> str:
        where = f"{self.list}, row {self.row}" if self.row else self.list
        return ": ".join(filter(None, [where, self.key, self.message]))


class Mistakes(BadRequest):
    def __init__(self, mistakes: list[Mistake]) -> None:
        lines = list(map(str, mistakes[:MISTAKES_IN_MESSAGE]))
        if more := len(mistakes) - len(lines):
            lines.append(f"and {more:,} more, which `mistakes` lists")
        super().__init__("\n".join(lines))
        self.mistakes = mistakes


class Content(NamedTuple):
    curations: Sequence[Curation] = ()
    rules: Sequence[dict[str, Any]] = ()
    """As they were written."""

    @classmethod
    def checked(cls, curations: Sequence[object], rules: Sequence[Any], tenant: Tenant) -> Self:
        """Raises `Mistakes`."""
        valid, found = parse_curations(curations)
        mistakes = [Mistake("curations", *one) for one in found]
        if mistakes := mistakes + list(_rule_mistakes(rules, tenant)):
            raise Mistakes(mistakes)
        return cls(valid, rules)

    @classmethod
    def unpack(cls, packed: bytes) -> Self:
        rules, *lines = _lines(packed)
        curations = [one for line in lines for one in _read_curations(line)]
        return cls(curations, msgspec.json.decode(rules))

    def pack(self) -> bytes:
        """Lines of JSON under zlib: the list of rules, and then short lists of curations."""
        lines = [msgspec.json.encode(self.rules)]
        for start in range(0, len(self.curations), ROWS_PER_LINE):
            lines.append(msgspec.json.encode(self.curations[start : start + ROWS_PER_LINE]))
        return zlib.compress(b"\n".join(lines), 3)

    def compile(self, number: int) -> Merchandising:
        """A rule stays in force even if the pipeline or provider that it names has gone."""
        scope = Scope({}, Path())
        rules = [_parse_rule(rule, scope).rules[0] for rule in self.rules]
        return Merchandising(number, self.curations, rules)


class Version(NamedTuple):
    """A version as a worker holds it."""

    head: Head | None
    packed: bytes
    content: Content
    merchandising: Merchandising

    @classmethod
    def load(cls, head: Head, packed: bytes) -> Self:
        content = Content.unpack(packed)
        return cls(head, packed, content, content.compile(head.version))

    @property
    def number(self) -> int:
        return self.merchandising.version


EMPTY = Version(None, Content().pack(), Content(), NOTHING_PUBLISHED)


def as_json(number: int, packed: bytes) -> bytes:
    """The answer of `GET /v1/merchandising`, made without parsing the rows."""
    rules, *lines = _lines(packed)
    curations = b",".join(line[1:-1] for line in lines)
    return b'{"version":%d,"curations":[%b],"rules":%b}' % (number, curations, rules)


def _lines(packed: bytes) -> list[bytes]:
    return zlib.decompress(packed).split(b"\n")


def _parse_rule(rule: object, scope: Scope) -> RuleFile:
    return RuleFile.model_validate({"rules": [rule]}, context=scope)


def _rule_mistakes(rules: Sequence[Any], tenant: Tenant) -> Iterator[Mistake]:
    if len(rules) > MAX_RULES:
        advice = "use curations for single products"
        yield Mistake("rules", 0, "", f"there are more than {MAX_RULES:,}; {advice}")
        return
    providers = {name: managed.settings for name, managed in tenant.services.providers.items()}
    scope, first = Scope(providers, Path(), tenant.policy.pipelines), dict[str, int]()
    for row, rule in enumerate(rules, 1):
        if len(msgspec.json.encode(rule)) > MAX_RULE_BYTES:
            yield Mistake("rules", row, "", f"it is over {MAX_RULE_BYTES // 1024} KB; split it")
            continue
        try:
            name = _parse_rule(rule, scope).rules[0].name
        except ValidationError as error:
            for found in error.errors()[:MISTAKES_IN_MESSAGE]:
                key = ".".join(map(str, found["loc"][3:]))  # After `rules`, 0 and the action.
                for message in describe_mistake(found, RuleFile):
                    yield Mistake("rules", row, key, message)
        else:
            if name and first.setdefault(name, row) < row:
                yield Mistake("rules", row, "name", f"row {first[name]} has it; choose another")
