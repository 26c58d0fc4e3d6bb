"""The `blend` stage: a weighted mix of signals, each brought onto 0 to 1."""

import re
import statistics
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from policies.conditions.expressions import Formula
from policies.config.references import Place, unknown
from policies.items.fields import as_text, field_values
from policies.items.ranking import Ranking, midranks, sort_by_score
from policies.items.values import DAY_S, to_number, to_timestamp
from policies.run.context import RunContext
from policies.stages.reordering import Reordering, StageDeadline, current_scores, min_max_scale
from providers.base import NOISE_FLOOR

FIRST_STAGE = "first_stage"
# A field's name may have hyphens and spaces. With any other operator, or a second variable, a
# signal is an expression.
NUMBER = re.compile(
    r"item\.(?!.*(?:[][*/+%()?<>=!&|]|\s-|-\s|[-\s](?:item|user|attributes)\.|-relevance$))(.+)"
)
RECENCY = re.compile(r"recency\(item\.([^()]+(?:\([^()]*\))?)\)")
NEUTRAL = 0.5

Column = Sequence[float | None]
"""One signal's value for each item, where it has one."""


class Blend(Reordering):
    """Ranks by a weighted mean of scores, numeric fields, expressions and recency."""

    type: Literal["blend"]
    weights: Annotated[dict[str, Annotated[float, Field(ge=-1e6, le=1e6)]], Field(min_length=1)]
    """By signal: `first_stage`, an earlier stage's name, `item.FIELD`, `recency(item.FIELD)` or
    a CEL expression such as `item.margin * item.cvr`. A negative weight prefers low values."""
    half_life_days: Annotated[float, Field(ge=1e-3)] | None = None
    """The age at which recency counts half. Default: only which item is newer counts."""

    @cached_property
    def _formulas(self) -> dict[str, Formula]:
        formulas = {}
        for signal in self.weights:
            if not (signal.isidentifier() or NUMBER.fullmatch(signal)):
                with suppress(ValueError):  # It names a stage, or `mistakes` reports it.
                    formulas[signal] = Formula(signal)
        return formulas

    def fields_read(self) -> Iterable[str]:
        for signal in self.weights:
            if field := NUMBER.fullmatch(signal) or RECENCY.fullmatch(signal):
                yield field[1]
            elif formula := self._formulas.get(signal):
                yield from formula.fields

    def date_fields(self) -> Iterable[str]:
        return (field[1] for field in map(RECENCY.fullmatch, self.weights) if field)

    def mistakes(self, earlier: Collection[str]) -> Iterable[tuple[Place, str]]:
        named = [FIRST_STAGE, *earlier]
        for signal in self.weights:
            is_field = NUMBER.fullmatch(signal) or RECENCY.fullmatch(signal)
            if not (signal in named or is_field or signal in self._formulas):
                yield ("weights", signal), _explain(signal, named)
        if not any(self.weights.values()):
            yield ("weights",), "give at least one signal a weight other than 0"
        if self.half_life_days and not any(map(RECENCY.fullmatch, self.weights)):
            yield ("half_life_days",), "has no effect without a recency(item.FIELD) in `weights`"

    async def reorder(
        self, ranking: Ranking, context: RunContext, deadline: StageDeadline
    ) -> Ranking:
        total = sum(map(abs, self.weights.values()))
        # A negative weight counts 1 - value, so that the mean stays on 0 to 1.
        scores = [sum(-min(weight, 0) for weight in self.weights.values()) / total] * len(ranking)
        for signal, weight in self.weights.items():
            values, share = await self._values(signal, ranking, context, deadline), weight / total
            scores = [score + share * value for score, value in zip(scores, values, strict=True)]
            await context.maybe_yield()
        # Rounding lets sums that are equal on paper tie, and keeps them from straying past 1.
        return sort_by_score(ranking, [int(score * 1e12 + 0.5) / 1e12 for score in scores])

    async def _values(
        self, signal: str, ranking: Ranking, context: RunContext, deadline: StageDeadline
    ) -> list[float]:
        if given := context.state.stage_scores.get(signal):
            if max(given.values()) < NOISE_FLOOR:  # Scaling would turn noise into a signal.
                return current_scores(ranking)
            worst = min(given.values())
            return min_max_scale(
                [max(given.get(item.index, worst), NOISE_FLOOR) for item in ranking]
            )
        if signal == FIRST_STAGE:
            if any(item.first_score is not None for item in ranking):
                return _percentiles([item.first_score for item in ranking])
            return _percentiles([-item.index for item in ranking])
        if field := NUMBER.fullmatch(signal):
            numbers = await self._read(field[1], to_number, "a number", ranking, context, deadline)
            return _percentiles(numbers)
        if field := RECENCY.fullmatch(signal):
            kind = "a date such as 2027-12-26"
            dates = await self._read(field[1], to_timestamp, kind, ranking, context, deadline)
            if self.half_life_days:
                return _decay(dates, context.options.now.timestamp(), self.half_life_days * DAY_S)
            return _percentiles(dates)
        if formula := self._formulas.get(signal):
            values: list[float | None] = []
            async for batch in deadline.batches(ranking):
                values += await formula.evaluate_items(batch, context, f'stage "{self.label}"')
            return _percentiles(list(map(to_number, values)))
        # That stage gave no scores. Its weight goes to the order so far, or an outage would hand
        # the whole ranking to margin or price.
        return current_scores(ranking)

    async def _read(
        self,
        name: str,
        convert: Callable[[object], float | None],
        kind: str,
        ranking: Ranking,
        context: RunContext,
        deadline: StageDeadline,
    ) -> Column:
        self.check_fields([name], context)
        sent = field_values(ranking, name)
        column: list[float | None] = []
        async for batch in deadline.batches(sent, 200):
            column += map(convert, batch)
        for item, value, converted in zip(ranking, sent, column, strict=True):
            if converted is None and as_text(value):
                message = f'stage "{self.label}" cannot read candidates[{item.index}].{name}'
                context.state.warn("unreadable_field", f"{message}; send {kind}")
                break
        return column


def _explain(signal: str, named: Collection[str]) -> str:
    """Say why this is not a valid signal, and how to write one."""
    if "recency(item." in signal:
        return "recency(item.FIELD) is a signal by itself; give it a weight of its own"
    if re.search(r"\bitem\b|[*+]", signal):
        try:
            Formula(signal)
        except ValueError as error:
            return f'{error}; an oddly named field is written like item["price (EUR)"]'
    field = re.findall(r"[^\s.:()]+", f"FIELD {signal}")[-1]
    advice = f"a field is written item.{field}, and a date recency(item.{field})"
    return f"{unknown('signal', signal, named)} ({advice})"


def _percentiles(column: Column) -> list[float]:
    """Each value's percentile rank, from 0 to 1, which neither skew nor an outlier affects."""
    ranks, count = midranks(np.array(column, float))
    if count < 2:
        return [NEUTRAL] * len(column)
    return list(np.where(np.isnan(ranks), NEUTRAL, (ranks - 0.5) / (count - 1)).tolist())


def _decay(dates: Column, now: float, half_life_s: float) -> list[float]:
    values = [None if at is None else 0.5 ** (max(now - at, 0) / half_life_s) for at in dates]
    usual = statistics.median([value for value in values if value is not None] or [NEUTRAL])
    return [usual if value is None else value for value in values]
