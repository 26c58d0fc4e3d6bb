"""Reads off a condition the texts that it looks for, in the query or among the ids."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from policies.conditions import syntax
from policies.conditions.coercion import COERCIONS
from policies.conditions.syntax import Node
from policies.request.search import folded

_SEARCHES = ("contains", "startsWith", "endsWith")
_NO_EFFECT = ("lowerAscii", "trim")
# In a regular expression: an escape that has no argument, a class, a repeat, or one character.
_PATTERN_PART = re.compile(
    r"\\[bBdDsSwWAz\W]|\[\^?[^\]\[\\]+\]|\{\d+(?:,\d*)?\}|\(\?i\)|\(\?:|.", re.DOTALL
)


class QueryTerm(NamedTuple):
    text: str
    is_whole: bool
    """Whether it must be the whole query, or may be any part of it."""


Terms = list[QueryTerm] | None
"""The condition is false unless the query has one of them. None if any query could do."""


def query_terms(node: Node, bound: dict[str, list[str]] | None = None) -> Terms:
    """`bound` has the texts that a macro's variable takes."""
    bound = bound or {}
    if syntax.form(node) == "loop":
        return _exists(node.loop, bound)
    function, args = node.call.function, list(node.call.args)
    if function == "_&&_":
        return _most_selective(query_terms(one, bound) for one in args)
    if function == "_||_":
        return _any_of(query_terms(one, bound) for one in args)
    if function == "_==_" and any(map(_is_query, args)):
        return _terms(_texts(args[_is_query(args[0])], bound), is_whole=True)
    if function == "@in" and _is_query(args[0]):
        return _terms(_list(args[1]), is_whole=True)
    if function == "@in" and args[1].call.function == "split" and _is_query(args[1].call.target):
        return _terms(_texts(args[0], bound), is_whole=False)
    if function in _SEARCHES and _is_query(node.call.target):
        return _terms(_texts(args[0], bound), is_whole=False)
    if function == "matches" and _is_query(node.call.target):
        patterns = _texts(args[0], bound)
        return _any_of(map(_pattern_terms, patterns)) if patterns else None
    return None


def compared_ids(node: Node) -> list[str]:
    """The texts in `item.id == "a"` and `item.id in ["b", "c"]`, alone or as alternatives."""
    function, args = node.call.function, list(node.call.args)
    if function in ("_||_", "_&&_"):
        return [text for one in args for text in compared_ids(one)]
    if function in ("_==_", "@in") and any(map(_is_id, args)):
        return [text for one in args for text in _texts(one, {}) or _list(one) or ()]
    return []


def _is_id(node: Node) -> bool:
    return (node.select.operand.ident.name, node.select.field) == ("item", "id")


def _exists(loop: Node, bound: dict[str, list[str]]) -> Terms:
    """As in `["gift", "present"].exists(word, query.contains(word))`."""
    texts = _list(loop.range)
    if not texts or loop.step.call.function != "_||_" or loop.variable == "query":
        return None
    return query_terms(loop.step.call.args[1], bound | {loop.variable: texts})


def _is_query(node: Node) -> bool:
    if node.call.function in _NO_EFFECT:
        return _is_query(node.call.target)
    return bool(node.ident.name == "query")


def _texts(node: Node, bound: dict[str, list[str]]) -> list[str] | None:
    text = syntax.literal_text(node)
    return bound.get(node.ident.name) if text is None else [text]


def _list(node: Node) -> list[str] | None:
    texts = [syntax.literal_text(one) for one in node.list.elements]
    return None if None in texts else list(map(str, texts))


def _terms(texts: list[str] | None, *, is_whole: bool) -> Terms:
    terms = [QueryTerm(COERCIONS["query"](text), is_whole) for text in texts or ()]
    return terms if terms and all(is_whole or term.text for term in terms) else None


def _any_of(alternatives: Iterable[Terms]) -> Terms:
    terms = []
    for one in alternatives:
        if one is None:
            return None
        terms += one
    return terms


def _most_selective(required: Iterable[Terms]) -> Terms:
    def weakest(terms: list[QueryTerm]) -> tuple[bool, int]:
        return min((term.is_whole, len(term.text)) for term in terms)

    return max(filter(None, required), key=weakest, default=None)


def _pattern_terms(pattern: str) -> Terms:
    """Plain text that any match of a regular expression has."""
    parts = _PATTERN_PART.findall(pattern)
    if "\\" in parts or "[" in parts or re.search(r"\(\?(?!i\)|:)", pattern):
        return None  # It has syntax that is not read here.
    return _alternatives([")", *reversed(parts)])


def _alternatives(parts: list[str]) -> Terms:
    """Read up to the end of a group. `parts` is a stack, with the next one last."""
    branches: list[list[Terms]] = [[]]
    run = ""
    while parts:
        part = parts.pop()
        inner = _alternatives(parts) if part in ("(", "(?:") else None
        is_optional = bool(parts) and parts[-1][0] in "?*{"
        is_plain = len(part) == 1 and (part.isalnum() or part in " -'")
        if is_plain and folded(part) == part.lower() and not is_optional:
            run += part
            continue
        branches[-1] += [_terms([run], is_whole=False), None if is_optional else inner]
        run = ""
        if part == ")":
            break
        if part == "|":
            branches.append([])
    return _any_of(map(_most_selective, branches))
