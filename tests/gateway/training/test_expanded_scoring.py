import pytest

from policies.expansion.model import ExpansionModel
from tests.search_sessions import searched, small_shop, trained
from tests.shop import ids, mistakes_in, policy

CANDIDATES = ["Desk lamp", "White sneaker", "Trail running shoes"]
STAGE = {"type": "score", "providers": ["vendor"], "expand": 1}


@pytest.fixture
def shop_with(open_shop, vendor, tmp_path):
    async def shop_with(stage):
        (tmp_path / "model").write_bytes(trained(small_shop() + searched("kicks", "shoe", 99)))
        tenant = policy(stage, expansion={"model": str(tmp_path / "model")})
        tenant["pipelines"]["plain"] = {"stages": [STAGE | {"expand": 0}]}
        return await open_shop(tenant, {"vendor": vendor.settings("tei")})

    return shop_with


@pytest.mark.parametrize(
    ("query", "most", "sent"),
    [
        ("Tekkies", 1, "Tekkies sneakers"),
        ("tekkies", 5, "tekkies sneakers running shoes"),
        ("sneekers", 1, "sneekers sneakers"),
        ("sneakers", 5, "sneakers"),
        ("fiets", 5, "fiets"),
        ("never seen", 5, "never seen"),
    ],
)
async def test_only_words_that_bridge_to_candidates_are_added(shop_with, vendor, query, most, sent):
    await (await shop_with(STAGE | {"expand": most})).rank(query, CANDIDATES)
    assert vendor.requests[-1].query == sent


async def test_expanded_and_plain_scores_are_cached_apart(shop_with):
    shop, candidates = await shop_with(STAGE), ["desk lamp", "white sneakers"]
    answers = [
        await shop.rank("tekkies", candidates, pipeline=name) for name in ("plain", "default") * 2
    ]
    assert list(map(ids, answers)) == [[0, 1], [1, 0]] * 2
    assert [answer["meta"]["cache"]["hits"] for answer in answers] == [0, 0, 2, 2]


def test_expand_needs_a_model(tmp_path):
    (mistake,) = mistakes_in(tmp_path, policy(STAGE | {"providers": ["lexical"]}))
    assert "stages[0].expand" in mistake and "expansion: {model: PATH}" in mistake


def test_a_model_keeps_the_letters_that_the_normal_form_folds():
    model = ExpansionModel(trained(small_shop() + searched("kırmızı", "shoe", 99)))
    assert model.find("Kırmızı").spelling == "kırmızı"
    assert "kırmızı" in [one.query for one in model.expand("sneakers")]
    assert model.expand("tek\u200bki\xades") == model.expand("tekkies") != []
