"""What a shopper's events say about an item."""

from collections.abc import Iterable
from enum import IntEnum

from gateway.storage.log_reader import LoggedEvent, LoggedRequest

SHORT_CLICK_MS = 5000


class Reaction(IntEnum):
    """What a shopper did with an item. Of several reactions, only the highest counts.

    A shop may report a click at once, and again with its dwell time.
    """

    CLICK = 1
    SHORT_CLICK = 2
    LONG_CLICK = 3
    CART = 4
    PURCHASE = 5


WORTH = {
    Reaction.CLICK: 1.0,
    Reaction.SHORT_CLICK: 0.0,
    Reaction.LONG_CLICK: 1.0,
    Reaction.CART: 2.0,
    Reaction.PURCHASE: 4.0,
}
"""What each reaction is worth, in clicks."""


def reaction_to(kind: str, dwell_ms: float | None) -> Reaction:
    if kind != "click":
        return Reaction[kind.upper()]
    if dwell_ms is None:
        return Reaction.CLICK
    return Reaction.SHORT_CLICK if dwell_ms < SHORT_CLICK_MS else Reaction.LONG_CLICK


def strongest_reactions(events: Iterable[LoggedEvent]) -> dict[str, Reaction]:
    reactions = sorted((reaction_to(event.type, event.dwell_ms), event.id) for event in events)
    return {item: reaction for reaction, item in reactions}


def worth_by_item(events: Iterable[LoggedEvent]) -> dict[str, float]:
    """What one request's events are worth, in clicks."""
    return {item: WORTH[reaction] for item, reaction in strongest_reactions(events).items()}


def shown_with_worth(request: LoggedRequest) -> list[tuple[str, float]]:
    """The items that the shopper was shown, from the top of the page, and what each earned."""
    worth = worth_by_item(request.events)
    return [(item, worth.pop(item, 0.0)) for item in request.ids[: request.shown]]
