"""The real models, with no settings, on text that is not English."""

import asyncio
import json

import pytest

from providers.local.cross_encoder import LocalSettings
from providers.local.embedding import EmbeddingSettings
from tests.policies.stages.test_ltr import ltr
from tests.policies.support import ids, mistakes_in, outcomes, policy, warning_codes

ENGLISH, MULTILINGUAL = LocalSettings.english_model, LocalSettings.multilingual_model
SEARCHES = {
    "zh": ("跑步鞋", ["电饭煲", "台式电风扇", "男士轻便跑步鞋"]),
    "ja": ("スニーカー", ["テレビ", "ノートパソコン", "メンズ スニーカー"]),
    "ru": ("кроссовки", ["Рисоварка", "Настольный вентилятор", "Мужские кроссовки"]),
    "ar": ("حذاء ركض", ["طباخ أرز", "مروحة طاولة", "حذاء ركض للرجال"]),
    "tr": ("koşu ayakkabısı", ["Pilav pişirici", "Masa vantilatörü", "Erkek koşu ayakkabısı"]),
    "across": ("кроссовки для бега", ["Rice cooker", "Table fan", "Running shoes"]),
}
SHOES = ("running shoes", ["Rice cooker, 5µF motor", "Café table fan", "Running shoes"])


def score(*providers):
    return {"type": "score", "providers": providers}


async def once_loaded(shop, *search, **rest):
    for _ in range(6000):
        answer = await shop.rank(*search, **rest)
        if "still loading" not in json.dumps(answer["meta"]["warnings"]):
            return answer
        await asyncio.sleep(0.05)
    raise AssertionError("the model never loaded")


@pytest.mark.parametrize(
    ("name", "settings"), [("local", LocalSettings), ("embedding", EmbeddingSettings)]
)
async def test_the_built_in_providers_read_every_language(open_shop, name, settings):
    shop = await open_shop(policy(score(name)))
    english = await shop.rank(*SHOES, locale="de-DE")
    assert (ids(english)[0], english["meta"]["model"]) == (2, settings.english_model)

    early = await shop.rank(*SEARCHES["zh"])
    assert (ids(early), outcomes(early)) == ([0, 1, 2], [(name, "skipped")])
    assert early["meta"]["degraded"]
    assert warning_codes(early) == ["language_unsupported"]

    for search in SEARCHES.values():
        answer = await once_loaded(shop, *search)
        assert (ids(answer)[0], answer["meta"]["model"]) == (2, settings.multilingual_model)
        assert not answer["meta"]["degraded"]
    spanish = await shop.rank("zapatillas para correr", SHOES[1], locale="es")
    assert spanish["meta"]["model"] == settings.multilingual_model
    assert (await shop.rank(*SHOES))["meta"]["model"] == settings.english_model


@pytest.mark.parametrize(
    ("query", "titles"),
    [
        ("samsung", ["LG OLED55C3PUA", "Sony XR65A80L", "Hisense 55U8K", "Samsung QN65Q80C"]),
        ("10kΩ 5µF filter", ["Table fan", "Rice cooker", "Filter, 10kΩ and 5µF"]),
        ("ｋｅｔｔｌｅ", ["Table fan", "Rice cooker", "Kettle"]),
        ("kettle", ["Table fan", "Rice cooker", "𝐊𝐞𝐭𝐭𝐥𝐞"]),
    ],
)
async def test_codes_units_and_styled_letters_are_read_as_english(open_shop, query, titles):
    answer = await (await open_shop(policy(score("local")))).rank(query, titles)
    assert (ids(answer)[0], answer["meta"]["model"]) == (len(titles) - 1, ENGLISH)
    assert answer["results"][0]["relevance"] > 0.5


@pytest.mark.parametrize("name", ["local", "embedding"])
async def test_a_query_of_unknown_symbols_keeps_the_order(open_shop, name):
    shop = await open_shop(policy(score(name)))
    answer = await shop.rank("👟 🔥", ["Nike Pegasus", "Hoka Clifton", "Saucony Kinvara 13"])
    assert (ids(answer), outcomes(answer)) == ([0, 1, 2], [(name, "skipped")])
    assert "cannot read" in answer["meta"]["warnings"][0]["message"]
    assert outcomes(await shop.rank("👟 shoes", SHOES[1])) == [(name, "ok")]


@pytest.mark.parametrize("first", ["Drill ドリル", "🔥"])
async def test_diversify_does_not_judge_a_list_by_its_first_title(open_shop, first):
    shop = await open_shop(policy({"type": "diversify"}))
    titles = [first, "Cordless drill with two batteries", "Hammer drill for concrete and brick"]
    assert outcomes(await shop.rank("drill", titles)) == [("embedding", "ok")]


async def test_languages_are_loaded_at_start_up(open_shop):
    local = {"local": {"type": "local", "languages": ["en", "zh-CN"]}}
    answer = await (await open_shop(policy(score("local")), local)).rank(*SEARCHES["zh"])
    assert (ids(answer)[0], outcomes(answer)) == (2, [("local", "ok")])


async def test_a_model_that_cannot_be_had_leaves_the_text_to_the_next(open_shop, monkeypatch):
    monkeypatch.setattr(LocalSettings, "multilingual_model", "./no-such-folder")
    shop = await open_shop(policy(score("local", "lexical")))
    answer = await once_loaded(shop, *SEARCHES["zh"])
    assert (ids(answer)[0], outcomes(answer)) == (2, [("local", "skipped"), ("lexical", "ok")])
    assert "cannot be had" in answer["meta"]["warnings"][0]["message"]
    assert outcomes(await shop.rank(*SHOES)) == [("local", "ok")]


async def test_a_named_model_never_reorders_what_it_cannot_read(open_shop, vendor):
    vendor.behave("status", status=500)
    providers = {
        "cohere": vendor.settings("cohere", retries=0),
        "ours": {"type": "local", "model": ENGLISH},
        "trusted": {"type": "local", "model": ENGLISH, "languages": ["tr"]},
    }
    shop = await open_shop(policy(score("cohere", "ours")), providers)
    for search in SEARCHES.values():
        answer = await shop.rank(*search)
        assert (ids(answer), outcomes(answer)[-1]) == ([0, 1, 2], ("ours", "skipped"))
        assert warning_codes(answer) == ["language_unsupported"]
    assert ids(await shop.rank(*SHOES, locale="ru"))[0] == 2

    shop = await open_shop(policy(score("trusted")), providers)
    assert outcomes(await shop.rank(*SEARCHES["tr"])) == [("trusted", "ok")]
    assert outcomes(await shop.rank(*SEARCHES["zh"])) == [("trusted", "skipped")]


async def test_personalize_does_not_embed_with_a_model_that_cannot_read(open_shop):
    english = {"embedding": {"type": "embedding", "model": EmbeddingSettings.english_model}}
    shop = await open_shop(policy({"type": "personalize"}), english)
    answer = await shop.rank(*SEARCHES["ru"], user={"context": "люблю бегать"})
    assert (ids(answer), warning_codes(answer)) == ([0, 1, 2], ["language_unsupported"])


@pytest.mark.parametrize("recorded", [{}, {"scorers": {"score": ENGLISH}}])
async def test_an_ltr_model_is_not_fed_the_other_models_scores(open_shop, tmp_path, recorded):
    shop = await open_shop(policy(score("local"), ltr(tmp_path, **recorded)))
    query, titles = SEARCHES["ru"]
    rated = [{"title": title, "rating": 5 - 2 * at} for at, title in enumerate(titles)]
    answer = await once_loaded(shop, query, rated)
    assert (ids(answer)[0], warning_codes(answer)) == (2, ["other_model"])
    assert not warning_codes(await shop.rank("bag", [{"title": "Red bag", "rating": 1}]))


def test_a_stage_that_is_edited_to_another_model_is_a_mistake(tmp_path):
    trained = ltr(tmp_path, scorers={"score": "rerank-v3.5"})
    providers = {"eu": {"type": "cohere"}, "v4": {"type": "cohere", "model": "v4"}}
    assert not mistakes_in(tmp_path, policy(score("eu", "local"), trained), providers)
    for other in ("local", "v4"):
        [mistake] = mistakes_in(tmp_path, policy(score(other), trained), providers)
        assert "trained on the scores of rerank-v3.5" in mistake
