import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from prompts.answers import read_answer


@given(st.integers(1, 30).flatmap(lambda count: st.permutations(range(count))))
def test_a_good_answer_needs_no_repair(order):
    text = json.dumps({"ids": [position + 1 for position in order]})
    assert read_answer(text, len(order)) == (order, [])


@pytest.mark.parametrize(
    "text",
    [
        '```json\n{"ids": [3, 1, 2]}\n```',
        '{"ids": [3, 1, 2]}\nDocument 2 is last, as 1 of its 3 words fits.',
        '{"ids": ["3", "1", "2"]}',
        "{'ids': [3.0, 1.0, 2.0,]}",
        '{"ranking": [3, 1, 2]}',
        "[3, 1, 2]",
        "Here are the 3 in order: 3, 1, 2.",
        "[3] > [1] > [2]",
        "1. [3] Bag, 2 litres\n2. [1] Hat\n3. [2] Cup",
        '<think>Perhaps {"ids": [1, 2, 3]}?</think>{"ids": [3, 1, 2]}',
        'You asked for {"ids": [...]}, so: {"ids": [3, 1, 2]}',
        '{"ids": [2, 0, 1]}',
        '{"ids": [3, 1, 3, 2]}',
        '{"ids": [3, 7, 1, -2, 2]}',
    ],
)
def test_an_answer_with_one_flaw_is_repaired(text):
    order, repairs = read_answer(text, 3)
    assert order == [2, 0, 1] and len(repairs) == 1


def test_documents_left_out_are_reported():
    assert read_answer('{"ids": [2]}', 3) == ([1], ["left out documents, which follow the others"])


@pytest.mark.parametrize(
    "text",
    [
        "",
        '{"ids": []}',
        '{"ids": [21, 22]}',
        '{"ids": [true, false]}',
        "Sorry, I cannot rank these 20 products.",
        "Items 3, 4 look alike.",
        '<think>{"ids": [1, 2]}',
        "9" * 100_000,
        '{"other":' + "[" * 100_000,
    ],
    ids=lambda text: text[:30],
)
def test_an_answer_without_a_ranking_is_not_guessed_at(text):
    assert read_answer(text, 20) is None


@given(st.text('0123456789[]{}",:>.- ids٣²\n'), st.integers(1, 12))
def test_any_answer_gives_distinct_known_positions_or_nothing(text, count):
    if answer := read_answer(text, count):
        assert len(set(answer.order)) == len(answer.order)
        assert set(answer.order) <= set(range(count))
