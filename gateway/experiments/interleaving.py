"""Team-draft interleaving of two runs, under the tenant's rules."""

import random
from collections.abc import Sequence
from dataclasses import replace

import msgspec

from gateway.experiments.exposure import CONTROL, VARIANT
from policies.items.ranking import Item, Ranking, finalize_scores
from policies.ranker import Run
from policies.rules.actions import apply_rules
from policies.rules.bury import Bury
from policies.rules.filters import HiddenBy
from policies.rules.limit import Limit
from policies.rules.pin import Pin, pinned_places
from policies.run.state import RunState

_BOTH_TEAMS = {CONTROL, VARIANT}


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
    scores = [item.score for item in ours]

    # Two lists that each keep these rules can break them together. Boosts are in both already.
    context = msgspec.structs.replace(
        control.context, state=replace(control.state, explanation=None)
    )
    rules = [
        rule
        for rule in control.call.tenant.policy.rules
        if isinstance(rule, Bury | Limit | Pin)
        and (rule.applies(context) or rule.applies(variant.context))
    ]
    pins = [rule for rule in rules if isinstance(rule, Pin)]
    # Pinned items cost neither team a pick.
    pinned = await pinned_places(ours, pins, context) if pins else {}
    ours, theirs = ([item for item in side if item not in pinned] for side in (ours, theirs))

    coins = [chance.random() < 0.5 for _ in range(0, len(ours), 2)]
    drawn = team_draft(ours, theirs, coins)
    mirrored = team_draft(ours, theirs, [not coin for coin in coins])
    ranking, mirror = [
        await apply_rules([*one, *pinned], rules, context) for one in (drawn, mirrored)
    ]
    for item, score in zip(ranking, scores, strict=True):
        item.score = score
    finalize_scores(ranking, control.context.candidates)

    control.ranking = ranking
    _add_to(control.state, variant.state)
    if control.state.explanation:
        control.state.explanation.after_stage("interleave", ranking)
    return {
        str(item.id): drawn[item]
        for item, rival in zip(ranking, mirror, strict=True)
        if item is not rival and {drawn.get(item), mirrored.get(rival)} == _BOTH_TEAMS
    }


def _shared_items(control: Run, variant: Run) -> tuple[Ranking, Ranking]:
    """Both orders, of the control's own items. What either side hid stays hidden."""
    visible = {item.index: item for item in control.ranking}
    for item, rule in variant.hidden:
        if own := visible.pop(item.index, None):
            rule.record_match([own], control.context)
            control.hidden.append(HiddenBy(own, rule))
    theirs = []
    for item in variant.ranking:
        if own := visible.get(item.index):
            theirs.append(own)
            if own.relevance is None:
                own.relevance, own.provider = item.relevance, item.provider
                own.exact_match |= item.exact_match
    return list(visible.values()), theirs


def _add_to(state: RunState, other: RunState) -> None:
    state.attempts += other.attempts
    state.warnings |= other.warnings
    state.provider = other.provider or state.provider
    state.degraded |= other.degraded
    state.unscored |= other.unscored
    state.truncated |= other.truncated
    state.cache_hits += other.cache_hits
    state.cache_misses += other.cache_misses
