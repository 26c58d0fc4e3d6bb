"""What holds for any mix of stages and rules, through the whole pipeline."""

import asyncio
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from policies.config.references import Scope
from policies.policy import Policy
from policies.ranker import RankCall, run_pipeline
from policies.request.rank_request import RankRequest
from policies.request.validation import validate
from tests.mock_vendor import MockVendor
from tests.policies.support import opened, policy

SCORERS = ["lexical", "bm25", "off", "llm"]

CONDITIONS = {
    "item.price > 20": lambda fields: fields["price"] > 20,
    "item.price <= 5": lambda fields: fields["price"] <= 5,
    'item.brand == "a"': lambda fields: fields["brand"] == "a",
    'item.title.contains("mug")': lambda fields: "mug" in fields["title"],
}
LOW_RELEVANCE = "relevance < 0.3"


def choice(*values):
    return st.sampled_from(values)


def record(required, **optional):
    fixed = {key: st.just(one) if isinstance(one, str) else one for key, one in required.items()}
    return st.fixed_dictionaries(fixed, optional=optional)


shares, small = choice(0, 0.3, 0.7, 1), st.integers(1, 8)
phrases = st.lists(choice("red", "mug", "tea", "hat"), max_size=4).map(" ".join)
stages = st.one_of(
    record(
        {"type": "score", "providers": st.lists(choice(*SCORERS), min_size=1, unique=True)},
        depth=small,
        max_lift=small,
    ),
    record({"type": "clicks"}),
    record({"type": "fuse"}, k=choice(0, 60), weights=record({"bm25": choice(0, 3)})),
    record(
        {
            "type": "blend",
            "weights": st.dictionaries(
                choice("first_stage", "item.price", "recency(item.added)", "previous"),
                choice(-1, 0.1, 1, 7),
                min_size=1,
            ),
        }
    ),
    record(
        {"type": "diversify"},
        relevance_weight=shares,
        fields=choice(["title"], ["brand", "title"]),
        positions=st.integers(2, 6),
        depth=small,
    ),
    record({"type": "personalize"}, weight=shares, threshold=shares, depth=st.integers(2, 8)),
)
where = choice(*CONDITIONS)
rules = st.one_of(
    record({"action": choice("hide", "keep"), "where": where}, on_unknown=st.just("match")),
    record({"action": "hide", "where": LOW_RELEVANCE}),
    record({"action": "boost", "where": where, "by": choice(1e-6, 0.5, 1.2, 1e6)}),
    record({"action": "bury", "where": where}),
    record(
        {"action": "limit", "field": "brand", "at_most": choice(1, 2), "within": choice(3, 4, 10)}
    ),
    record({"action": "pin", "id": st.integers(0, 7), "position": small}),
)
candidates = record(
    {"title": phrases},
    brand=choice("a", "b", "c"),
    price=choice(0, 5, 19.99, 25, 1e12),
    added=choice("2026-01-01", "2026-12-01T10:00:00Z", 1_700_000_000, "soon"),
    score=choice(-3, 0, 0.5, 12, 1e30),
    ranks=record({}, bm25=small, knn=small),
    embedding=st.lists(choice(-1, 0, 0.5, 1), min_size=3, max_size=3),
)


async def hashed_vectors(texts, **_):
    vectors = np.array([np.random.default_rng(zlib.crc32(t.encode())).random(4) for t in texts])
    return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)


@pytest.fixture(scope="module")
def rank(tmp_path_factory):
    """Ranks under any policy, on one set of providers."""
    everything = policy({"type": "score", "providers": [*SCORERS, "embedding"]})
    with MockVendor() as vendor, asyncio.Runner() as runner:
        providers = {
            "bm25": {"type": "lexical", "mode": "bm25"},
            "off": {"type": "lexical", "enabled": False},
            "llm": vendor.settings("llm"),
        }
        opening = opened(tmp_path_factory.mktemp("shop"), everything, providers)
        tenant = runner.run(opening.__aenter__()).tenant
        managed_providers = tenant.services.providers
        embedding = managed_providers["embedding"].provider
        embedding._english.embed = embedding._multilingual.embed = hashed_vectors  # For speed.
        scope = Scope(
            {name: managed.settings for name, managed in managed_providers.items()}, Path()
        )

        def rank(written, body):
            owner = replace(tenant, policy=Policy.model_validate(written, context=scope))
            run = runner.run(run_pipeline(RankCall(owner, validate(RankRequest, body)), "default"))
            answer = run.response()
            assert "stage_failed" not in [warning.code for warning in answer.meta.warnings]
            return answer.results

        yield rank
        runner.run(opening.__aexit__(None, None, None))


def named(stages):
    """Give each stage a name, and point the blends' `previous` at the one before."""
    for number, stage in enumerate(stages):
        stage = stage | {"name": f"s{number}"}
        if "previous" in stage.get("weights", ()):
            weights = stage["weights"] = dict(stage["weights"])
            weights[f"s{number - 1}" if number else "first_stage"] = weights.pop("previous")
        yield stage


def body_of(query, sent):
    user = {"context": "likes tea", "liked": ["red hat"]}
    return {"query": query, "user": user, "candidates": [dict(one) for one in sent]}


def is_hidden(fields, rule):
    try:
        matches = CONDITIONS[rule["where"]](fields)
    except KeyError:
        matches = "on_unknown" in rule
    return matches == (rule["action"] == "hide")


@settings(max_examples=400)
@given(
    st.lists(stages, max_size=5),
    st.lists(rules, max_size=7),
    phrases,
    st.lists(candidates, min_size=2, max_size=12),
)
def test_any_stages_and_rules(rank, stages, rules, query, sent):
    results = rank(policy(*named(stages), rules=rules), body_of(query, sent))
    order = [result.index for result in results]
    assert [result.id for result in results] == order
    assert len(set(order)) == len(order)

    filters = [rule for rule in rules if rule["action"] in ("hide", "keep")]
    by_fields = [rule for rule in filters if rule["where"] != LOW_RELEVANCE]
    allowed = {
        index
        for index, fields in enumerate(sent)
        if not any(is_hidden(fields, rule) for rule in by_fields)
    }
    if filters == by_fields:
        assert set(order) == allowed
    else:
        assert set(order) <= allowed
        assert all(result.relevance is None or result.relevance >= 0.3 for result in results)

    wishes = {}
    for rule in rules:
        if rule["action"] == "pin" and rule["id"] in order:
            wishes.setdefault(rule["id"], rule["position"])
    for position in set(wishes.values()) & set(range(1, len(order) + 1)):
        assert order[position - 1] == next(one for one in wishes if wishes[one] == position)

    scores = [result.score for result in results]
    assert all(0 <= score <= 1 for score in scores)
    assert scores == sorted(scores, reverse=True)
    if any(result.relevance is not None for result in results):
        assert all(result.score <= (result.relevance or 0) + 1e-15 for result in results)
    assert results == sorted(results, key=lambda result: (-result.score, result.index))


@settings(max_examples=200)
@given(st.lists(stages, max_size=4), small, st.lists(candidates, min_size=2, max_size=12))
def test_no_reordering_lifts_an_unscored_item_above_a_scored_one(rank, stages, depth, sent):
    first = {"type": "score", "providers": ["lexical"], "depth": depth}
    later = [stage for stage in stages if stage["type"] != "score"]
    results = rank(policy(*named([first, *later])), body_of("red mug", sent))
    unscored = [result.relevance is None for result in results]
    assert unscored == sorted(unscored)
