"""What a backend should know before it searches: the ids to fetch, and those to leave out."""

import msgspec

from policies.expansion.model import Expansion
from policies.items.ranking import Item
from policies.ranker import RankCall, Tenant, new_context
from policies.request.candidates import MAX_CANDIDATES
from policies.request.rank_request import RankRequest
from policies.request.search import SearchRequest
from policies.rules.actions import by_action
from policies.rules.by_id import hidden_among, named_by_hides
from policies.rules.pin import AnyPin, Pinned, pinned_places
from policies.run.context import RunOptions
from policies.run.state import RunState

MAX_EXPANSIONS = 10


class Preparation(msgspec.Struct):
    pinned_ids: list[str]
    hidden_ids: list[str]
    expansions: list[Expansion]


async def prepare(tenant: Tenant, search: SearchRequest, options: RunOptions) -> Preparation:
    request, state = RankRequest.model_construct(candidates=[], **dict(search)), RunState()
    pipeline = tenant.policy.route(search, None, state)
    context = new_context(RankCall(tenant, request, options), pipeline, state)
    rules = await tenant.active_rules(context)
    pins: list[AnyPin] = by_action(rules)["pin"]
    named = dict.fromkeys(
        [*named_by_hides(rules), *(one for pin in pins for one in pin.pinned_ids)]
    )
    hidden = await hidden_among(named, rules, context)
    model = tenant.policy.expansion_model
    return Preparation(
        _in_order_of_position(pins, hidden),
        [one for one in named if one in hidden],
        model.expand(search.query, search.locale)[:MAX_EXPANSIONS] if model else [],
    )


def _in_order_of_position(pins: list[AnyPin], hidden: set[str]) -> list[str]:
    """A pin's `where` needs the item's fields, so it is taken to hold."""
    pinned: dict[Item, Pinned] = {}
    taken = set(hidden)
    for pin in pins:
        for offset, one in enumerate([one for one in pin.pinned_ids if one not in taken]):
            place = min(pin.position - 1 + offset, MAX_CANDIDATES) if pin.position else None
            pinned[Item(one, 0, {})] = Pinned(place, pin)
            taken.add(one)
    size = max((one.place or 0 for one in pinned.values()), default=0) + len(pinned)
    places = pinned_places(pinned, size)
    return [str(item.id) for item in sorted(places, key=places.__getitem__)]
