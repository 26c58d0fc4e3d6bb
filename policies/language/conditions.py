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
    paths_read_as_lists,
    unwrapped,
)
from policies.ranking import Item
from policies.search import Search

Verdict = bool | None

ITEMS_A_TURN = 500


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
        self._reads_whole_item = ("item",) in paths
        item_paths = {path[1:]: guarded for path, guarded in paths.items() if path[0] == "item"}
        self._fields = sorted({path[0] for path in item_paths if path})
        self._required = [
            ".".join(path)
            for path, guarded in item_paths.items()
            if path and not guarded and path != ("id",)
        ]
        self.reads_scores = ("relevance",) in paths or ("provider",) in paths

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
        for name in self._required:
            if items and not present(context.candidates, [name]):
                report.warn("missing_field", f'{owner} reads "{name}", which no candidate has')
        variables = self._variables(context.search, context.pipeline)
        verdicts: list[Verdict] = []
        seen: dict[str, Verdict] = {}  # Items often agree in the few fields that are read.
        for start in range(0, len(items), ITEMS_A_TURN):
            for facts in self._facts(items[start : start + ITEMS_A_TURN]):
                key = repr(facts)
                if key not in seen:
                    result = self._program.run(variables | self._item_variables(facts))
                    seen[key] = _verdict(result, report, owner)
                verdicts.append(seen[key])
            await context.breathe()
        return verdicts

    def _facts(self, items: Sequence[Item]) -> list[tuple[Any, ...]]:
        """For each item, what the condition reads of it."""
        columns: list[list[Any]] = [
            [str(item.id) if name == "id" else lookup(item.fields, name) for item in items]
            for name in self._fields
        ]
        if self._reads_whole_item:
            columns.append([item.fields | {"id": str(item.id)} for item in items])
        if self.reads_scores:
            columns.append([(item.relevance, item.provider) for item in items])
        return list(zip(*columns, strict=True)) if columns else [()] * len(items)

    def _item_variables(self, facts: tuple[Any, ...]) -> dict[str, Any]:
        item = dict(zip(self._fields, facts, strict=False))
        if self._reads_whole_item:
            item |= facts[len(self._fields)]
        variables = {"item": to_cel(unwrapped(item, self._lists, ("item",)))}
        if self.reads_scores and facts[-1][0] is not None:
            variables["relevance"], variables["provider"] = facts[-1]
        return variables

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
