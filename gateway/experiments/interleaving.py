"""Team-draft interleaving of two runs, under the tenant's rules."""

import random
from collections.abc import Sequence
from itertools import zip_longest

import msgspec

from gateway.experiments.exposure import CONTROL, VARIANT
from policies.items.ranking import Item, Ranking, finalize_scores
from policies.ranker import Run
from policies.rules.actions import apply_rules, by_action
from policies.rules.base import ActiveRule, BaseRule
from policies.rules.filters import HiddenBy
from policies.rules.pin import pins_by_id
from policies.run.context import RunContext
from policies.run.explanation import Explanation
from policies.run.state import RunState

_BOTH_TEAMS = {CONTROL, VARIANT}
_REAPPLIED = ("bury", "collapse", "limit", "pin")


def team_draft(control: Ranking, variant: Ranking, coins: Sequence[bool]) -> dict[Item, str]:
    """Each item with its team, in the order picked. Both rankings hold the same items.

    In every round each team picks its best item that is still free. A coin says who goes first.
    """
    picked: dict[Item, str] = {}
    teams = [(CONTROL, iter(control)), (VARIANT, iter(variant))]
    for variant_first in coins:
        for team, wishes in reversed(teams) if variant_first else teams:
            for item in wishes:
                if item not in picked:
                    picked[item] = team
                    break
    return picked


async def interleave(control: Run, variant: Run, chance: random.Random) -> dict[str, str]:
    """Make the control's run that of both. Returns, by id, the team of each item that earns credit.

    The draft is made twice, the second time with every coin reversed, and a position earns credit
    only if that gives it another item from the other team. Both drafts are equally likely, so
    whatever rules do to them, a shopper who clicks blindly favours neither side.
    """
    ours, theirs = _shared_items(control, variant)
    scores = [item.score for item in control.ranking]

    # Two lists that each keep these rules can break them together. Boosts are in both already.
    rules = _rules_of_either(control, variant)
    # Items that are pinned by their ids cost neither team a pick.
    pinned = await pins_by_id(by_action(rules)["pin"], ours, _fresh(control.context))
    ours, theirs = ([item for item in side if item not in pinned] for side in (ours, theirs))

    coins = [chance.random() < 0.5 for _ in range(0, len(ours), 2)]
    drawn = team_draft(ours, theirs, coins)
    mirrored = team_draft(ours, theirs, [not coin for coin in coins])
    context = _fresh(control.context)
    ranking = await apply_rules([*drawn, *pinned], rules, context)
    mirror = await apply_rules([*mirrored, *pinned], rules, _fresh(context))
    for item, score in zip_longest(ranking, scores[: len(ranking)]):
        item.score = score
    finalize_scores(ranking, control.context.candidates)

    control.ranking = ranking
    _add_to(control.state, variant.state)
    _take_layout(control.state, context.state)
    if control.state.explanation:
        control.state.explanation.after_stage("interleave", ranking)
    return {
        str(item.id): drawn[item]
        for item, rival in zip(ranking, mirror, strict=False)
        if item is not rival and {drawn.get(item), mirrored.get(rival)} == _BOTH_TEAMS
    }


def _shared_items(control: Run, variant: Run) -> tuple[Ranking, Ranking]:
    """Both orders, of the control's own items. What either side hid stays hidden."""
    visible = {item.index: item for item in _unpinned(control)}
    for item, rule in variant.hidden:
        if own := visible.pop(item.index, None):
            rule.record_match([own], control.context)
            control.hidden.append(HiddenBy(own, rule))
    theirs = []
    for item in _unpinned(variant):
        if own := visible.get(item.index):
            theirs.append(own)
            if own.relevance is None:
                own.relevance, own.provider = item.relevance, item.provider
                own.exact_match |= item.exact_match
    return list(visible.values()), theirs


def _unpinned(run: Run) -> Ranking:
    """Its order before pins, and then the items that were collapsed."""
    return [*(run.state.before_pins or run.ranking), *run.state.collapsed]


def _rules_of_either(control: Run, variant: Run) -> list[ActiveRule]:
    """Only a rule's `when` can differ between pipelines, so the curations are the control's."""
    known = set(map(id, control.rules))
    extra = [one for one in variant.rules if isinstance(one, BaseRule) and id(one) not in known]
    return [rule for rule in (*control.rules, *extra) if rule.action in _REAPPLIED]


def _fresh(context: RunContext) -> RunContext:
    explanation = Explanation() if context.state.explanation else None
    return msgspec.structs.replace(context, state=RunState(explanation=explanation))


def _take_layout(state: RunState, final: RunState) -> None:
    """Replace what the rules did to the control's list by what they did to the one served."""
    unpinned = state.pinned.keys() - final.pinned.keys()
    state.variants, state.groups, state.pinned = final.variants, final.groups, final.pinned
    state.campaigns = {
        item: campaign for item, campaign in state.campaigns.items() if item not in unpinned
    } | final.campaigns
    if state.explanation and final.explanation:
        for index, one in state.explanation.by_index.items():
            # A limit that the control's list already keeps has nothing to do the second time.
            kept = [rule for rule in one.rules if rule.action not in ("pin", "collapse")]
            again = final.explanation.by_index[index].rules
            one.rules = kept + [rule for rule in again if rule not in kept]


def _add_to(state: RunState, other: RunState) -> None:
    state.attempts += other.attempts
    state.warnings |= other.warnings
    state.provider = other.provider or state.provider
    state.degraded |= other.degraded
    state.unscored |= other.unscored
    state.truncated |= other.truncated
    state.cache_hits += other.cache_hits
    state.cache_misses += other.cache_misses
