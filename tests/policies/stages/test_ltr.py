import json
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from policies.items.ranking import Item
from policies.ltr.features import ASPECTS, MISSING, Feature, FeatureExtractor, feature_aspects
from policies.ltr.inputs import FeatureInputs, LoggedSignals
from policies.request.search import SearchRequest
from policies.run.click_stats import ClickCounts
from tests.policies.support import ids, mistakes_in, policy, warning_codes

SCORE = {"type": "score", "providers": ["lexical"]}
FEATURES = [["number", "item.rating", "value"], ["stage", "score", "value"]]
TREES = {"type": "lambdamart", "trees": [[0, 4.0, -1.0, 1.0], [1, -5.0, -3.0, 0.0]]}
BAGS = [
    {"id": "poor", "title": "red bag", "rating": 2},
    {"id": "lamp", "title": "lamp", "rating": 5},
    {"id": "good", "title": "blue bag", "rating": "4.8"},
    {"id": "unrated", "title": "green bag"},
]


def ltr(tmp_path, saved=None, **changes):
    model = {"format": 1, "about": {}, "features": FEATURES, "ranker": TREES, **changes}
    (tmp_path / "model.json").write_bytes(json.dumps(model).encode() if saved is None else saved)
    return {"type": "ltr", "model": str(tmp_path / "model.json")}


async def test_it_ranks_by_the_model_and_keeps_relevance(open_shop, tmp_path):
    shop = await open_shop(policy(SCORE, ltr(tmp_path)))
    answer = await shop.rank("red bag", BAGS, explain=True)
    assert ids(answer) == ["good", "poor", "unrated", "lamp"]
    best = answer["results"][0]
    assert best["explanation"]["stages"][-1]["score"] == pytest.approx(1 / (1 + math.exp(-1)))
    assert best["score"] == best["relevance"]
    assert answer["results"][0]["relevance"] < answer["results"][1]["relevance"]
    assert "missing_field" in warning_codes(await shop.rank("bag", ["a bag"]))


async def test_what_an_earlier_stage_did_not_score_stays_beneath(open_shop, tmp_path):
    shop = await open_shop(policy(SCORE | {"depth": 2}, ltr(tmp_path)))
    assert ids(await shop.rank("red bag", BAGS)) == ["poor", "lamp", "good", "unrated"]


async def test_without_the_scores_it_was_trained_on_it_changes_nothing(open_shop, tmp_path):
    off = {"lexical": {"type": "lexical", "enabled": False}}
    shop = await open_shop(policy(SCORE, ltr(tmp_path)), off)
    answer = await shop.rank("red bag", BAGS)
    assert ids(answer) == [bag["id"] for bag in BAGS]
    assert answer["meta"]["degraded"]


async def test_a_fallbacks_scores_are_left_as_they_are(open_shop, tmp_path):
    off = {"first": {"type": "lexical", "enabled": False}}
    shop = await open_shop(policy(SCORE | {"providers": ["first", "lexical"]}, ltr(tmp_path)), off)
    assert ids(await shop.rank("red bag", BAGS)) == ["poor", "good", "unrated", "lamp"]


def deep(levels):
    return [0, 1.0, deep(levels - 1), 0.5] if levels else 0.0


NETWORK = {
    "type": "neural",
    "embeddings": {"provider": "embedding", "model": "other/model", "fields": ["title"]},
    "centres": [0, 0],
    "spreads": [1, 1],
    "hidden": [[1]] * 5,
    "biases": [0],
    "output": [1],
    "offset": 0,
}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"saved": b""}, "damaged"),
        ({"saved": b"\x80\x04pickle"}, "damaged"),
        ({"saved": b"[" * 100_000}, "damaged"),
        ({"format": 2, "ranker": "anything"}, "has format 2, and this release reads 1"),
        ({"features": FEATURES[:1]}, "a feature that it does not list"),
        ({"features": [FEATURES[0], ["text", "item.title", "new"]]}, "no feature is known"),
        ({"ranker": TREES | {"trees": [deep(16)]}}, "more than 16 leaves"),
        ({"ranker": NETWORK | {"biases": [0, 0]}}, "do not fit together"),
        ({"ranker": NETWORK}, "with model other/model"),
        ({"features": [FEATURES[0], ["stage", "first", "value"]]}, 'an earlier stage "first"'),
    ],
)
def test_check_reports_a_model_that_cannot_be_served(tmp_path, changes, message):
    [mistake] = mistakes_in(tmp_path, policy(SCORE, ltr(tmp_path, **changes)))
    assert "stages[1].model" in mistake
    assert message in mistake


def columns(features, *fields, query="", **search):
    items = [Item(at, at, one) for at, one in enumerate(fields)]
    clicks = [ClickCounts(10, 4 * at) for at in range(len(items))]
    observed = LoggedSignals(list(range(len(items))), {}, clicks, 0.2, time=86_400 * 10)
    inputs = FeatureInputs(SearchRequest(query=query, **search), items, observed)
    return FeatureExtractor([Feature(*one) for one in features]).matrix(inputs).T


@pytest.mark.parametrize(
    ("feature", "expected"),
    [
        (("text", "item.cast", "words"), [2 / 3, 1 / 3]),
        (("text", "item.cast", "coverage"), [1, 1 / 2]),
        (("text", "item.cast", "phrase"), [1 / 2, 0]),
        (("text", "item.cast", "prefixes"), [2 / 3, 2 / 3]),
        (("number", "item.year", "in_query"), [1, 0]),
        (("number", "item.size.cm", "value"), [7, MISSING]),
        (("date", "item.added", "age"), [9, MISSING]),
        (("label", "item.brand", "acme"), [1, 0]),
        (("label", "user.attributes.brand", "zenith"), [1, 1]),
        (("shared", "user.attributes.brand", "equal"), [0, 1]),
        (("clicks", "clicks", "lift"), [math.log(2 / 4), math.log(6 / 4)]),
    ],
)
def test_features(feature, expected):
    first = {"cast": ["Ann Lee", "Bo"], "year": 1999, "size": {"cm": 7}, "brand": " ACME"}
    first["added"] = "1970-01-02"
    second = {"cast": ["Annika Lee"], "year": "2001", "brand": ["Zenith"]}
    user = {"attributes": {"brand": "Zenith"}}
    [found] = columns([feature], first, second, query="ann lee 1999", user=user)
    assert found == pytest.approx(expected)


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.just("x"), inner),
    max_leaves=4,
)
EVERY_FEATURE = [
    (kind, source, aspect)
    for kind in ASPECTS
    for source in (["user.attributes.x"] if kind == "shared" else ["item.x", "item.x.x"])
    for aspect in feature_aspects(kind, source)
]


@settings(max_examples=60)
@pytest.mark.filterwarnings("error")
@given(st.lists(VALUES, min_size=1, max_size=4), VALUES, st.text(max_size=12))
def test_any_value_gives_finite_features(values, attribute, query):
    fields, user = [{"x": value} for value in values], {"attributes": {"x": attribute}}
    assert np.isfinite(columns(EVERY_FEATURE, *fields, query=query, user=user)).all()
