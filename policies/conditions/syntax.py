"""CEL's syntax tree, which the runtime hands out and takes back only as protobuf bytes."""

from typing import Any

from google.protobuf import any_pb2, descriptor_pb2, descriptor_pool, message_factory

Node = Any
"""A `cel.expr.Expr` message."""

# The runtime ships no Python classes for cel/expr/syntax.proto, so the fields that are read here
# are declared by number. Protobuf carries the others along. A star marks a repeated field.
_MESSAGES = {
    "ParsedExpr": {2: "Expr expr"},
    "CheckedExpr": {4: "Expr expr"},
    "Expr": {
        3: "Constant const",
        4: "Ident ident",
        5: "Select select",
        6: "Call call",
        7: "List list",
        8: "Map map",
        9: "Loop loop",
    },
    "Constant": {
        1: "int64 null",
        2: "bool bool",
        3: "int64 int",
        4: "uint64 uint",
        5: "double double",
        6: "string string",
    },
    "Ident": {1: "string name"},
    "Select": {1: "Expr operand", 2: "string field", 3: "bool test_only"},
    "Call": {1: "Expr target", 2: "string function", 3: "Expr* args"},
    "List": {1: "Expr* elements"},
    "Map": {2: "Entry* entries"},
    "Entry": {3: "Expr key", 4: "Expr value"},
    "Loop": {1: "string variable", 2: "Expr range", 4: "Expr initial", 6: "Expr step"},
}


def _message_classes() -> dict[str, Any]:
    file = descriptor_pb2.FileDescriptorProto(name="syntax.proto", package="cel.expr")
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for number, declaration in fields.items():
            kind, field_name = declaration.split()
            field = message.field.add(name=field_name, number=number)
            field.label = field.LABEL_REPEATED if "*" in kind else field.LABEL_OPTIONAL
            if kind.islower():
                field.type = getattr(field, f"TYPE_{kind.upper()}")
            else:
                field.type_name = kind.rstrip("*")
    return dict(message_factory.GetMessages([file], descriptor_pool.DescriptorPool()))


_CLASSES = _message_classes()
_Expr = _CLASSES["cel.expr.Expr"]


def decode(serialized: bytes) -> Node:
    packed = any_pb2.Any.FromString(serialized)
    return _CLASSES[packed.TypeName()].FromString(packed.value).expr


def encode(tree: Node) -> bytes:
    packed = any_pb2.Any()
    packed.Pack(_CLASSES["cel.expr.ParsedExpr"](expr=tree))
    return bytes(packed.SerializeToString())


def form(node: Node) -> str:
    """Which field of an `Expr` or a `Constant` is set, such as "call" or "string"."""
    return next((field.name for field, _ in node.ListFields()), "")


def call(function: str, *args: Node) -> Node:
    return _Expr(call={"function": function, "args": args})


def text(value: str) -> Node:
    return _Expr(const={"string": value})


def member(variable: str, field: str, *, test_only: bool = False) -> Node:
    """`variable.field`, or `has` of it."""
    operand = {"ident": {"name": variable}}
    return _Expr(select={"operand": operand, "field": field, "test_only": test_only})


def literal_text(node: Node) -> str | None:
    return str(node.const.string) if node.const.HasField("string") else None
