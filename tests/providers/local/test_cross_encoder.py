import asyncio
import math
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from providers.base import Job, sigmoid
from providers.local import engine
from tests.providers.local.jobs import job
from tests.providers.local.reference import Reference
from tests.providers.local.tiny_models import write_exported, write_model, write_tokenizer
from tests.server import eventually

QUERY = "red backpack for school"
TITLES = ["Blue suitcase", "Red school backpack", "Steel kettle, 1.7 litres", "Green backpack"]
PEER_LOGITS = [-2.44659, 7.77683, -11.23349, 0.74955]
"""From sentence-transformers 6.3 in float32."""
any_text = st.text(st.characters(), min_size=1, max_size=60)


def logits(scores):
    return [math.log(value / (1 - value)) for value in scores.values]


async def test_float32_matches_sentence_transformers(start):
    model = await start(precision="float32")
    assert logits(await model.score(job(QUERY, *TITLES))) == pytest.approx(PEER_LOGITS, abs=1e-3)


async def test_int8_is_close_to_float32(default_model):
    scores = await default_model.score(job(QUERY, *TITLES))
    assert logits(scores) == pytest.approx(PEER_LOGITS, abs=0.25)
    assert (scores.partial, scores.truncated) == (False, frozenset())


async def test_the_weights_for_processors_without_vnni_are_close_too(
    default_model, cache, start, monkeypatch
):
    usual = engine.int8_weight_limit()
    monkeypatch.setattr(engine, "int8_weight_limit", lambda: 63)
    model = await start()
    assert logits(await model.score(job(QUERY, *TITLES))) == pytest.approx(PEER_LOGITS, abs=0.4)
    assert (model.revision == default_model.revision) == (usual == 63)


@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-5), ("int8", 0.03)])
@pytest.mark.parametrize(
    ("kind", "classes", "activation"),
    [("bert", 1, "gelu"), ("bert", 2, "relu"), ("xlm-roberta", 1, "gelu_new")],
)
async def test_graph_agrees_with_the_textbook(
    start, folder, kind, classes, activation, precision, tolerance
):
    weights = write_model(folder, kind, classes, hidden_act=activation)
    reference, tokenizer = Reference(weights, kind, activation), write_tokenizer(folder)
    texts = ["a", "red bag", "the quick brown fox jumps", "z" * 39]  # The last fills the window.
    model = await start(folder, precision=precision)
    scores = await model.score(job("bag", *texts))
    expected = [reference.score(tokenizer.encode("bag", text)) for text in texts]
    assert scores.values == pytest.approx(expected, abs=tolerance)
    assert not scores.truncated


async def test_other_architectures_run_their_onnx_file(start, folder):
    write_exported(folder)
    scores = await (await start(folder)).score(job("q", "ab", "zz"))
    sums = [sum(write_tokenizer(folder).encode("q", text).ids) for text in ("ab", "zz")]
    assert logits(scores) == pytest.approx([total / 100 for total in sums])


@settings(max_examples=20)
@given(query=any_text, texts=st.lists(any_text | st.sampled_from(TITLES), min_size=2, max_size=9))
def test_a_score_is_the_same_to_the_bit_whatever_runs_with_it(default_model, query, texts):
    async def together_and_alone():
        jobs = [job(query, *texts), job(query, *texts[::-1]), *(job(query, t) for t in texts)]
        return await asyncio.gather(*map(default_model.score, jobs))

    forwards, backwards, *alone = asyncio.run(together_and_alone())
    assert forwards.values == backwards.values[::-1] == [each.values[0] for each in alone]
    assert all(0 < value < 1 for value in forwards.values)


async def test_odd_text_is_ordinary_input(default_model):
    texts = ["\0", "🎒" * 900, "红色背包", "\ud83c", "<b>&amp;</b>", "[SEP] [CLS]", "\u200b"]
    for query in ("\0", QUERY):
        scores = await default_model.score(job(query, *texts))
        assert all(0 < value < 1 for value in scores.values)


async def test_truncation_keeps_the_leading_fields_and_is_reported(default_model):
    title = ("title", "red school backpack")
    documents = [(title,), (title, ("description", "kettle " * 5_000_000))]
    scores = await default_model.score(Job(QUERY, documents, math.inf, max_tokens_per_doc=3))
    assert scores.values[0] == scores.values[1]
    assert scores.truncated == {1}


async def test_a_huge_query_leaves_room_for_the_document(default_model):
    scores = await default_model.score(job("red backpack " * 1_000_000, "red backpack", "kettle"))
    assert scores.values[0] > scores.values[1]
    assert scores.truncated == {0, 1}


async def test_so_far_is_a_scored_prefix(default_model):
    long = job(QUERY, *TITLES * 2500)
    scoring = asyncio.create_task(default_model.score(long))
    await asyncio.to_thread(eventually, lambda: long.so_far and long.so_far().values[4])
    scores = long.so_far()
    scoring.cancel()
    reached = scores.values.index(None)
    expected = (await default_model.score(job(QUERY, *TITLES))).values * 2500
    assert scores.partial
    assert scores.values == expected[:reached] + [None] * (10_000 - reached)


async def test_an_overdue_job_waits_and_resumes_when_its_deadline_moves(default_model):
    late = job(QUERY, *TITLES, deadline=time.monotonic())
    scoring = asyncio.create_task(default_model.score(late))
    await default_model.score(job(QUERY, *TITLES))
    assert not scoring.done()
    assert late.so_far().values == [None] * 4
    late.deadline = math.inf
    assert None not in (await scoring).values


def test_predictions_grow_with_the_job(default_model):
    jobs = [job(QUERY, *TITLES), job(QUERY, *TITLES * 50), job(QUERY, *["word " * 400] * 200)]
    few, many, long = map(default_model.predict_seconds, jobs)
    assert 0 < few < many < long


def test_confident_logits_stay_distinct():
    scores = [sigmoid(logit) for logit in (-800, -25.001, -25, 0, 20, 20.001, 800)]
    assert scores == sorted(set(scores))
    assert (scores[0], scores[3], scores[-1]) == (0, 0.5, 1)
