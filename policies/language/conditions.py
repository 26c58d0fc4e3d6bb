"""Conditions: true, false, or unknown where they read something that is missing."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Annotated, Any, Self

from pydantic import AfterValidator, PlainSerializer, PlainValidator, ValidationInfo

from policies.context import Context, Report
from policies.fields import holds_more_than, present, values_of
from policies.language.cel import ITEM_VARIABLES, Failure, Program, each_to_cel, to_cel
from policies.language.reading import (
    hopeless_parts,
    names_compared_with,
    only,
    paths_read,
    paths_read_as_ids,
    paths_read_as_lists,
    paths_searched_for_ids,
    readers,
    unwrapped,
    with_text_ids,
)
from policies.language.references import scope_of, unknown
from policies.ranking import Item
from policies.search import Search

ITEMS_A_TURN = 1000
ITEMS_A_CALL = 100
MOST_VALUES = 50_000
"""In one call to the runtime, which holds the event loop for about a microsecond for each."""
_TOO_MUCH = Failure(f": it reads more than {MOST_VALUES:,} values")

Verdict = bool | None
"""None is unknown."""

# What a condition takes for each item, at a slow time. One that reads scores runs item by item.
IN_BATCHES_S = 4e-6
ONE_BY_ONE_S = 15e-6


class Condition:
    def __init__(self, source: str, *, about_items: bool) -> None:
        self.source = source
        self._program = Program(source, about_items=about_items)
        if mistakes := list(hopeless_parts(source)):
            raise ValueError("; ".join(mistakes))
        # Handing the runtime only what is read is what keeps rules cheap on large items.
        paths = paths_read(source)
        self._request_paths = [path for path in paths if path[0] not in ITEM_VARIABLES]
        self._lists = paths_read_as_lists(source)
        self._readers = readers(source)
        self._ids = paths_read_as_ids(source)
        self._id_lists = paths_searched_for_ids(source)
        self._reads_whole_item = ("item",) in paths
        item_paths = {path[1:]: guarded for path, guarded in paths.items() if path[0] == "item"}
        self._fields = sorted({path[0] for path in item_paths if path})
        self._required = [
            path for path, guarded in item_paths.items() if path and not guarded and path != ("id",)
        ]
        self.reads_scores = ("relevance",) in paths or ("provider",) in paths
        self.reads_only_scores = self.reads_scores and not (item_paths or self._request_paths)

    @property
    def seconds_an_item(self) -> float:
        return ONE_BY_ONE_S if self.reads_scores else IN_BATCHES_S

    @classmethod
    def parse(cls, written: object, *, about_items: bool) -> Self:
        if isinstance(written, bool):
            written = str(written).lower()
        if not isinstance(written, str) or not written.strip():
            raise ValueError("write a condition in quotes, like 'item.stock == 0'")
        return cls(written, about_items=about_items)

    def of_request(self, search: Search, pipeline: str, report: Report, owner: str) -> Verdict:
        variables = self._variables(search, pipeline)
        result = _TOO_MUCH if variables is None else self._program.run(variables)
        return _verdict(result, report, owner)

    async def of_items(self, items: Sequence[Item], context: Context, owner: str) -> list[Verdict]:
        for path in self._required if items else ():
            # A flat key "brand.name" is no brand with a name in it.
            for name in dict.fromkeys([path[0], ".".join(path)]):
                if not present(context.candidates, [name]):
                    context.report.warn_of_missing(owner, name)
                    break
        variables = self._variables(context.search, context.pipeline, items)
        if variables is None:
            return [_verdict(_TOO_MUCH, context.report, owner)] * len(items)
        verdicts: list[Verdict] = []
        for start in range(0, len(items), ITEMS_A_TURN):
            await context.breathe()
            batch = items[start : start + ITEMS_A_TURN]
            verdicts += await self._judge_distinct(batch, variables, context, owner)
        return verdicts

    async def _judge_distinct(
        self, items: Sequence[Item], variables: dict[str, Any], context: Context, owner: str
    ) -> list[Verdict]:
        """Items often agree in the few fields that are read, and then one is judged for all."""
        keys = self._keys(items)
        distinct = dict(zip(keys, items, strict=True))
        judged = list(distinct.values())
        verdicts: list[Verdict] = []
        for start in range(0, len(judged), ITEMS_A_CALL):
            verdicts += await self._judge(
                judged[start : start + ITEMS_A_CALL], variables, context, owner
            )
        if len(judged) == len(items):
            return verdicts
        return list(map(dict(zip(distinct, verdicts, strict=True)).get, keys))

    def _keys(self, items: Sequence[Item]) -> Sequence[Hashable]:
        """Equal only for items between which the condition cannot tell."""
        if self._reads_whole_item:
            return items
        columns = [_comparable(_sent(items, name)) for name in self._fields]
        if self.reads_scores:
            columns.append([(item.relevance, item.provider) for item in items])
        if len(columns) == 1:
            return columns[0]
        return list(zip(*columns, strict=True)) or [None] * len(items)

    async def _judge(
        self, items: Sequence[Item], variables: dict[str, Any], context: Context, owner: str
    ) -> Sequence[Verdict]:
        await context.breathe()
        columns = {name: _sent(items, name) for name in self._fields}
        read = [item.fields for item in items] if self._reads_whole_item else columns.values()
        if holds_more_than(read, MOST_VALUES):
            if len(items) == 1:
                return [_verdict(_TOO_MUCH, context.report, owner)]
            each = [await self._judge([item], variables, context, owner) for item in items]
            return [verdict for [verdict] in each]
        rows, size = self._rows(items, columns), len(self._fields)
        # One call for all is several times quicker, but one missing field would fail it.
        whole = [] if self.reads_scores else [row for row in rows if len(row) >= size]
        together = self._program.run_on_each(whole, variables) if whole else None
        if together and len(together) == len(items):
            return together
        answers = iter(together or ())
        verdicts: list[Verdict] = []
        for item, row in zip(items, rows, strict=True):
            if together and len(row) >= size:
                verdicts.append(next(answers))
                continue
            own: dict[str, Any] = {"item": row}
            if self.reads_scores and item.relevance is not None:
                own |= {"relevance": item.relevance, "provider": item.provider}
            verdicts.append(_verdict(self._program.run(variables | own), context.report, owner))
            await context.breathe()
        return verdicts

    def _rows(self, items: Sequence[Item], columns: dict[str, list[Any]]) -> list[dict[str, Any]]:
        """For each item, what the condition reads of it."""
        rows: list[Any] = [self._whole(item) if self._reads_whole_item else {} for item in items]
        for name, sent in columns.items():
            for row, value in zip(rows, self._column(name, sent), strict=True):
                if value is not None:
                    row[name] = value
        return rows

    def _column(self, name: str, values: list[Any]) -> list[Any]:
        path = ("item", name)
        if path not in self._lists and not {list, dict}.isdisjoint(map(type, values)):
            values = [unwrapped(value, self._lists, path) for value in values]
        if read := self._readers.get(path):
            values = list(map(read, values))
        return each_to_cel(values)

    def _whole(self, item: Item) -> Any:
        return to_cel(unwrapped(item.fields | {"id": str(item.id)}, self._lists, ("item",)))

    def _variables(
        self, search: Search, pipeline: str, items: Iterable[Item] = ()
    ) -> dict[str, Any] | None:
        """What it reads of the request, or None if that is too much."""
        if not self._request_paths:
            return {}
        everything = {
            "query": search.query.strip().lower(),
            "locale": search.locale,
            "attributes": search.attributes,
            "user": vars(search.user) | {"context": search.user.context or None},
            "pipeline": pipeline,
        }
        read = only(everything, self._request_paths)
        for path in self._ids:
            among = {str(item.id) for item in items} if path in self._id_lists else None
            read = with_text_ids(read, path, among)
        return None if holds_more_than([read], MOST_VALUES) else to_cel(read)


def _sent(items: Sequence[Item], name: str) -> list[Any]:
    return [str(item.id) for item in items] if name == "id" else values_of(items, name)


def _comparable(values: list[Any]) -> list[Hashable]:
    """Lists and objects cannot be keys, and to Python true is 1, so those go by identity."""
    kinds = set(map(type, values))
    return values if kinds <= {str, int, float, type(None)} else list(map(id, values))


def _verdict(result: bool | Failure, report: Report, owner: str) -> Verdict:
    if isinstance(result, bool):
        return result
    told = f"{owner} could not be evaluated"
    # Once is enough: the reason can differ from item to item.
    if not (result.is_missing_data or any(one.message.startswith(told) for one in report.warnings)):
        report.warn("condition_failed", f"{told}: {result!s}")
    return None


def _names_what_exists(condition: Condition, info: ValidationInfo) -> Condition:
    scope = scope_of(info)
    for variable, known in (("provider", scope.providers), ("pipeline", scope.pipelines)):
        for name in names_compared_with(variable, condition.source):
            if known and name not in known:
                raise ValueError(unknown(variable, name, known))
    return condition


_AS_WRITTEN = PlainSerializer(lambda condition: condition.source, return_type=str)

When = Annotated[
    Condition,
    PlainValidator(lambda text: Condition.parse(text, about_items=False), str | bool),
    AfterValidator(_names_what_exists),
    _AS_WRITTEN,
]
"""A condition on the request."""

Where = Annotated[
    Condition,
    PlainValidator(lambda text: Condition.parse(text, about_items=True), str | bool),
    AfterValidator(_names_what_exists),
    _AS_WRITTEN,
]
"""A condition on each item."""
