import time

import numpy as np
import pytest

from policies.errors import BadRequest
from policies.run.context import RunOptions
from tests.policies.support import ids, outcomes, policy, warning_codes

NO_MODEL = {"type": "diversify", "provider": None}


def embedded(*vectors):
    return [{"title": "mug", "embedding": vector} for vector in vectors]


def branded(*brands):
    return [{"title": "mug", "brand": brand} for brand in brands]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, [0, 2, 4, 1, 3]),
        ({"relevance_weight": 1}, [0, 1, 2, 3, 4]),
        ({"positions": 2}, [0, 2, 1, 3, 4]),
        ({"depth": 4}, [0, 2, 1, 3, 4]),
    ],
)
async def test_near_copies_give_way(open_shop, settings, expected):
    shop = await open_shop(policy(NO_MODEL | settings))
    candidates = embedded([1, 0, 0], [90, 1, 0], [0, 1, 0], [0, 0.2, 0], [0, 0, 1])
    assert ids(await shop.rank("mug", candidates)) == expected


@pytest.mark.parametrize("positions", [12, 40])
async def test_it_follows_the_formula(open_shop, positions):
    vectors = np.random.default_rng(0).random((40, 8)) ** 4
    unit = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    relevance = [(1 - place / 39) / (1 + place / 60) for place in range(40)]
    chosen = [0]
    while len(chosen) < positions:
        left = [one for one in range(40) if one not in chosen]
        worth = [0.7 * relevance[one] - 0.3 * max(unit[chosen] @ unit[one]) for one in left]
        chosen.append(left[np.argmax(worth)])
    evenly = {"type": "blend", "weights": {"first_stage": 1}}
    shop = await open_shop(policy(evenly, NO_MODEL | {"positions": positions}))
    answer = await shop.rank("mug", embedded(*vectors.tolist()))
    assert ids(answer)[:positions] == chosen != sorted(chosen)


async def test_named_fields_need_no_model(open_shop):
    shop = await open_shop(policy({"type": "diversify", "fields": "brand"}))
    answer = await shop.rank("mug", branded("Acme", "ACME", ["acme"], "Tern"))
    assert (ids(answer), outcomes(answer)) == ([0, 3, 1, 2], [])
    with pytest.raises(BadRequest, match="`fields`"):
        await shop.rank("mug", ["a", "b", "c"])


async def test_text_fields_are_compared_by_their_words(open_shop):
    shop = await open_shop(policy({"type": "diversify", "fields": "text"}))
    assert ids(await shop.rank("", ["Red mug, large", "Large red mugs", "Teapot"])) == [0, 2, 1]


async def test_having_nothing_to_compare_is_no_advantage(open_shop):
    shop = await open_shop(policy({"type": "diversify", "fields": "brand"}))
    assert ids(await shop.rank("mug", branded("Acme", "Acme", None))) == [0, 1, 2]
    shop = await open_shop(policy(NO_MODEL))
    odd = embedded([1, 0], [1, 0], None, [0, 0], [1e300, 0])
    assert ids(await shop.rank("mug", odd)) == [0, 1, 2, 3, 4]


async def test_neither_irrelevant_nor_unscored_items_rise_for_being_different(open_shop):
    words = {"type": "score", "providers": ["lexical"], "depth": 3}
    shop = await open_shop(policy(words, {"type": "diversify", "fields": "brand"}))
    candidates = [{"title": "hose", "brand": "Tern"}, *branded("Acme", "Acme", "Wren")]
    assert ids(await shop.rank("mug", candidates)) == [1, 2, 0, 3]


async def test_an_embedding_of_another_length_is_named(open_shop):
    shop = await open_shop(policy(NO_MODEL))
    with pytest.raises(
        BadRequest, match=r"candidates\[0\].embedding.* 3 numbers and others have 2"
    ):
        await shop.rank("mug", embedded([1, 0, 0], [1, 0], [0, 1]))


async def test_the_local_model_embeds_what_brings_no_embedding(open_shop):
    shop = await open_shop(policy({"type": "diversify"}))
    answer = await shop.rank("gift", ["Red coffee mug", "Coffee mug in red", "Wool scarf"])
    assert (ids(answer), outcomes(answer)) == ([0, 2, 1], [("embedding", "ok")])


async def test_a_broken_model_matters_only_without_embeddings(open_shop, tmp_path):
    broken = {"embedding": {"type": "embedding", "model": str(tmp_path)}}
    shop = await open_shop(policy({"type": "diversify"}), broken)
    answer = await shop.rank("mug", embedded([1, 0], [1, 0], [0, 1]))
    assert (ids(answer), answer["meta"]["degraded"]) == ([0, 2, 1], False)
    answer = await shop.rank("mug", ["mug", "mug", "scarf"])
    assert (ids(answer), answer["meta"]["degraded"]) == ([0, 1, 2], True)


async def test_past_the_deadline_a_long_list_is_left_as_it_was(open_shop):
    shop = await open_shop(policy(NO_MODEL | {"positions": 1000}))
    candidates = embedded(*([number % 7 - 3, 1] for number in range(5000)))
    answer = await shop.rank("mug", candidates, options=RunOptions(arrived=time.monotonic() - 60))
    assert ids(answer) == list(range(5000))
    assert (warning_codes(answer), answer["meta"]["degraded"]) == (["out_of_time"], True)
