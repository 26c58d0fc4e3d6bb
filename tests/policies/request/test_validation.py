import pytest

from policies.errors import BadRequest
from policies.request.rank_request import RankRequest
from policies.request.validation import validate


@pytest.mark.parametrize(
    ("wrong", "told"),
    [
        ({"user": {"liked": [1] * 5000}}, r"^user.liked\[0\]: should be a valid string$"),
        (dict.fromkeys(map(str, range(5000)), 1), "has 5,002 keys; it takes query"),
        ({"user": dict.fromkeys(map(str, range(5000)), 1)}, "^user: .* 5,000 keys; it takes id"),
    ],
)
def test_thousands_of_mistakes_are_not_gone_through(wrong, told):
    with pytest.raises(BadRequest, match=told):
        validate(RankRequest, {"query": "q", "candidates": [], **wrong})
