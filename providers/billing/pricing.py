"""What a call used, in its vendor's own unit, and what that costs."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Annotated, Self

from pydantic import Field, model_validator

from providers.schema import Settings

Dollars = Annotated[float, Field(ge=0, allow_inf_nan=False)]


@dataclass(frozen=True, slots=True)
class Usage:
    """What a call used; None if unreported. `input_tokens` includes cache reads and writes."""

    searches: float | None = None
    input_tokens: float | None = None
    output_tokens: float = 0
    cached_tokens: float = 0
    cache_write_tokens: float = 0


class Price(Settings):
    """US dollars, in the unit that the vendor bills."""

    per_1k_searches: Dollars | None = None
    per_1m_tokens: Dollars | None = None
    """For every kind of token that has no price of its own."""
    per_1m_input_tokens: Dollars | None = None
    per_1m_output_tokens: Dollars | None = None
    per_1m_cached_tokens: Dollars | None = None
    """Input that the vendor read from its prompt cache. Default: the input price."""
    per_1m_cache_write_tokens: Dollars | None = None
    """Input that the vendor wrote to its prompt cache. Default: the input price."""

    @model_validator(mode="after")
    def _require_unit(self) -> Self:
        halves = (self.per_1m_input_tokens, self.per_1m_output_tokens)
        if self.per_1k_searches is None and self.per_1m_tokens is None and None in halves:
            raise ValueError(
                "give per_1k_searches, per_1m_tokens, "
                "or both per_1m_input_tokens and per_1m_output_tokens"
            )
        return self

    @property
    def free(self) -> bool:
        return not any(self.__dict__.values())

    def of(self, usage: Usage) -> float | None:
        """The cost in dollars, or None if `usage` lacks a unit that this price is in."""
        input_rate = _rate_or(self.per_1m_input_tokens, self.per_1m_tokens)
        if (self.per_1k_searches and usage.searches is None) or (
            input_rate and usage.input_tokens is None
        ):
            return None
        plain = max((usage.input_tokens or 0) - usage.cached_tokens - usage.cache_write_tokens, 0)
        tokens = (
            plain * input_rate
            + usage.cached_tokens * _rate_or(self.per_1m_cached_tokens, input_rate)
            + usage.cache_write_tokens * _rate_or(self.per_1m_cache_write_tokens, input_rate)
            + usage.output_tokens * _rate_or(self.per_1m_output_tokens, self.per_1m_tokens)
        )
        return (usage.searches or 0) * (self.per_1k_searches or 0) / 1e3 + tokens / 1e6


def total_cost(costs: Collection[float | None]) -> float | None:
    """The sum, or None if any cost is unknown."""
    return None if None in costs else round(sum(filter(None, costs), 0.0), 12)


def in_dollars(cost: float | None) -> str:
    if cost is None:
        return "unknown"
    return f"${cost:.6f}".rstrip("0") if 0 < round(cost, 6) < 0.1 else f"${cost:,.2f}"


def _rate_or(rate: float | None, otherwise: float | None) -> float:
    return (otherwise or 0.0) if rate is None else rate


FREE = Price(per_1m_tokens=0)
