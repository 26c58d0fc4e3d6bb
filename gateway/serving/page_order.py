"""A first page's order, and what becomes of it when the candidates or the rules have changed."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import msgspec

from policies.items.ranking import Item, Ranking, make_monotonic
from policies.ranker import Run
from policies.request.rank_request import RankRequest
from policies.rules.actions import by_action
from policies.rules.base import ActiveRule
from policies.rules.collapse import collapse
from policies.rules.filters import HiddenBy, apply_filters
from policies.rules.pin import Pinned, move_to_places, pins_by_id
from policies.run.click_stats import click_ids
from policies.run.context import RunContext
from policies.run.explanation import RuleMatch
from policies.run.state import RunState

Slot = tuple[str, float | None, float | None, str | None]
"""An item's key, score, relevance and provider."""


class PageOrder(msgspec.Struct, array_like=True):
    """Its dicts go by the items' keys."""

    slots: list[Slot]
    served: int
    """How far down it pages have been cut."""
    left_out: dict[str, tuple[float | None, str | None]] = {}
    """The relevance and provider of those collapsed, in order, or scored and then hidden.
    Without its relevance, no filter would hide such an item again."""
    groups: dict[str, list[str]] = {}
    pinned: dict[str, int] = {}
    campaigns: dict[str, str] = {}
    explained: dict[str, list[RuleMatch]] = {}
    """The rules that moved each, if the first page asked for explanations."""


def page_end(request: RankRequest, size: int) -> int:
    return min(request.offset + (request.top_n or size), size)


def first_order(run: Run) -> PageOrder:
    request = run.call.request
    keys = _item_keys(request.candidates)
    order = PageOrder(_slots(run.ranking, keys), page_end(request, len(run.ranking)))
    if run.rules:
        _note_rules(order, keys, run.state, run.hidden)
    if explanation := run.state.explanation:
        for item in run.ranking:
            rules = explanation.by_index[item.index].rules
            if moves := [rule for rule in rules if rule.action != "collapse"]:
                order.explained[keys[item.index]] = moves
    return order


async def continue_order(
    order: PageOrder, rules: Sequence[ActiveRule], context: RunContext
) -> tuple[list[Item | None], list[HiddenBy]]:
    """Bring the order up to date. Returns the item at each place, and those that are hidden.

    What has gone from a page already served leaves a gap there. Closing it would pull an unseen
    item onto that page, and the shopper would never meet it.
    """
    state, of = context.state, by_action(rules)
    keys = _item_keys(context.candidates)
    by_key = dict(zip(keys, context.candidates, strict=True))
    known, new = _restore(order, by_key, state)
    ranking, hidden = await apply_filters([*known, *new], rules, context)
    arrived = set(new).intersection(ranking)
    pins = await pins_by_id(of["pin"], ranking, context)
    pins = {item: pin for item, pin in pins.items() if item in arrived}

    served_keys = [slot[0] for slot in order.slots[: order.served]]
    served = [by_key.get(key) for key in served_keys]
    if of["collapse"]:
        visible = set(ranking)
        shown = {
            group: item if item in visible else None
            for key, item in zip(served_keys, served, strict=True)
            for group in order.groups.get(key, ())
        }
        ranking = await collapse(of["collapse"], ranking, pins, context, shown)
    visible, seen = set(ranking), set(served)
    waiting = _with_pins([item for item in ranking if item not in seen], order, keys, pins, context)

    places = [*(item if item in visible else None for item in served), *waiting]
    order.slots[order.served :] = _slots(waiting, keys)
    _note_rules(order, keys, state, hidden)
    make_monotonic(list(filter(None, places)))
    return places, hidden


def _restore(
    order: PageOrder, by_key: Mapping[str, Item], state: RunState
) -> tuple[Ranking, Ranking]:
    """The candidates that the order knows, as it left them; and those that are new to it."""
    rest, known = dict(by_key), []
    for key, score, relevance, provider in order.slots:
        if item := rest.pop(key, None):
            item.score, item.relevance, item.provider = score, relevance, provider
            known.append(item)
            if key in order.campaigns:
                state.campaigns[item] = order.campaigns[key]
            if state.explanation:
                state.explanation.by_index[item.index].rules += order.explained.get(key, ())
    for key, (relevance, provider) in order.left_out.items():
        if item := rest.pop(key, None):
            item.relevance, item.provider = relevance, provider
            known.append(item)
    return known, list(rest.values())


def _with_pins(
    waiting: Ranking,
    order: PageOrder,
    keys: list[str],
    arrived: Mapping[Item, Pinned],
    context: RunContext,
) -> Ranking:
    """Keep the pins of the pages to come in place. A pin that is late takes the first free one."""
    if not (order.pinned or arrived):
        return waiting
    places = {
        item: max(order.pinned[key] - order.served, 0)
        for item in waiting
        if (key := keys[item.index]) in order.pinned
    }
    taken, place = set(places.values()), 0
    for item in sorted(filter(arrived.__contains__, waiting), key=lambda one: arrived[one].rank):
        place = max(place, (arrived[item].place or 0) - order.served)
        while place in taken:
            place += 1
        taken.add(place)
        places[item], context.state.pinned[item] = place, place + order.served
        arrived[item].rule.record_match([item], context)
    return move_to_places(waiting, places)


def _note_rules(order: PageOrder, keys: list[str], state: RunState, hidden: list[HiddenBy]) -> None:
    scored = (item for item, _ in hidden if item.relevance is not None)
    for item in (*state.collapsed, *scored):
        order.left_out[keys[item.index]] = item.relevance, item.provider
    order.groups |= {keys[item.index]: groups for item, groups in state.groups.items()}
    order.pinned |= {keys[item.index]: place for item, place in state.pinned.items()}
    order.campaigns |= {keys[item.index]: name for item, name in state.campaigns.items()}


def _item_keys(candidates: Sequence[Item]) -> list[str]:
    """What each candidate is known by on a later page, by index: its id, or else its text.

    Those that repeat are numbered in the order sent, so that each finds its own slot again.
    """
    keys = click_ids(candidates)
    if len(set(keys)) < len(keys):
        seen: Counter[str] = Counter()
        for index, key in enumerate(keys):
            if seen[key]:
                keys[index] = f"{key}\0{seen[key]}"
            seen[key] += 1
    return keys


def _slots(items: Iterable[Item], keys: list[str]) -> list[Slot]:
    return [(keys[item.index], item.score, item.relevance, item.provider) for item in items]
