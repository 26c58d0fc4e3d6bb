"""Carrying a draft over to a later version."""

import random
from types import SimpleNamespace

import msgspec
import pytest

from gateway.console.merchandising.drafts import WithDraft
from gateway.console.merchandising.merge import MergeRequest, merge
from gateway.merchandising.content import Content
from policies.curations.validation import parse_curations

TENANT = SimpleNamespace(
    services=SimpleNamespace(providers={}), policy=SimpleNamespace(pipelines={})
)
ITEMS = "abcdefgh"


def row(item, position, query="mug"):
    return {"query": query, "id": item, "action": "pin", "position": position}


def rule(name, by):
    return {"name": name, "action": "boost", "where": "item.new", "by": by}


def content(curations=(), rules=()):
    return Content(parse_curations(curations)[0], rules)


def merged(base, theirs, **draft):
    sent = MergeRequest(base_version=1, **draft)
    answer = merge(base, sent._applied_to(base, TENANT), theirs, 2, sent)
    carried = WithDraft(**msgspec.json.decode(msgspec.json.encode(answer.draft)))
    return carried._applied_to(theirs, TENANT), answer.clashes


@pytest.mark.parametrize("seed", range(60))
def test_each_change_survives_unless_the_other_was_chosen(seed):
    chance = random.Random(seed)
    base = {item: chance.choice([None, 1, 2]) for item in ITEMS}
    mine, theirs = (
        {item: chance.choice([was, was, None, 3, 4]) for item, was in base.items()} for _ in "12"
    )

    def whole(side):
        kept = [(item, value) for item, value in side.items() if value]
        return content([row(*one) for one in kept], [rule(*one) for one in kept])

    edited = [item for item in ITEMS if mine[item] != base[item]]
    draft = {
        "removed": [row(one, base[one]) for one in edited if not mine[one]],
        "first": [row(one, mine[one]) for one in edited if not base[one]],
        "changed": [
            [row(one, base[one]), row(one, mine[one])] for one in edited if base[one] and mine[one]
        ],
        "rules": whole(mine).rules,
    }
    clashing = [item for item in edited if theirs[item] not in (base[item], mine[item])]
    for keep_mine in ([], list(range(2 * len(clashing)))):
        result, clashes = merged(whole(base), whole(theirs), keep_mine=keep_mine, **draft)
        won = {item: mine[item] for item in edited if keep_mine or item not in clashing}
        wanted = whole(theirs | won)
        assert len(clashes) == 2 * len(clashing)
        assert sorted(result.curations, key=lambda one: one.id) == wanted.curations
        assert sorted(result.rules, key=lambda one: one["name"]) == wanted.rules


def test_two_spellings_of_a_search_clash():
    theirs = content([row("a", 1, "Mugs")])
    result, [clash] = merged(content(), theirs, added=[row("a", 2)])
    assert (clash.theirs, result.curations) == (theirs.curations, theirs.curations)


def test_a_sheet_imported_again_does_not_undo_their_change():
    rows = [row("a", 1), row("b", 2)]
    theirs = content([row("a", 5), row("b", 2)])
    result, clashes = merged(content(rows), theirs, removed=rows, added=rows)
    assert (result.curations, clashes) == (theirs.curations, [])


def test_a_changed_curation_keeps_its_place_in_the_order():
    base = content([row("a", None), row("b", None)])
    draft = WithDraft(changed=[[row("a", None), row("c", None)]], first=[row("d", None)])
    assert [one.id for one in draft._applied_to(base, TENANT).curations] == ["d", "c", "b"]
