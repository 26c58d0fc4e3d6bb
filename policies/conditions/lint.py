"""The mistakes in an expression that CEL itself lets pass."""

from collections.abc import Iterable, Iterator, Sequence

from policies.conditions import syntax
from policies.conditions.cel import Failure, Program
from policies.conditions.coercion import EACH, KeyPath
from policies.conditions.syntax import Node
from policies.config.references import unknown
from policies.request.search import User

ID_PATHS = {("item", "id"), ("user", "id")}

_PARSED = {
    "matches": "a regular expression; put \\\\ before ( [ * + and ?",
    "timestamp": 'a time; write it like "2027-12-26T00:00:00Z"',
    "duration": 'a duration; write 30 days as "720h"',
}


def literal(function: str, args: Sequence[Node]) -> Iterator[str]:
    """Report a literal pattern, time or duration that cannot be parsed."""
    if (
        function in _PARSED
        and len(args) == 1
        and (text := syntax.literal_text(args[0])) is not None
    ):
        subject = [syntax.text("")] if function == "matches" else []
        if isinstance(Program(syntax.call(function, *subject, args[0])).run({}), Failure):
            yield f'"{text}" is not {_PARSED[function]}'


def comparison(function: str, left: Node, path: KeyPath, right: Node) -> Iterator[str]:
    """Report an `==`, `!=` or `in` that can never match. `path` is the variable on its left."""
    if not path or syntax.form(left) == "call":
        return
    if function == "_==_" and right.const.HasField("null"):
        name = ".".join("entry" if step is EACH else step for step in path)
        yield f"a null counts as missing, so this can never match; write !has({name})"
    first = next(iter(right.list.elements), right)
    if path in ID_PATHS and syntax.form(first.const) in ("int", "uint", "double"):
        yield 'ids compare as strings; put the number in quotes, like "7"'


def names_compared(path: KeyPath, right: Node) -> Iterator[tuple[str, str]]:
    """Yield the provider and pipeline names that it compares with, for the policy to check."""
    if path in (("provider",), ("pipeline",)):
        names = [syntax.literal_text(one) for one in right.list.elements or [right]]
        if None not in names:
            yield from ((str(path[0]), str(name)) for name in names)


def user_keys(paths: Iterable[KeyPath]) -> Iterator[str]:
    for key in dict.fromkeys(path[1] for path in paths if path[0] == "user" and len(path) > 1):
        if key is not EACH and key not in User.model_fields:
            yield f"{unknown('key of user', key, User.model_fields)} (yours are in user.attributes)"
