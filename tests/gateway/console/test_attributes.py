import pytest

from gateway.console.playground.attributes import read_attributes
from policies.errors import BadRequest


@pytest.mark.parametrize(
    ("typed", "read"),
    [
        ("balance: 19,90", {"balance": 19.9}),
        ("balance = 0,50 €", {"balance": 0.5}),
        ("balance: $1,299.00", {"balance": 1299}),
        ("Age: 30, balance: 20;\n\nIs Member: TRUE", {"age": 30, "balance": 20, "is_member": True}),
        ('{"AGE": 30, "tags": ["a"]}', {"age": 30, "tags": ["a"]}),
        ('"age": 30,', {"age": 30}),
        ("city: Paris, Texas", {"city": "Paris, Texas"}),
        ('note: "a, b: c", tags: ["x", "y: z"]', {"note": "a, b: c", "tags": ["x", "y: z"]}),
        ("zip: 01234\nphone: +4930123", {"zip": "01234", "phone": "+4930123"}),
        ("", {}),
    ],
)
def test_attributes_are_read_as_people_type_them(typed, read):
    assert read_attributes(typed, {"age", "balance", "is_member"}, "Attributes") == read


def test_what_is_no_pair_is_named():
    with pytest.raises(BadRequest, match='write "teenager" as'):
        read_attributes("age: 16\nteenager", set(), "Attributes")
