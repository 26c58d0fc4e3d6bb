"""No score exceeds its relevance on a later page, or in an interleaved list."""

import pytest

from tests.policies.test_thresholds import BY_MARGIN, LEXICAL, SENT, scores
from tests.shop import ids, policy


async def test_a_candidate_that_is_new_on_a_later_page_scores_nothing(open_shop):
    shop = await open_shop(policy(LEXICAL))
    first = await shop.rank("red mug", SENT[:2], top_n=1)
    later = await shop.rank("red mug", SENT, offset=1, page_of=first["request_id"])
    assert scores(later) == pytest.approx([later["results"][0]["relevance"], 0])


@pytest.mark.parametrize("user", "abcdef")
async def test_interleaving_raises_no_score(open_shop, user):
    written = policy(LEXICAL, experiments=[{"name": "e", "mode": "interleave", "variant": "v"}])
    written["pipelines"]["v"] = {"stages": [LEXICAL, BY_MARGIN]}
    answer = await (await open_shop(written)).rank("red mug", SENT, user={"id": user})
    assert ids(answer).index("junk") < 2
    assert all(one["score"] <= one["relevance"] + 1e-15 for one in answer["results"])
