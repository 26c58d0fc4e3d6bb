import asyncio

import numpy as np
import pytest

from providers.base import Provider
from providers.errors import ProviderError
from providers.local.embedding import ENTRY_OVERHEAD
from providers.scheduling.inference import InferenceScheduler
from tests.providers.local.jobs import job
from tests.providers.local.reference import Reference
from tests.providers.local.tiny_models import WIDTH, write_json, write_model, write_tokenizer

PEER_VECTOR_START = [-0.054394, 0.07242, -0.061551, 0.075682]
"""Of "Red school backpack", from sentence-transformers 6.3."""


@pytest.fixture
async def tiny(start, folder):
    write_model(folder, classes=0)
    return await start(folder, "embedding", cache_mb=3.5 * (4 * WIDTH + ENTRY_OVERHEAD) / 1e6)


def take_cores_away(model):
    model.scheduler = InferenceScheduler()
    model.scheduler.close()


def write_modules(folder, pooling, *further):
    modules = [{"type": f"st.{name}", "path": f"1_{name}"} for name in ("Pooling", *further)]
    write_json(folder / "modules.json", modules)
    write_json(folder / "1_Pooling/config.json", pooling)


async def test_default_model_matches_sentence_transformers(start):
    for precision, tolerance in {"float32": 1e-5, "int8": 0.02}.items():
        model = await start(type="embedding", precision=precision)
        [vector] = await model.embed(["Red school backpack"], tenant="shop")
        assert vector[:4] == pytest.approx(PEER_VECTOR_START, abs=tolerance)
    assert type(model).embed is not Provider.embed


async def test_scores_are_cosines_on_0_to_1(start):
    model = await start(type="embedding")
    scores = await model.score(job("rucksack", "kettle", "backpack", "rucksack", "word " * 300))
    kettle, backpack, same, _ = scores.values
    assert 0 < kettle < backpack < same == pytest.approx(1)
    assert scores.truncated == {3}


async def test_vectors_are_the_same_to_the_bit_whatever_runs_with_them(start):
    model = await start(type="embedding", cache_mb=0)
    texts = ["red bag", "", "a much longer text about kettles 🫖", "red bag", "\ud83c"]
    alone = [await model.embed([text], tenant="shop") for text in texts]
    assert np.array_equal(await model.embed(texts, tenant="shop"), np.concatenate(alone))
    assert (await model.embed([], tenant="shop")).shape == (0, 384)


@pytest.mark.parametrize(
    ("pooling", "pool"),
    [
        ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, lambda x: x[0]),
        ({"pooling_mode_mean_tokens": True}, lambda x: x.mean(0)),
        ({"pooling_mode": "max"}, lambda x: x.max(0)),
    ],
)
async def test_the_models_own_pooling_is_used(start, folder, pooling, pool):
    reference = Reference(write_model(folder, classes=0))
    write_modules(folder, pooling)
    model = await start(folder, "embedding", precision="float32")
    expected = pool(reference.states(write_tokenizer(folder).encode("red bag")))
    [vector] = await model.embed(["red bag"], tenant="shop")
    assert vector == pytest.approx(expected / np.linalg.norm(expected), abs=1e-5)


@pytest.mark.parametrize(
    ("modules", "message"),
    [
        (({"pooling_mode": "weightedmean"},), "pools by 'weightedmean'"),
        (({"pooling_mode_mean_sqrt_len_tokens": True, "pooling_mode_cls_token": True},), "pools"),
        (({"pooling_mode": "mean"}, "Dense"), "has a Dense module"),
    ],
)
async def test_what_would_give_wrong_vectors_is_refused(start, folder, modules, message):
    write_model(folder, classes=0)
    write_modules(folder, *modules)
    with pytest.raises(ProviderError, match=message):
        await start(folder, "embedding")


async def test_cached_texts_need_no_core_and_belong_to_one_tenant(tiny):
    first = await tiny.score(job("bag", "red", "blue", tenant="a"))
    take_cores_away(tiny)
    assert await tiny.score(job("bag", "red", "blue", tenant="a")) == first
    assert len(await tiny.embed(["blue", "bag"], tenant="a")) == 2
    with pytest.raises(ProviderError):
        await tiny.embed(["blue"], tenant="b")


async def test_the_token_limit_is_part_of_the_key(tiny):
    whole = await tiny.score(job("bag", "red bag"))
    cut = await tiny.score(job("bag", "red bag", max_tokens_per_doc=2))
    assert (whole.truncated, cut.truncated) == (set(), {0})
    assert whole.values != cut.values


async def test_the_least_recently_used_vector_makes_room(tiny):
    for text in ("a", "b", "c", "a", "d"):
        await tiny.embed([text], tenant="shop")
    take_cores_away(tiny)
    await tiny.embed(["a", "c", "d"], tenant="shop")
    with pytest.raises(ProviderError):
        await tiny.embed(["b"], tenant="shop")


async def test_past_the_deadline_the_cached_prefix_is_on_offer(tiny):
    [known] = (await tiny.score(job("bag", "red"))).values
    late = job("bag", "red", "blue", deadline=0)
    scoring = asyncio.create_task(tiny.score(late))
    await asyncio.sleep(0)
    assert late.so_far().values == [known, None]
    scoring.cancel()
