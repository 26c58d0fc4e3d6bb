import copy

import pytest
from hypothesis import given
from hypothesis import strategies as st

from policies.errors import BadRequest
from policies.items.fields import lookup
from policies.request.rank_request import RankRequest, read_request
from policies.request.validation import validate
from tests.mock_vendor import MockVendor
from tests.policies.support import ids, policy, warning_codes


def elastic(*hits):
    return {"took": 2, "hits": {"total": {"value": len(hits)}, "hits": list(hits)}}


def solr(*docs):
    return {"responseHeader": {"status": 0}, "response": {"numFound": 9, "docs": list(docs)}}


def hit(hit_id, index="products", score=1.0, **source):
    return {"_index": index, "_id": hit_id, "_score": score, "_source": source}


def read(**body):
    return validate(RankRequest, copy.deepcopy({"query": "mug", **body})).candidates


def test_every_hit_is_kept_with_its_own_id():
    response = elastic(hit("007"), hit("007", "archive", None), {"_id": "9"}, {"_score": 2})
    items = read(search_response=response, candidates=None)
    assert [(item.id, item.index, item.first_score) for item in items] == [
        ("007", 0, 1.0),
        ("007", 1, None),
        ("9", 2, None),
        (3, 3, 2.0),
    ]


def test_keys_in_the_source_are_all_fields():
    source = {"id": 4, "score": "A+", "fields": ["maths"], "embedding": "none"}
    (item,) = read(search_response=elastic({"_id": "a", "_source": source}))
    assert (item.id, item.fields, item.embedding) == ("a", source, None)


def test_solr():
    response = solr({"id": 7, "score": 2.5, "title": ["Mug"]}, {"sku": "b", "score": [4]})
    first, second = read(search_response=response)
    assert (first.id, first.first_score, first.fields) == (7, 2.5, {"id": 7, "title": ["Mug"]})
    assert (second.id, second.first_score, second.fields["score"]) == (1, None, [4])


@pytest.mark.parametrize(
    ("sent", "first_scores", "as_field"),
    [([2.5, 1], [2.5, 1], False), ([1, 1], [1, 1], True), ([3, 5], [None, None], True)],
)
def test_a_solr_score_may_be_a_whole_number(sent, first_scores, as_field):
    items = read(search_response=solr(*({"id": "a", "score": score} for score in sent)))
    assert [item.first_score for item in items] == first_scores
    assert {"score" in item.fields for item in items} == {as_field}


@pytest.mark.parametrize(
    ("status", "codes"),
    [
        ({"timed_out": False, "_shards": {"failed": 0, "skipped": 3}}, []),
        ({"timed_out": True}, ["partial_search"]),
        ({"_shards": {"failed": 1}}, ["partial_search"]),
        ({"_clusters": {"skipped": 1}}, ["partial_search"]),
    ],
)
async def test_an_incomplete_search_draws_a_warning(open_shop, status, codes):
    shop, response = await open_shop(policy()), elastic(hit("a")) | status
    several = {"bm25": elastic(), "knn": response}
    for body in ({"search_response": response}, {"search_responses": several}):
        assert warning_codes(await shop.rank("mug", None, **body)) == codes


def test_hits_without_ids_draw_a_warning_unless_a_field_names_them():
    for id_field, codes in {None: ["missing_id"], "sku": []}.items():
        request = read_request({"query": "", "search_response": solr({"sku": "a"})}, id_field)
        assert [warning.code for warning in request.warnings] == codes
    request = read_request({"query": "", "search_response": solr({"sku": "a"}, {})}, "sku")
    assert [item.id for item in request.candidates] == ["a", 1]
    assert [warning.code for warning in request.warnings] == ["missing_id"]


@pytest.mark.parametrize(
    "response", [elastic(), solr(), {"hits": {"total": {"value": 0}}}, {}, {"took": 1}]
)
def test_no_hits(response):
    assert read(search_response=response) == []


def test_fields_add_to_the_source():
    fields = {"title.keyword": ["mug"], "title": ["mug"], "brand.name": ["x"], "brand.tier": [2]}
    sent = hit("a", title="Mug", brand={"name": "Acme"}) | {"fields": fields}
    (item,) = read(search_response=elastic(sent))
    assert item.fields == {
        "title": "Mug",
        "title.keyword": ["mug"],
        "brand": {"name": "Acme", "tier": [2]},
    }


@given(st.lists(st.text("ab.", max_size=6), unique=True))
def test_any_dotted_name_can_be_looked_up(names):
    fields = {name: [number] for number, name in enumerate(names)}
    (item,) = read(search_response=elastic({"_id": "a", "fields": fields}))
    assert {name: lookup(item.fields, name) for name in names} == fields


def product(title, brand, price, tags, new):
    """One product in each of the forms that engines give."""
    wrapped = {"title": [title], "price": [price], "tags": tags, "new": [new]}
    plain = {"title": title, "price": price, "tags": tags, "new": new}
    return {
        "_source": {"_id": title, "_source": plain | {"brand": {"name": brand}}},
        "dotted _source": {"_id": title, "_source": plain | {"brand.name": brand}},
        "fields": {"_id": title, "fields": wrapped | {"brand.name": [brand]}},
        "nested fields": {"_id": title, "fields": wrapped | {"brand": [{"name": [brand]}]}},
        "solr": {"id": title, "brand.name": [brand], **wrapped},
    }


PRODUCTS = [
    product("Teapot", "Bolt", 60, ["gift", "wholesale"], False),
    product("Mug", "Acme", 9.5, ["sale"], True),
]


def response_in(form):
    return (solr if form == "solr" else elastic)(*(one[form] for one in PRODUCTS))


@pytest.mark.parametrize(
    "condition",
    [
        'item.brand.name == "Acme"',
        'item.brand.name in ["Acme"] && item.new',
        "item.price * 2 < 50",
        'item.title.startsWith("M")',
        '"sale" in item.tags',
        '"sale" in (item.tags) && item.price < 10',
        'item.tags.exists(tag, tag == "sale")',
        "size(item.tags) == 1",
        "item.tags.size() == 1",
        'item.tags[0] == "sale"',
        'item.tags == ["sale"]',
        '"sale" in ["new"] + item.tags',
    ],
)
async def test_rules_read_every_form_alike(open_shop, condition):
    shop = await open_shop(policy(rules=[{"action": "keep", "where": condition}]))
    for form in PRODUCTS[0]:
        answer = await shop.rank("mug", None, search_response=response_in(form))
        assert (form, ids(answer), warning_codes(answer)) == (form, ["Mug"], [])


async def test_providers_read_every_form_alike(open_shop):
    stage = {"type": "score", "providers": ["tei"], "fields": ["title", "brand.name"]}
    with MockVendor() as vendor:
        shop = await open_shop(policy(stage, cache={"ttl_s": 0}), {"tei": vendor.settings("tei")})
        for form in PRODUCTS[0]:
            answer = await shop.rank("mug", None, search_response=response_in(form))
            assert ids(answer) == ["Mug", "Teapot"]
            assert vendor.requests[-1].documents[1] == "title: Mug\nbrand.name: Acme"


async def test_several_responses_are_fused(open_shop):
    shop = await open_shop(policy({"type": "fuse"}))
    responses = {"bm25": elastic(*map(hit, "XaY")), "knn": elastic(*map(hit, "bcY"))}
    assert ids(await shop.rank("mug", None, search_responses=responses)) == list("YXbac")


def test_a_document_is_matched_across_indices_unless_they_disagree():
    responses = {
        "bm25": elastic(hit("1", score=9, title="Mug"), hit("2", score=8, title="Teapot")),
        "knn": elastic(hit("2", "films", title="Alien"), hit("1", "vectors", stock=3)),
        "solr": solr({"id": 1, "title": ["Mug"]}),
    }
    mug, teapot, alien = read(search_responses=responses)
    assert (mug.id, mug.ranks, mug.fields["stock"]) == ("1", {"bm25": 1, "knn": 2, "solr": 1}, 3)
    assert (teapot.ranks, alien.ranks) == ({"bm25": 2}, {"knn": 1})
    assert [item.first_score for item in (mug, teapot, alien)] == [9, 8, None]


HITS = st.lists(st.builds(hit, st.sampled_from("abc"), st.sampled_from("xy"), v=st.booleans()))


@given(st.dictionaries(st.sampled_from("pqr"), HITS, min_size=1))
def test_each_hit_of_each_response_is_one_candidates_rank(lists):
    items = read(search_responses={name: elastic(*hits) for name, hits in lists.items()})
    assert [item.index for item in items] == list(range(len(items)))
    for name, hits in lists.items():
        placed = sorted((item.ranks[name], item.id) for item in items if name in item.ranks)
        assert placed == [(rank, one["_id"]) for rank, one in enumerate(hits, 1)]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ({}, "candidates: is required"),
        ({"search_response": solr(), "candidates": []}, "only one of candidates and search_resp"),
        ({"search_response": [hit("a")]}, "search_response: should be a whole response"),
        ({"search_response": {"hits": {"hits": {}}}}, "search_response.hits.hits: should be a"),
        ({"search_response": {"hits": {"total": 3}}}, "with its hits"),
        ({"search_response": {"error": {}, "status": 400}}, "search engine's error"),
        ({"search_response": {"grouped": {}}}, "group.main=true"),
        ({"search_response": {"responses": []}}, "under `search_responses`"),
        ({"search_response": elastic(hit("a"), "b")}, "hits.hits[1]: expected `object`"),
        ({"search_response": elastic({"_source": []})}, "hits.hits[0]._source: expected"),
        ({"search_response": elastic({"_score": 10**400})}, "hits.hits[0]._score"),
        ({"search_response": solr({"score": 10**400})}, "response.docs[0]"),
        ({"search_response": solr({"id": 1.5})}, "response.docs[0].id: expected"),
        ({"search_response": elastic(*[{}] * 10_001)}, "at most 10,000"),
        ({"search_responses": [solr()]}, "name each response"),
        ({"search_responses": {str(n): solr() for n in range(51)}}, "at most 50 responses"),
        ({"search_responses": {"knn": None}}, "search_responses.knn: should be"),
        ({"search_responses": {"knn": elastic({})}}, "knn.hits.hits[0]: has no id"),
        ({"search_responses": dict.fromkeys("ab", solr(*[{}] * 5001))}, "at most 10,000"),
    ],
)
def test_a_wrong_shape_is_named(body, message):
    with pytest.raises(BadRequest) as refusal:
        read(**body)
    assert message in str(refusal.value)
