"""Conditions: true, false, or unknown where they read something that is missing."""

from collections.abc import Sequence
from typing import Annotated, Any, Self

from pydantic import PlainSerializer, PlainValidator

from policies.context import Context, Report
from policies.fields import lookup, present
from policies.language.cel import ITEM_VARIABLES, Failure, Program, to_cel
from policies.language.reading import (
    hopeless_parts,
    only,
    paths_read,
    paths_read_as_ids,
    paths_read_as_lists,
    paths_read_as_numbers,
    unwrapped,
    with_text_ids,
)
from policies.ranking import Item
from policies.search import Search
from policies.values import number_of

Verdict = bool | None

ITEMS_A_CALL = 50
"""The runtime's `map` slows with the square of its list's length."""
_TAKEN_AS_SENT = {float, bool, type(None)}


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
        self._numbers = paths_read_as_numbers(source)
        self._ids = paths_read_as_ids(source)
        self._reads_whole_item = ("item",) in paths
        item_paths = {path[1:]: guarded for path, guarded in paths.items() if path[0] == "item"}
        self._fields = sorted({path[0] for path in item_paths if path})
        self._required = [
            path for path, guarded in item_paths.items() if path and not guarded and path != ("id",)
        ]
        self.reads_scores = ("relevance",) in paths or ("provider",) in paths
        self.reads_only_scores = self.reads_scores and not (item_paths or self._request_paths)

    @classmethod
    def parse(cls, written: object, *, about_items: bool) -> Self:
        if isinstance(written, bool):
            written = str(written).lower()
        if not isinstance(written, str) or not written.strip():
            raise ValueError("write a condition in quotes, like 'item.stock == 0'")
        return cls(written, about_items=about_items)

    def of_request(self, search: Search, pipeline: str, report: Report, owner: str) -> Verdict:
        return _verdict(self._program.run(self._variables(search, pipeline)), report, owner)

    async def of_items(self, items: Sequence[Item], context: Context, owner: str) -> list[Verdict]:
        report = context.report
        for path in self._required if items else ():
            # A flat key "brand.name" is no brand with a name in it.
            for name in dict.fromkeys([path[0], ".".join(path)]):
                if not present(context.candidates, [name]):
                    report.warn_of_missing(owner, name)
                    break
        variables = self._variables(context.search, context.pipeline)
        verdicts: list[Verdict] = []
        seen: dict[str, Verdict] = {}  # Items often agree in the few fields that are read.

        def alone(item: Item, row: dict[str, Any]) -> Verdict:
            own: dict[str, Any] = {"item": row}
            if self.reads_scores and item.relevance is not None:
                own |= {"relevance": item.relevance, "provider": item.provider}
            if (key := repr(own)) not in seen:
                seen[key] = _verdict(self._program.run(variables | own), report, owner)
            return seen[key]

        size = len(self._fields)
        for start in range(0, len(items), ITEMS_A_CALL):
            batch = items[start : start + ITEMS_A_CALL]
            rows = self._rows(batch)
            # One call for all is several times quicker, but one missing field would fail it.
            whole = [] if self.reads_scores else [row for row in rows if len(row) >= size]
            together = self._program.run_on_each(whole, variables) if whole else None
            if together and len(together) == len(batch):
                verdicts += together
            else:
                answers = iter(together or ())
                verdicts += [
                    next(answers) if together and len(row) >= size else alone(item, row)
                    for item, row in zip(batch, rows, strict=True)
                ]
            await context.breathe()
        return verdicts

    def _rows(self, items: Sequence[Item]) -> list[dict[str, Any]]:
        """For each item, what the condition reads of it."""
        rows: list[dict[str, Any]] = [
            self._converted(item.fields | {"id": str(item.id)}) if self._reads_whole_item else {}
            for item in items
        ]
        for name in self._fields:
            for row, value in zip(rows, self._column(items, name), strict=True):
                if value is not None:
                    row[name] = value
        return rows

    def _column(self, items: Sequence[Item], name: str) -> list[Any]:
        if name == "id":
            sent: list[Any] = [str(item.id) for item in items]
        elif "." in name:
            sent = [lookup(item.fields, name) for item in items]
        else:
            sent = [item.fields.get(name) for item in items]
        kinds = set(map(type, sent))
        if kinds <= _TAKEN_AS_SENT:
            return sent
        values = (
            [self._converted(v, name) for v in sent]
            if kinds & {list, dict}
            else list(map(to_cel, sent))
        )
        # Feeds often send numbers as text, and "0" == 0 would be false without a word.
        if ("item", name) in self._numbers and not kinds.isdisjoint((str, list)):
            return [v if type(v) is not str or (n := number_of(v)) is None else n for v in values]
        return values

    def _converted(self, value: object, *path: str) -> Any:
        return to_cel(unwrapped(value, self._lists, ("item", *path)))

    def _variables(self, search: Search, pipeline: str) -> dict[str, Any]:
        if not self._request_paths:
            return {}
        everything = {
            "query": search.query.strip().lower(),
            "locale": search.locale,
            "attributes": search.attributes,
            "user": vars(search.user) | {"context": search.user.context or None},
            "pipeline": pipeline,
        }
        for path in self._ids:
            everything = with_text_ids(everything, path)
        variables: dict[str, Any] = to_cel(only(everything, self._request_paths))
        return variables


def _verdict(result: bool | Failure, report: Report, owner: str) -> Verdict:
    if isinstance(result, bool):
        return result
    if not result.is_missing_data:
        report.warn("condition_failed", f"{owner} could not be evaluated: {result!s}")
    return None


_AS_WRITTEN = PlainSerializer(lambda condition: condition.source, return_type=str)

When = Annotated[
    Condition,
    PlainValidator(lambda text: Condition.parse(text, about_items=False), str | bool),
    _AS_WRITTEN,
]
"""A condition on the request."""

Where = Annotated[
    Condition,
    PlainValidator(lambda text: Condition.parse(text, about_items=True), str | bool),
    _AS_WRITTEN,
]
"""A condition on each item."""
