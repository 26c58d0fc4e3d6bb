"""Every stage on the bare texts that the compatible routes take."""

import pytest

from gateway.http.compat.request import Rerank
from gateway.serving.request_logging import log_entry
from gateway.storage.captures import read_capture
from policies.ltr.features import Feature, FeatureExtractor, embedded_texts
from policies.ltr.inputs import feature_inputs
from policies.ranker import RankCall, run_pipeline
from policies.run.context import RunOptions
from tests.shop import policy

TEXTS = ["red school backpack", "red school backpack", "red school bag", "blue suitcase"]
SCORE = {"type": "score", "providers": ["tei"], "fields": ["title"]}


@pytest.fixture
def rerank(open_shop, vendor):
    async def rerank(tenant_policy, documents=TEXTS, about=""):
        gateway = (await open_shop(tenant_policy, {"tei": vendor.settings("tei")})).gateway
        tenant = gateway.tenants.by_name["shop"]
        asked = Rerank(query="red school", documents=documents)
        request = asked.to_rank_request(tenant.policy, None, None)
        request.user.context = about
        served = await gateway.service.rank(
            RankCall(tenant, request, RunOptions(fields=asked.fields_to_score()))
        )
        assert not served.response.meta.degraded
        return served

    return rerank


def order(served):
    return [result.index for result in served.response.results]


async def test_the_text_is_not_a_brand(rerank):
    diversify = {"type": "diversify", "fields": ["brand"], "relevance_weight": 0.1}
    rules = [{"action": "hide", "where": "has(item.brand) || has(item.title)"}]
    served = await rerank(policy(SCORE, diversify, rules=rules))
    assert order(served) == [0, 1, 2, 3]
    assert any('"diversify" reads "brand"' in one.message for one in served.response.meta.warnings)


async def test_diversify_compares_the_text_in_place_of_a_title(rerank):
    diversify = {"type": "diversify", "fields": ["title"], "relevance_weight": 0.1}
    assert order(await rerank(policy(SCORE, diversify))) == [0, 3, 2, 1]


async def test_personalize_reads_the_text_whatever_its_fields(rerank):
    personalize = {"type": "personalize", "fields": ["label"], "weight": 1}
    texts = ["red school guitar", "red school football"]
    assert order(await rerank(policy(SCORE, personalize), texts, "plays soccer")) == [1, 0]


async def test_ltr_reads_the_text_as_its_leading_text_field_only(rerank):
    run = (await rerank(policy(SCORE))).run
    inputs = await feature_inputs(run.ranking, {}, run.context)
    features = [Feature("text", f"item.{name}", "words") for name in ("brand", "title")]
    assert FeatureExtractor(features).matrix(inputs).T.tolist() == [[0, 0, 0, 0], [1, 1, 1, 0]]
    assert embedded_texts(inputs, ["title"]) == ["red school", *TEXTS]


async def test_a_capture_of_mixed_documents_replays_alike(rerank, vendor):
    documents = ["suitcase", {"title": "red hat", "text": "private"}, {"text": "red school"}]
    answer, run = await rerank(policy(SCORE, log={"capture": 1}, cache={"ttl_s": 0}), documents)
    request, options = read_capture((await log_entry(run, answer)).capture)
    again = await run_pipeline(RankCall(run.call.tenant, request, options), "default")
    assert [item.index for item in again.page] == [2, 1, 0]
    assert [sent.documents for sent in vendor.requests] == [
        ["suitcase", "red hat", "red school"]
    ] * 2
