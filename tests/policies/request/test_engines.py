import copy
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from policies.errors import BadRequest
from policies.items.fields import as_text, lookup
from policies.request.rank_request import read_request
from tests.engine_formats import (
    FORMATS,
    algolia,
    elasticsearch,
    meilisearch,
    qdrant,
    solr,
    typesense,
    vespa,
)
from tests.policies.support import ids, policy, warning_codes

PRODUCTS = [
    {"id": "007", "title": "Teapot", "brand.name": "Bolt"},
    {"id": "a:b", "title": "Mug", "brand.name": "Acme"},
    {"id": "c", "title": "Cup", "brand.name": "Acme"},
]
IDS = [product["id"] for product in PRODUCTS]
each_format = pytest.mark.parametrize("write", FORMATS.values())


def read(response, id_field=None):
    return read_request({"query": "mug", "search_response": copy.deepcopy(response)}, id_field)


def column(response, name, id_field=None):
    return [getattr(item, name) for item in read(response, id_field).candidates]


def codes(response):
    return [warning.code for warning in read(response).warnings]


def vespa_group(name, *children):
    return {"id": name, "relevance": 1.0, "children": list(children)}


def grouped_forms():
    """The first two products in one group, and the third in another."""

    def split(hits):
        return hits[:2], hits[2:]

    docs, points = solr(PRODUCTS)["response"]["docs"], qdrant(PRODUCTS)["result"]["points"]
    groups = [
        vespa_group("group:string:x", vespa_group("hitlist:hits", *part))
        for part in split(vespa(PRODUCTS)["root"]["children"])
    ]
    tree = vespa_group("group:root:0", vespa_group("grouplist:family", *groups))
    return [
        {"grouped": {"family": {"groups": [{"doclist": {"docs": part}} for part in split(docs)]}}},
        {"grouped": {"family": {"matches": 3, "doclist": {"docs": docs}}}},
        {"grouped_hits": [{"hits": part} for part in split(typesense(PRODUCTS)["hits"])]},
        {"result": {"groups": [{"id": 1, "hits": part} for part in split(points)]}},
        {"root": {"children": [tree]}},
    ]


OTHER_FORMS = [
    *grouped_forms(),
    *({"results": [write(PRODUCTS)]} for write in (algolia, meilisearch, typesense)),
    {"took": 1, "responses": [elasticsearch(PRODUCTS)]},
    {"hits": algolia(PRODUCTS)["hits"]},
    (points := qdrant(PRODUCTS)["result"]),
    {"result": points["points"]},
    {"result": [points]},
    {"result": [points["points"]]},
]


@each_format
async def test_every_engines_hits_are_ranked_under_their_own_ids(open_shop, write):
    rules = [{"action": "keep", "where": 'item.brand.name == "Acme"'}]
    shop = await open_shop(policy({"type": "score", "providers": ["lexical"]}, rules=rules))
    answer = await shop.rank("cup", None, search_response=write(PRODUCTS))
    assert (ids(answer), warning_codes(answer)) == (["c", "a:b"], [])


@pytest.mark.parametrize("response", OTHER_FORMS)
def test_groups_and_a_lone_multi_search_give_every_hit_in_order(response):
    assert (column(response, "id"), codes(response)) == (IDS, [])
    assert [fields["title"] for fields in column(response, "fields")] == ["Teapot", "Mug", "Cup"]


@pytest.mark.parametrize(
    "response",
    [
        *(write([]) for write in FORMATS.values()),
        {"hits": []},
        {"results": [algolia([])]},
        {"grouped": {"family": {"matches": 0, "groups": []}}},
        {"grouped_hits": [], "found": 0},
        {"result": []},
        {"result": [[]]},
        {"result": {"groups": []}},
        {"root": {"children": [{"id": "group:root:0", "relevance": 1.0}]}},
    ],
)
def test_no_hits(response):
    assert (read(response).candidates, codes(response)) == ([], [])


def test_what_an_engine_adds_to_a_document_is_no_field():
    formatted = meilisearch([{"id": 1, "title": "Mug", "_formatted": {"title": "<em>Mug</em>"}}])
    assert column(formatted, "fields") == [{"id": 1, "title": "Mug"}]
    highlighted = algolia([{"id": "a", "title": "Mug"}], highlights=True)
    assert column(highlighted, "fields") == [{"objectID": "a", "title": "Mug"}]


def vespa_with(**root):
    return {"root": vespa(PRODUCTS)["root"] | root}


@pytest.mark.parametrize(
    ("response", "partial"),
    [
        (solr(PRODUCTS) | {"responseHeader": {"partialResults": True}}, True),
        ({"responses": [{"timed_out": True}]}, True),
        ({"results": [algolia(PRODUCTS) | {"timeoutHits": True}]}, True),
        (algolia(PRODUCTS) | {"timeoutHits": False, "timeoutCounts": True}, False),
        (meilisearch(PRODUCTS) | {"remoteErrors": {"ms-1": {"code": "remote_timeout"}}}, True),
        (meilisearch(PRODUCTS) | {"remoteErrors": {}}, False),
        (typesense([]) | {"search_cutoff": True}, True),
        (vespa_with(coverage={"full": False, "degraded": {"timeout": True}}), True),
        (vespa_with(coverage={"full": False, "degraded": {"non-ideal-state": True}}), True),
        (vespa_with(coverage={"full": False}), True),
        (vespa_with(coverage={"full": False, "degraded": {"match-phase": True}}), False),
        (vespa_with(errors=[{"code": 12, "summary": "Timed out"}]), True),
    ],
)
def test_each_engines_way_of_saying_that_hits_are_missing(response, partial):
    assert codes(response) == ["partial_search"] * partial


@pytest.mark.parametrize(
    "response",
    [
        {"hits": [{"sku": "a", "brand_id": 4}], "processingTimeMs": 1, "nbHits": 1},
        {"hits": [{"document": {"sku": "a"}}], "found": 1},
        {"grouped": {"family": {"groups": [{"doclist": {"docs": [{"sku": ["a"]}]}}]}}},
        {"root": {"children": [{"id": "index:shop/0/68a733e0", "fields": {"sku": "a"}}]}},
    ],
)
def test_a_hit_without_an_id_takes_the_id_field_or_draws_a_warning(response):
    assert codes(response) == ["missing_id"]
    assert (column(response, "id", "sku"), read(response, "sku").warnings) == (["a"], ())


def test_vespas_ids_scores_and_facets():
    facets = vespa_group("group:root:0", {"id": "group:string:x", "fields": {"count()": 2}})
    children = [
        facets,
        {"id": "id:shop:product:g=eu:a", "relevance": 0.5},
        {"id": "index:shop/0/1f", "relevance": "NaN", "fields": {"documentid": "id:s:p::b"}},
        {"id": "index:shop/0/2f", "relevance": "-Infinity", "fields": {"id": 3}},
    ]
    response = {"root": {"children": children}}
    assert column(response, "id") == ["a", "b", 3]
    assert column(response, "first_score") == [0.5, None, None]


def points_scoring(*groups):
    hits = [[{"id": 1, "score": score} for score in group] for group in groups]
    return {"groups": [{"hits": group} for group in hits]}


def typesense_hits(*hits):
    return {"found": 9, "hits": [{"document": {"id": "a"}} | hit for hit in hits]}


@pytest.mark.parametrize(
    ("response", "scores"),
    [
        (algolia(PRODUCTS), [None] * 3),
        (meilisearch(PRODUCTS), [1, 1 / 2, 1 / 3]),
        (meilisearch([{"id": 1, "_federation": {"weightedRankingScore": 2}}]), [2]),
        (typesense(PRODUCTS), [1, 1 / 2, 1 / 3]),  # As floats, the three would be equal.
        (
            typesense_hits({"text_match": 0, "curated": True}, *[{"text_match": 7}] * 2),
            [None, 1, 1],
        ),
        (typesense_hits({"vector_distance": 0.25}, {"vector_distance": 1.5}), [0.75, -0.5]),
        (
            typesense_hits({"text_match": 7, "hybrid_search_info": {"rank_fusion_score": 0.3}}),
            [0.3],
        ),
        (points_scoring([0.9, 0.2, -0.1]), [0.9, 0.2, -0.1]),
        (points_scoring([0, 1, 3]), [1, 0.5, 0.25]),
        (points_scoring([0.9, 0.1], [0.8]), [0.9, 0.1, 0.8]),
        (points_scoring([1, 4], [], [3]), [0.5, 0.2, 0.25]),
        (points_scoring([0.9, 0.1, 0.8]), [None] * 3),
        ({"points": [{"id": 1}]}, [None]),
    ],
)
def test_a_higher_first_stage_score_is_better(response, scores):
    assert column(response, "first_score") == scores


def with_inner(name, *inner, **hit):
    return {
        "hits": {
            "hits": [{"_id": "a", **hit, "inner_hits": {name: {"hits": {"hits": list(inner)}}}}]
        }
    }


def test_nested_inner_hits_are_fields():
    place = {"_id": "a", "_nested": {"field": "parts", "offset": 1}}
    inner = [
        place | {"_source": {"text": "Lid"}},
        place | {"fields": {"parts": [{"text": ["Rim"]}]}},
        place | {"fields": {"parts.text": ["Base"]}},
    ]
    (alone,) = column(with_inner("parts", *inner), "fields")
    assert (as_text(lookup(alone, "parts.text")), "text" in alone) == ("Lid, Rim, Base", False)
    (beside,) = column(with_inner("parts", *inner, _source={"parts": [{"text": "All"}]}), "fields")
    assert lookup(beside, "parts.text") == ["All"]
    assert as_text(lookup(beside, "inner_hits.parts.text")) == "Lid, Rim, Base"


def test_a_collapsed_hit_is_one_candidate_with_its_own_fields():
    inner = [{"_id": "b", "_source": {"title": "Blue"}}, {"_id": "a", "_source": {"title": "Red"}}]
    (item,) = read(with_inner("colours", *inner, fields={"family": ["mugs"]})).candidates
    assert (item.id, item.fields["title"], item.fields["family"]) == ("a", "Red", ["mugs"])
    assert lookup(item.fields, "colours.title") == ["Blue", "Red"]


def test_responses_of_different_engines_are_merged():
    several = {"text": typesense(PRODUCTS), "vector": qdrant(PRODUCTS[::-1])}
    items = read_request({"query": "", "search_responses": several}, None).candidates
    assert [(item.id, item.ranks["vector"]) for item in items] == [("007", 3), ("a:b", 2), ("c", 1)]


@pytest.mark.parametrize(
    ("response", "message"),
    [
        ({"results": [algolia(PRODUCTS), algolia([])]}, ".results: holds 2 searches"),
        ({"result": [[], []]}, ".result: holds 2 searches"),
        ({"grouped": {"a": {}, "b": {}}}, ".grouped: holds 2 groupings"),
        ({"results": [{"code": 404, "error": "Not found."}]}, "engine's error"),
        ({"message": "Index not found", "status": 404}, "engine's error"),
        ({"status": {"error": "Not found"}, "time": 0.1}, "engine's error"),
        ({"root": {"errors": [{"code": 4}]}}, "engine's error"),
        (elasticsearch(PRODUCTS)["hits"], "should be a whole response"),
        ({"results": [typesense([{"id": 1.5}])]}, "search_response.results[0].hits[0].id: exp"),
        ({"result": [{"title": "Mug"}]}, "search_response.result[0]: object missing"),
        ({"grouped_hits": [{"hits": [{}] * 5001}] * 2}, "at most 10,000"),
        ({"root": {"children": [{"children": [{"children": []}] * 30_001}]}}, "at most 10,000"),
    ],
)
def test_what_cannot_be_ranked_is_named(response, message):
    with pytest.raises(BadRequest) as refusal:
        read(response)
    assert message in str(refusal.value)


def holders_in(value):
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from holders_in(value[key])


INNER = with_inner("parts", {"_nested": {"field": "parts"}, "fields": {"parts.text": ["Lid"]}})
WHOLE = [*(write(PRODUCTS[:2]) for write in FORMATS.values()), *OTHER_FORMS, INNER]


@given(st.sampled_from([None, True, -1, 10**400, 0.5, "", "²", [], [[]], [1], {}, [{}], {"": {}}]))
def test_any_wrong_value_anywhere_is_read_or_refused(wrong):
    for response in map(copy.deepcopy, WHOLE):
        for holder, key in holders_in(response):
            right, holder[key] = holder[key], wrong
            with suppress(BadRequest):
                for item in read(response).candidates:
                    assert type(item.id) in (str, int) and type(item.fields) is dict
                    assert item.first_score is None or type(item.first_score) is float
            holder[key] = right
