"""What every provider does, whoever is behind it."""

import asyncio

import pytest

from tests.mock_vendor import BASE_PATHS
from tests.providers.jobs import job_of, score_whole

QUERY = "red school backpack"
BEST = "Red school backpack with a laptop sleeve"


@pytest.fixture(params=[*BASE_PATHS, "local", "lexical"])
async def provider(request, vendor, start):
    kind = request.param
    pointwise = {"listwise": False} if kind == "http" else {}  # As the mock's scorer is.
    return await start(vendor.settings(kind, **pointwise) if kind in BASE_PATHS else {"type": kind})


def best_of(scores):
    return scores.values.index(max(scores.values))


@pytest.mark.parametrize("count", [1, 2, 25, 33, 101])
async def test_each_document_gets_its_own_score_in_input_order(provider, count):
    documents = [*(f"Garden hose, {metres} metres" for metres in range(1, count)), BEST]
    scores = await score_whole(provider, job_of(QUERY, documents))
    assert len(scores.values) == count
    assert all(0 <= value <= 1 for value in scores.values)
    assert best_of(scores) == count - 1
    assert not scores.partial and not scores.truncated


async def test_a_pointwise_score_ignores_the_other_documents(provider):
    alone = await provider.score(job_of(QUERY, ["Red backpack"]))
    among = await provider.score(job_of(QUERY, [BEST, "Red backpack", "Teapot"]))
    assert (alone.values[0] == among.values[1]) != provider.listwise


async def test_any_text_is_scored(provider):
    odd = ["<b>&amp;</b>", "🎒🔥", "赤いリュック", "حقيبة", 'a\0b\n"c"\\', "{{ 7*7 }}", "-", "1"]
    scores = await provider.score(job_of(QUERY, [*odd, {"brand": "Acme", "title": BEST}]))
    assert best_of(scores) == len(odd)


async def test_cutting_keeps_the_leading_fields_and_is_reported(provider):
    padding = "lorem ipsum " * 200
    documents = [
        {"title": "Teapot", "text": padding + BEST},
        "Kettle",
        {"title": BEST, "text": padding},
    ]
    scores = await provider.score(job_of(QUERY, documents, max_tokens_per_doc=24))
    assert best_of(scores) == 2
    assert scores.truncated == {0, 2}


async def test_huge_texts_and_queries_are_cut_to_the_window(provider, vendor):
    huge = "tea cup " * 4_000_000
    scores = await provider.score(job_of(huge, [huge, "Kettle"]))
    assert 0 in scores.truncated
    assert all(int(sent.headers["content-length"]) < 200_000 for sent in vendor.requests)


async def test_calls_at_once_do_not_mix(provider):
    jobs = [job_of(QUERY, [*["Teapot"] * place, BEST, "Kettle"]) for place in range(6)]
    answers = await asyncio.gather(*map(provider.score, jobs))
    assert list(map(best_of, answers)) == list(range(6))
