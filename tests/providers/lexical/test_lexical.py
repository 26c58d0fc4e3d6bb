import asyncio
import math
import random

import bm25s
import pytest
from hypothesis import given
from hypothesis import strategies as st

from providers.base import Job
from providers.lexical.provider import MAX_DOCUMENT_CHARACTERS, Lexical, LexicalSettings
from providers.text.language import TextSample
from providers.text.words import tokens


def lexical(**settings):
    return Lexical(LexicalSettings(type="lexical", **settings))


def job(query, *documents, **rest):
    return Job(query, [tuple(document.items()) for document in documents], math.inf, **rest)


@pytest.mark.parametrize("mode", ["boolean", "bm25"])
@pytest.mark.parametrize(
    ("language", "query", "better", "worse"),
    [
        (None, "kuehlschrank", "Kühlschrank", "Kleiderschrank"),
        (None, "kuhlschrank", "Kuehlschrank", "Kuhglocke"),
        ("en", "Kühlschrank", "KUEHLSCHRANK", "Kühlbox"),
        ("de", "oel", "O\u0308l", "Ofen"),
        ("de", "haeuser", "Haus", "Hase"),
        ("da", "broed", "Brød", "Bro"),
        (None, "schrauben", "Schraube", "Schrank"),
        ("de", "schrauben", "Schraube", "Schrank"),
        ("xx", "schrauben", "Schraube", "Schrank"),
        (None, "scarpa", "Scarpe", "Scala"),
        (None, "красная", "Красный", "Край"),
        ("fr", "chevaux", "Cheval", "Cheveu"),
        ("tr", "EVLER", "ev", "evren"),
        ("tr", "ISIK", "ışık", "isim"),
        ("nb", "bilene", "Bil", "Bilde"),
        ("ar", "الكتاب", "كتاب", "كلب"),
        ("en", "running", "Run", "Rung"),
        ("en", "printer", "Printers", "Print"),
        (None, "printer", "Printers", "Print"),
        ("zh", "跑步鞋", "男士轻便跑步鞋", "台式电风扇"),
        (None, "c++ book", "C++ book", "C book"),
        (None, "c++ book", "C book", "Go book"),
        (None, "c# book", "C# book", "C++ book"),
        (None, "c++", "C++17", "C#"),
        (None, "c book", "C book", "C++ book"),
        (None, ".net", "ASP.NET", "Fishing net"),
        (None, "net", "Strong.Net", "Strong nut"),
        (None, "kx4471b", "KX-4471-B", "KX-4471-C"),
        (None, "KX-4471-B", "kx4471b", "KX series"),
        (None, "kx 4471 b", "KX4471-B", "KX series"),
        (None, "KX-4471-B", "KX 4471 B rpm", "KX-9000-B 4471"),
        (None, "KX-4471-B", "KX series", "Drain pump"),
        (None, "4471", "KX-4471-B", "KX-4472-B"),
        (None, "9780306406157", "978-0-306-40615-7", "978-0-306-40615-8"),
        (None, "16gb", "16 GB", "116 GB"),
    ],
)
async def test_what_matches_better(mode, language, query, better, worse):
    sent = job(query, {"title": better}, {"title": worse}, sample=TextSample(language=language))
    first, second = (await lexical(mode=mode).score(sent)).values
    assert first > second


@pytest.mark.parametrize(
    ("query", "text"), [("15", "1.5"), ("3/4", "34"), ("care", "car"), ("poet", "pot")]
)
async def test_what_only_looks_alike_does_not_match(query, text):
    assert (await lexical().score(job(query, {"title": text}))).values == [0]


@given(st.text(max_size=30), st.sampled_from([None, "de", "tr", "ar", "el", "id"]))
async def test_any_text_matches_itself_in_full(text, language):
    sent = job(text, {"title": text}, sample=TextSample(language=language))
    assert (await lexical().score(sent)).values == [0.5 if tokens(text) else 0]


@pytest.mark.parametrize("mode", ["boolean", "bm25"])
async def test_queries_and_documents_with_few_words_or_none(mode):
    provider = lexical(mode=mode)
    documents = [{"title": "!!!"}, {"title": "The The"}]
    assert (await provider.score(job("?", *documents))).values == [0, 0]
    none, both = (await provider.score(job("the", *documents))).values
    assert none == 0 < both


@pytest.mark.parametrize("mode", ["boolean", "bm25"])
async def test_it_is_listwise_just_when_other_documents_matter(mode):
    provider, mug = lexical(mode=mode), {"title": "Red mug"}
    alone = await provider.score(job("red mug", mug))
    together = await provider.score(job("red mug", mug, {"title": "Red hat", "text": "Warm"}))
    assert provider.listwise == (alone.values[0] != together.values[0])


@pytest.mark.parametrize("title_weight", [1, 3])
async def test_bm25_agrees_with_bm25s(title_weight):
    chance = random.Random(1)
    vocabulary = [f"w{number}" for number in range(40)]

    def some(most):
        rarity = [1 / place for place in range(1, 41)]
        return chance.choices(vocabulary, rarity, k=chance.randint(1, most))

    documents = [(some(6), some(60)) for _ in range(80)]
    reference = bm25s.BM25(method="lucene", k1=1.2, b=0.75, dtype="float64")
    reference.index([title * title_weight + text for title, text in documents], show_progress=False)
    provider = lexical(mode="bm25", weights={"title": title_weight})
    sent = [{"title": " ".join(title), "text": " ".join(text)} for title, text in documents]
    for query in (some(5) for _ in range(20)):
        ours = (await provider.score(job(" ".join(query), *sent))).values
        theirs = reference.get_scores(query)
        assert max(ours) <= 1
        assert [value / max(ours) for value in ours] == pytest.approx(theirs / theirs.max())


async def test_a_cut_keeps_the_leading_fields_and_is_reported():
    documents = [
        {"title": "red", "text": "big blue mug"},
        {"title": "red", "text": "big mug"},
        {"title": "red", "text": " " * MAX_DOCUMENT_CHARACTERS + "mug"},
    ]
    scores = await lexical().score(job("red mug", *documents, max_tokens_per_doc=3))
    assert scores.values == [1 / 3, 1 / 2, 1 / 3]
    assert scores.truncated == {0, 2}


@pytest.mark.parametrize("mode", ["boolean", "bm25"])
async def test_a_large_job_shares_the_event_loop_and_has_a_partial_answer(mode):
    provider = lexical(mode=mode)
    large = job("mug", *[{"text": "a red mug of tea " * 200}] * 10_000)
    assert provider.predict_seconds(large) > 100 * provider.predict_seconds(large.part(range(10)))
    scoring = asyncio.create_task(provider.score(large))
    await asyncio.sleep(0)
    scoring.cancel()
    scores = large.so_far()
    assert scores.partial
    assert scores.values[0] > 0
    assert scores.values[-1] is None
