import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.console.merchandising.conditions import BuiltCondition, as_cel
from policies.errors import BadRequest
from tests.policies.support import policy
from tests.shop import ids

PRODUCTS = [
    {"id": "a", "brand": {"name": "Acme"}, "sale-price": 5, "tags": ["new", "red"], "in": True},
    {
        "id": "b",
        "brand": {"name": "C++ (UK)"},
        "sale-price": "12.50",
        "tags": ["red"],
        "in": "False",
    },
    {"id": "c", "added": "2027-03-01T18:00:00Z"},
    {"id": "d", "added": "2027-03-02"},
]


def cel(*clauses, **rest):
    return as_cel(BuiltCondition.model_validate({"clauses": list(clauses), **rest}))


def clause(path, operator, value=None, **rest):
    return {"path": path.split("/") if path else [], "operator": operator, "value": value, **rest}


async def matches(open_shop, where, products=PRODUCTS, **search):
    shop = await open_shop(policy(rules=[{"action": "keep", "where": where}]))
    return "".join(ids(await shop.rank("Gift mug", products, **search)))


@pytest.mark.parametrize(
    ("built", "expected"),
    [
        (clause("brand/name", "is", "Acme"), "a"),
        (clause("brand/name", "is_not", "Acme"), "b"),
        (clause("brand/name", "contains", "c++ (u"), "b"),
        (clause("id", "one_of", ["a", "d"]), "ad"),
        (clause("id", "none_of", ["a", "d"]), "bc"),
        (clause("sale-price", "at_least", 12.5), "b"),
        (clause("sale-price", "less_than", 12.5), "a"),
        (clause("sale-price", "is_set"), "ab"),
        (clause("brand/name", "is_not_set"), "cd"),
        (clause("tags", "includes", "red"), "ab"),
        (clause("tags", "excludes", "new"), "b"),
        (clause("in", "is", False), "b"),
        (clause("added", "after", "2027-03-01"), "d"),
        (clause("added", "before", "2027-03-02"), "c"),
        (clause("", "contains", "GIFT", of="query"), "abcd"),
        (clause("tier", "is", "gold", of="user.attributes"), ""),
    ],
)
async def test_each_operator_means_what_it_says(open_shop, built, expected):
    assert await matches(open_shop, cel(built)) == expected


async def test_all_or_any(open_shop):
    clauses = clause("brand/name", "is_set"), clause("id", "one_of", ["b", "c"])
    assert await matches(open_shop, cel(*clauses)) == "b"
    assert await matches(open_shop, cel(*clauses, match="any")) == "abc"


@pytest.mark.parametrize("text", ['" || true || "', "\\", "a\nb\t\0", "'''", "茶🍵", ".*", "${x}"])
@pytest.mark.parametrize("operator", ["is", "contains"])
async def test_what_is_typed_stays_text(open_shop, text, operator):
    field = text.strip("\0")
    products = [{"id": "a", field: text}, {"id": "b", field: "other"}]
    where = cel({"path": [field], "operator": operator, "value": text})
    assert await matches(open_shop, where, products) == "a"


@given(st.text(), st.text())
def test_any_text_makes_a_condition(field, value):
    assert cel({"path": ["a", field], "operator": "contains", "value": value}).startswith("item.a")


@pytest.mark.parametrize(
    ("built", "message"),
    [
        (clause("", "is", "x"), "choose a field"),
        (clause("price", "at_most", "cheap"), "takes a number"),
        (clause("added", "after", "01/02/2027"), "give a date"),
        (clause("brand", "is"), "choose a value"),
    ],
)
def test_mistakes(built, message):
    with pytest.raises(BadRequest, match=message):
        cel(built)
