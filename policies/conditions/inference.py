"""Type inference on CEL's syntax tree: what each value that an expression reads is used as.

Each read of the request or the item is rewritten into a read of an `Input`, which is converted
before the runtime sees it. A value that only the runtime knows is converted by a call from there.
"""

import json
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from policies.conditions import lint, syntax
from policies.conditions.cel import ADD, COERCE, ITEM_VARIABLES, REQUEST, REQUEST_VARIABLES
from policies.conditions.coercion import COERCIONS, EACH, KeyPath, fold_pattern
from policies.conditions.syntax import Node, call

_VARIABLE_TYPES = {"query": "query", "locale": "locale", "relevance": "number"}
_VARIABLE_TYPES |= {"pipeline": "text", "provider": "text"}
_LITERAL_TYPES = {"bool": "boolean", "int": "number", "uint": "number", "double": "number"}
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d.*)?")
_FRAGMENT = {"query": "query_part", "locale": "locale"}
"""The types that have a normal form, and the coercion for a piece of one."""
_NORMAL_FORMS = {"query", "query_part", "locale", "date", "equatable"}
"""Coercions that literals and computed values need too, for both sides to be alike."""
_SEARCHES = {"contains": "boolean", "startsWith": "boolean", "endsWith": "boolean"}
_SEARCHES |= {"indexOf": "number", "lastIndexOf": "number"}
_EDITS = {"lowerAscii", "upperAscii", "trim", "substring", "charAt", "replace", "split"}
_SIGNATURES = {
    # A function's name: what its arguments are used as, and the type of its result.
    **dict.fromkeys(["_&&_", "_||_", "!_", "bool"], ("boolean", "boolean")),
    **dict.fromkeys(["_*_", "_/_", "_%_", "-_", "double", "int", "uint"], ("number", "number")),
    **dict.fromkeys(["math.isNaN", "math.isInf", "math.isFinite"], ("number", "boolean")),
    "size": (None, "number"),
    "duration": ("single", "duration"),
}


class Input(NamedTuple):
    """A value that the expression reads from the request or the item, with its target type."""

    path: KeyPath
    """From a variable's name on."""
    target: str | None
    """The coercion. None leaves the value as it is."""


@dataclass
class Operand:
    """A node of the tree, with what has been inferred about it."""

    node: Node
    depth: float
    type: str | None = None
    """Its type, or that of its entries. None where that depends on what is sent."""
    is_list: bool = False
    path: KeyPath = ()
    """Where it is read from, if it is a variable or a key below one."""
    head: Node = None
    """The node at the start of that path, which is replaced by a read of an `Input`."""
    uses: "list[tuple[Operand, str | None, KeyPath]] | None" = None
    """For a macro's variable and the keys below it, what the macro's body does with them."""
    parts: "list[Operand]" = field(default_factory=list)
    """Of a list, a sum or a choice: the operands that take their type from its use."""


class Inference:
    """Rewrites the tree in place. `target` is what its value is used as."""

    def __init__(self, tree: Node, target: str) -> None:
        self.inputs: dict[Input, str] = {}
        """Each with its key in the rewritten `item` or request."""
        self.mistakes: list[str] = []
        """Messages about the parts that can never match."""
        self.names: list[tuple[str, str]] = []
        """Such as ("pipeline", "a") for `pipeline == "a"`."""
        self._wraps: list[tuple[Operand, Callable[[Node], Node]]] = []
        self._scope: dict[str, Operand] = {}
        self._depth = 0
        self.result = self._visit(tree)
        self._use(self.result, target)
        # Inner nodes first: wrapping a node copies it, and what points into it goes stale.
        for operand, wrapper in sorted(self._wraps, key=lambda wrap: -wrap[0].depth):
            operand.node.CopyFrom(wrapper(operand.node))

    def _use(self, operand: Operand, target: str | None, below: KeyPath = ()) -> None:
        """Arrange for the operand, or what lies at a path below it, to be coerced to `target`."""
        node = operand.node
        if operand.parts:
            self._use_parts(operand, target, below)
        elif target == "time":
            if operand.type in (None, "date") and not below:
                self._use(operand, "date")
                outside = replace(operand, depth=operand.depth - 0.5)
                self._wrap(outside, lambda node: call("timestamp", node))
            else:
                self._use(operand, None, below)
        elif operand.uses is not None:
            operand.uses.append((operand, target, below))
        elif operand.head is not None:
            self._use_input(operand, target, below)
        elif (literal := syntax.literal_text(node)) is not None:
            if target in _NORMAL_FORMS:
                node.const.string = COERCIONS[target](literal)
        else:
            self._convert_in_runtime(operand, target, below)

    def _use_input(self, operand: Operand, target: str | None, below: KeyPath) -> None:
        if operand.type in _FRAGMENT and target in (operand.type, _FRAGMENT[operand.type], "text"):
            target = None  # It is in its normal form already.
        key = self._key(Input(operand.path + below, target))
        variable = "item" if operand.path[0] in ITEM_VARIABLES else REQUEST
        test_only = operand.head.select.test_only
        operand.head.CopyFrom(syntax.member(variable, key, test_only=test_only))

    def _key(self, wanted: Input) -> str:
        return self.inputs.setdefault(wanted, f"v{len(self.inputs)}")

    def _use_parts(self, operand: Operand, target: str | None, below: KeyPath) -> None:
        if syntax.form(operand.node) == "list":
            target, below = (target, below[1:]) if below[:1] == (EACH,) else (None, ())
        elif operand.node.call.function == "_+_" and not (below or operand.is_list):
            if target == "equatable":
                operand.node.call.function = ADD
            if target not in ("number", "ordered", None):
                self._use(replace(operand, parts=[]), target)
                target = "single"
        for part in operand.parts:
            self._use(part, target, below)

    def _convert_in_runtime(self, operand: Operand, target: str | None, below: KeyPath) -> None:
        if target in (None, "present"):
            return
        if operand.type is None or target in _NORMAL_FORMS:
            arguments = syntax.text(json.dumps([below, target]))
            self._wrap(operand, lambda node: call(COERCE, node, arguments))

    def _wrap(self, operand: Operand, wrapper: Callable[[Node], Node]) -> None:
        self._wraps.append((operand, wrapper))

    def _visit(self, node: Node) -> Operand:
        self._depth += 1
        result = Operand(node, self._depth)
        match syntax.form(node):
            case "const":
                result.type = _LITERAL_TYPES.get(syntax.form(node.const), "other")
                if (literal := syntax.literal_text(node)) is not None:
                    result.type = "date" if _ISO_DATE.fullmatch(literal) else "text"
            case "ident":
                result = self._variable(result, node.ident.name)
            case "select":
                result = self._key_of(result, self._visit(node.select.operand), node.select.field)
            case "list":
                result.parts = [self._visit(one) for one in node.list.elements]
                result.type, result.is_list = _common_type(result.parts), True
            case "map":
                for entry in node.map.entries:
                    self._use_all(map(self._visit, (entry.key, entry.value)), None)
            case "loop":
                self._macro(result, node.loop)
            case "call":
                target = [node.call.target] if node.call.HasField("target") else []
                args = [self._visit(one) for one in (*target, *node.call.args)]
                result = self._call(result, node.call.function, args)
        self._depth -= 1
        return result

    def _use_all(
        self, operands: Iterable[Operand], target: str | None, below: KeyPath = ()
    ) -> None:
        for operand in operands:
            self._use(operand, target, below)

    def _variable(self, result: Operand, name: str) -> Operand:
        if name in self._scope:
            return replace(self._scope[name], node=result.node, depth=result.depth)
        if name in REQUEST_VARIABLES or name in ITEM_VARIABLES:
            return replace(result, type=_VARIABLE_TYPES.get(name), path=(name,), head=result.node)
        return replace(result, type="other")  # The name of a type.

    def _key_of(self, result: Operand, owner: Operand, key: str) -> Operand:
        """`owner.key`, `owner["key"]` or `has(owner.key)`."""
        is_field = owner.path == ("item",)
        if result.node.select.test_only:
            if is_field:
                self._use(replace(result, path=("item", key), head=result.node), "present")
            else:
                self._use(owner, "present", (key,))
            return replace(result, type="boolean")
        if not owner.path:
            self._use(owner, None)
            return result
        head = result.node if is_field else owner.head
        return replace(result, path=(*owner.path, key), head=head, uses=owner.uses)

    def _macro(self, result: Operand, loop: Node) -> None:
        """`all`, `exists`, `exists_one`, `filter` or `map`, as the parser expands them."""
        entries, outer = self._visit(loop.range), self._scope
        uses: list[tuple[Operand, str | None, KeyPath]] = []
        self._scope = outer | {
            loop.variable: Operand(None, 0, entries.type, path=(EACH,), uses=uses)
        }
        step, result.type = loop.step.call, "boolean"
        if step.function == "_?_:_":
            self._use(self._visit(step.args[0]), "boolean")
            step = step.args[1].call
        if syntax.form(loop.initial) == "list":
            entry = self._visit(step.args[1].list.elements[0])
            self._use(entry, None)
            result.type, result.is_list = entry.type, True
        elif step.function != "_+_":
            self._use(self._visit(step.args[1]), "boolean")
        self._scope = outer
        # With a single use, the list is converted once, not at every step.
        distinct = {(target, one.path + below) for one, target, below in uses}
        if len(distinct) == 1:
            self._use(entries, *distinct.pop())
        else:
            self._use(entries, None, (EACH,))
            for use in uses:
                self._convert_in_runtime(*use)

    def _call(self, result: Operand, function: str, args: list[Operand]) -> Operand:
        if function in ("_==_", "_!=_", "@in"):
            self.mistakes += lint.comparison(function, args[0].node, args[0].path, args[1].node)
            self.names += lint.names_compared(args[0].path, args[1].node)
        self.mistakes += lint.literal(function, result.node.call.args)
        if function in ("_==_", "_!=_", "@in", "_<_", "_<=_", "_>_", "_>=_"):
            self._compare(function, *args)
            result.type = "boolean"
        elif function == "_[_]":
            return self._index(result, *args)
        elif function in ("_+_", "_-_"):
            self._sum(result, function, args)
        elif function in ("_?_:_", "dyn"):
            self._use_all(args[:-2], "boolean")
            result.parts = args[-2:]
            result.type = _common_type(result.parts)
            result.is_list = any(part.is_list for part in result.parts)
        elif function in _SEARCHES or function in _EDITS:
            self._text_method(result, function, args)
        elif function == "matches":
            self._matches(result, *args)
        elif function == "join":
            self._use(args[0], "text", (EACH,))
            self._use_all(args[1:], "text")
            result.type = _normal_form(args) or "text"
        elif function in ("string", "format"):
            self._use(args[0], "text")
            self._use_all(args[1:], None)
            result.type = _normal_form(args) or "text"
        elif function == "timestamp":
            self._use(args[0], None if args[0].type else "date")
            result.type = "time"
        elif function.startswith("get"):  # Such as getFullYear.
            self._use(args[0], "time")
            self._use_all(args[1:], "text")
            result.type = "number"
        elif function in ("math.@max", "math.@min") and len(args) == 1:
            self._use(args[0], "number", (EACH,))
            result.type = "number"
        else:
            default = ("number", "number") if function.startswith("math.") else ("single", "other")
            target, result.type = _SIGNATURES.get(function, default)
            self._use_all(args, target)
        return result

    def _compare(self, function: str, left: Operand, right: Operand) -> None:
        is_order = function not in ("_==_", "_!=_", "@in")
        types = {left.type, right.type}
        ranked = ("query", "locale", "time", "number", "boolean", "text", "date")
        target = next((one for one in ranked if one in types), "single")
        if types == {None}:
            is_id = not lint.ID_PATHS.isdisjoint([left.path, right.path])
            target = "ordered" if is_order else "text" if is_id else "equatable"
        if is_order and target == "text":
            target = "single"  # As text, 9 would silently be more than "20".
        if function == "@in":
            self._use(left, target)
            is_item_id = left.path == ("item", "id") and target == "text"
            self._use(right, "id" if is_item_id else target, (EACH,))
        else:
            self._use_all([left, right], target, (EACH,) * (left.is_list or right.is_list))

    def _index(self, result: Operand, owner: Operand, key: Operand) -> Operand:
        if (literal := syntax.literal_text(key.node)) is not None:
            return self._key_of(result, owner, literal)
        self._use(owner, key.type if key.type in _FRAGMENT else None, (EACH,))
        self._use(key, "single")
        return replace(result, type=owner.type)

    def _sum(self, result: Operand, function: str, args: list[Operand]) -> None:
        types = {one.type for one in args}
        result.is_list = any(one.is_list for one in args)
        if result.is_list or (types == {None} and function == "_+_"):
            result.parts, result.type = args, _common_type(args)
        elif types & {"time", "duration"}:
            self._use_all(args, "time")
            result.type = "time" if "duration" in types and len(types) > 1 else "duration"
        elif "number" in types or function == "_-_":
            self._use_all(args, "number")
            result.type = "number"
        else:
            result.type = _normal_form(args) or "text"
            self._use_all(args, _FRAGMENT.get(result.type, "text"))

    def _text_method(self, result: Operand, function: str, args: list[Operand]) -> None:
        texts = 3 if function == "replace" else 1 if function in ("substring", "charAt") else 2
        deciding = args[:2] if function in _SEARCHES else args[:1]
        kind = _normal_form(deciding) or "text"
        self._use_all(args[:texts], _FRAGMENT.get(kind, "text"))
        self._use_all(args[texts:], "single")
        result.type = _SEARCHES.get(function, "text" if function == "upperAscii" else kind)
        result.is_list = function == "split"

    def _matches(self, result: Operand, subject: Operand, pattern: Operand) -> None:
        result.type = "boolean"
        self._use_all([subject, pattern], "text")
        if subject.type not in _FRAGMENT:
            return
        literal = syntax.literal_text(pattern.node)
        # Not every pattern has a normal form. So it is also tried as written, on the text as it
        # was typed, where stra[ßs]e still finds its ß.
        if subject.path in (("query",), ("locale",)):
            typed = syntax.member(REQUEST, self._key(Input((f"typed_{subject.type}",), None)))
            written = syntax.text(literal) if literal else pattern.node
            self._wrap(result, lambda node: call("_||_", node, call("matches", typed, written)))
        if literal:
            pattern.node.const.string = fold_pattern(literal, subject.type)


def _common_type(operands: list[Operand]) -> str | None:
    types = {operand.type for operand in operands}
    return types.pop() if len(types) == 1 else _normal_form(operands)


def _normal_form(operands: list[Operand]) -> str | None:
    """The type "query" or "locale", if any operand is one or is derived from one."""
    return next((one.type for one in operands if one.type in _FRAGMENT), None)
