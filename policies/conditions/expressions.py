"""Evaluating a CEL expression for a request, or for its items in batches."""

from collections.abc import Hashable, Iterable, Sequence
from itertools import takewhile
from typing import Any, ClassVar, Generic, TypeVar

from policies.conditions import lint
from policies.conditions.cel import ITEM_VARIABLES, REQUEST, Failure, Program, parse
from policies.conditions.coercion import EACH, KeyPath, coerce, coerce_column, normal_query, to_cel
from policies.conditions.inference import Inference, Input
from policies.conditions.query_terms import compared_ids, query_terms
from policies.items.fields import field_values, holds_more_than, present_fields
from policies.items.ranking import Item
from policies.request.search import SearchRequest, normalised_locale
from policies.run.context import RunContext
from policies.run.state import RunState

T = TypeVar("T")

ITEMS_PER_YIELD = 1000
ITEMS_PER_CALL = 100
MAX_VALUES = 50_000
"""The most for one call to the runtime, which blocks for about a microsecond on each value."""
MAX_IDS = 200_000
"""The longest list in a request to search for `item.id`. Only candidates' ids reach the runtime."""
_TOO_MANY_VALUES = Failure(f": it reads more than {MAX_VALUES:,} values")


class Expression(Generic[T]):
    """A compiled CEL expression. Its value is None if it reads something missing, or fails."""

    target: ClassVar[str]
    """The coercion for its value."""
    value_types: ClassVar[frozenset[type]]
    wrong_value: ClassVar[str]

    def __init__(self, source: str, *, about_items: bool) -> None:
        """Raises ValueError, saying what to change."""
        self.source = source
        tree, can_be_boolean = parse(source, about_items=about_items)
        if self.target == "boolean" and not can_be_boolean:
            raise ValueError("a condition must be true or false; compare this with something")
        self.query_terms = None if about_items else query_terms(tree)
        """Texts of which a query must have one for a `when` to hold, if there are any."""
        self.ids = compared_ids(tree)
        inferred = Inference(tree, self.target)
        paths = [one.path for one in inferred.inputs]
        if mistakes := [*inferred.mistakes, *lint.user_keys(paths)]:
            raise ValueError("; ".join(dict.fromkeys(mistakes)))
        self.names = inferred.names
        self.type = "list" if inferred.result.is_list else inferred.result.type
        self._program = Program(tree, about_items=about_items)
        # Handing the runtime only what is read is what keeps rules cheap on large items.
        self._request_inputs: list[tuple[str, Input]] = []
        self._item_inputs: list[tuple[str, KeyPath, KeyPath, str | None]] = []
        for one, key in inferred.inputs.items():
            if one.path[0] in ITEM_VARIABLES:
                cut = 1 if EACH in one.path[:2] else 2
                self._item_inputs.append((key, one.path[:cut], one.path[cut:], one.target))
            else:
                self._request_inputs.append((key, one))
        self._columns = list(dict.fromkeys(column for _, column, _, _ in self._item_inputs))
        self._required = _required_fields(inferred.inputs)
        self.fields = {name for path in self._columns for name in path[1:] if name} - {"id"}
        """The candidates' fields that it names."""
        self.reads_items = bool(self._columns)
        self.reads_only_id = self._columns == [("item", "id")]
        self.reads_pipeline = ("pipeline",) in paths
        self.reads_scores = ("relevance",) in paths or ("provider",) in paths
        self.reads_only_scores = self.reads_scores and {("relevance",), ("provider",)} >= set(paths)

    def evaluate_request(
        self, search: SearchRequest, pipeline: str, state: RunState, owner: str
    ) -> T | None:
        variables = self._variables(search, pipeline)
        result = _TOO_MANY_VALUES if variables is None else self._program.run(variables)
        return self._check_value(result, state, owner)

    async def evaluate_items(
        self, items: Sequence[Item], context: RunContext, owner: str
    ) -> list[T | None]:
        for names in self._required if items else ():
            for name in names:
                if not present_fields(context.candidates, [name]):
                    context.state.warn_of_missing(owner, name)
                    break
        variables = self._variables(context.search, context.pipeline, items)
        if variables is None:
            return [self._check_value(_TOO_MANY_VALUES, context.state, owner)] * len(items)
        values: list[T | None] = []
        for start in range(0, len(items), ITEMS_PER_YIELD):
            await context.maybe_yield()
            batch = items[start : start + ITEMS_PER_YIELD]
            values += await self._evaluate_distinct(batch, variables, context, owner)
        return values

    async def _evaluate_distinct(
        self, items: Sequence[Item], variables: dict[str, Any], context: RunContext, owner: str
    ) -> list[T | None]:
        """Evaluate once for each distinct combination of the fields read, as items often agree."""
        keys = self._keys(items)
        distinct = dict(zip(keys, items, strict=True))
        chosen = list(distinct.values())
        values: list[T | None] = []
        for start in range(0, len(chosen), ITEMS_PER_CALL):
            batch = chosen[start : start + ITEMS_PER_CALL]
            values += await self._evaluate(batch, variables, context, owner)
        if len(chosen) == len(items):
            return values
        return list(map(dict(zip(distinct, values, strict=True)).get, keys))

    def _keys(self, items: Sequence[Item]) -> Sequence[Hashable]:
        """A key for each item, equal only where the expression cannot tell the items apart."""
        if ("item",) in self._columns:
            return items
        columns = [_comparable(_column(items, path)) for path in self._columns]
        if len(columns) == 1:
            return columns[0]
        return list(zip(*columns, strict=True)) or [None] * len(items)

    async def _evaluate(
        self, items: Sequence[Item], variables: dict[str, Any], context: RunContext, owner: str
    ) -> list[T | None]:
        await context.maybe_yield()
        columns = {path: _column(items, path) for path in self._columns}
        if holds_more_than(columns.values(), MAX_VALUES):
            if len(items) == 1:
                return [self._check_value(_TOO_MANY_VALUES, context.state, owner)]
            each = [await self._evaluate([item], variables, context, owner) for item in items]
            return [value for [value] in each]
        rows: list[dict[str, Any]] = [{} for _ in items]
        for key, column, below, target in self._item_inputs:
            for row, value in zip(rows, coerce_column(columns[column], below, target), strict=True):
                if value is not None:
                    row[key] = value
        # One call for all is several times quicker, but one missing field would fail it.
        size = len(self._item_inputs)
        whole = [row for row in rows if len(row) == size]
        together = self._program.run_on_each(whole, variables) if whole else []
        if len(together) == len(rows) and self.value_types.issuperset(map(type, together)):
            return together
        answers = iter(together)
        values: list[T | None] = []
        for row in rows:
            if together and len(row) == size:
                result = next(answers)
            else:
                result = self._program.run(variables | {"item": row})
                await context.maybe_yield()
            values.append(self._check_value(result, context.state, owner))
        return values

    def _variables(
        self, search: SearchRequest, pipeline: str, items: Iterable[Item] = ()
    ) -> dict[str, Any] | None:
        """The request values that it reads, converted. None if there are more than `MAX_VALUES`."""
        read = {}
        for key, (path, target) in self._request_inputs:
            if (value := _request_value(path[0], search, pipeline)) is None:
                continue
            value = _prune(value, path[1:], items if target == "id" else None)
            if type(value) is not str and holds_more_than([value], MAX_VALUES):
                return None
            read[key] = coerce(to_cel(value), path[1:], target)
        return {REQUEST: read} if self._request_inputs else {}

    def _check_value(self, result: Any, state: RunState, owner: str) -> T | None:
        if type(result) in self.value_types:
            value: T = result
            return value
        failure = result if isinstance(result, Failure) else Failure(f": {self.wrong_value}")
        told = f"{owner} could not be evaluated"
        # Warn only once, although the reason can differ from item to item.
        if not (failure.is_missing_data or any(w.message.startswith(told) for w in state.warnings)):
            state.warn("condition_failed", f"{told}: {failure!s}")
        return None


class Formula(Expression[float]):
    """A number for each item. True and false count as 1 and 0."""

    target = "number"
    value_types = frozenset([float, int, bool])
    wrong_value = "its value is not a number"

    def __init__(self, source: str) -> None:
        super().__init__(source, about_items=True)
        if self.type not in (None, "number", "boolean"):
            raise ValueError(self.wrong_value)
        if not self.reads_items:
            raise ValueError("it is the same for every item; read a field, like item.margin")


def _required_fields(inputs: Iterable[Input]) -> list[list[str]]:
    """For each field that `has` does not guard, the names under which a candidate must have it."""
    guarded = {one.path for one in inputs if one.target == "present"}
    paths = dict.fromkeys(tuple(takewhile(bool, one.path)) for one in inputs)
    # A flat key "brand.name" is no brand with a name in it, so the first key is asked for too.
    return [
        list(dict.fromkeys([str(path[1]), ".".join(map(str, path[1:]))]))
        for path in paths
        if path[0] == "item" and path[1:] not in ((), ("id",)) and path not in guarded
    ]


def _column(items: Sequence[Item], path: KeyPath) -> list[Any]:
    match path:
        case ("item", "id"):
            return [str(item.id) for item in items]
        case ("item", str(name)):
            return field_values(items, name)
        case ("item",):
            return [item.fields | {"id": str(item.id)} for item in items]
        case ("relevance",):
            return [item.relevance for item in items]
    return [None if item.relevance is None else item.provider for item in items]


def _comparable(values: list[Any]) -> list[Hashable]:
    """Make values hashable. Containers go by identity, and so do booleans, as True equals 1."""
    kinds = set(map(type, values))
    return values if kinds <= {str, int, float, type(None)} else list(map(id, values))


def _request_value(name: str | None, search: SearchRequest, pipeline: str) -> Any:
    match name:
        case "query":
            return normal_query(search.query)
        case "typed_query":
            return search.query.strip().lower()
        case "locale":
            return search.locale and normalised_locale(search.locale)
        case "typed_locale":
            return search.locale
        case "attributes":
            return search.attributes
        case "user":
            return vars(search.user) | {"context": search.user.context or None}
    return pipeline


def _prune(value: Any, path: KeyPath, items: Iterable[Item] | None) -> Any:
    """Keep only what lies along the path. With `items`, a list there keeps only their ids."""
    if path and path[0] is not EACH and type(value) is dict:
        return {path[0]: _prune(value.get(path[0]), path[1:], items)}
    if items is not None and path == (EACH,) and type(value) is list and len(value) <= MAX_IDS:
        sent = {str(one) for one in value if type(one) in (str, int)}
        return list(sent.intersection(str(item.id) for item in items))
    return value
