from tests.policies.stages.test_ltr import ltr
from tests.policies.support import loaded, policy


def test_a_policy_knows_the_fields_that_its_stages_and_rules_read(tmp_path):
    weights = {"item.unit-cost": 1, "recency(item.added)": 1, "item.margin * item.cvr": 1}
    written = policy(
        {
            "type": "score",
            "providers": ["lexical"],
            "fields": ["label"],
            "identifier_fields": "ref",
        },
        ltr(tmp_path),
        {"type": "blend", "weights": weights | {"score": 1}},
        {"type": "personalize", "fields": ["blurb"]},
        {"type": "diversify", "fields": ["brand"]},
        id_field="objectID",
        rules=[
            {"action": "hide", "where": 'item["price (EUR)"] > 9 && item.note != "item.quoted"'},
            {"action": "limit", "field": "seller", "at_most": 1, "where": "has(item.shop.name)"},
            {"action": "bury", "where": 'item.id == "7" || relevance < 0.1'},
        ],
    )
    assert loaded(tmp_path, written).fields_read() == {
        *("label", "ref", "rating", "unit-cost", "added", "margin", "cvr", "blurb", "brand"),
        *("objectID", "price (EUR)", "note", "seller", "shop"),
    }
    assert loaded(tmp_path, {}).fields_read() == set()
