import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.parsing import MAX_DEPTH, Limits, decode
from policies.errors import BadRequest

tricky_text = st.text('[]{},"\\a\n', max_size=12)


def is_refused(body, chunk_size):
    limits = Limits()
    try:
        for start in range(0, len(body), chunk_size):
            limits.check(body[start : start + chunk_size])
    except BadRequest:
        return True
    return False


@given(st.lists(tricky_text, min_size=MAX_DEPTH - 2, max_size=MAX_DEPTH + 2), st.integers(1, 40))
def test_depth_is_counted_whatever_strings_hold_and_wherever_chunks_end(texts, chunk_size):
    nested = 0
    for level, text in enumerate(texts):
        nested = {text: nested} if level % 2 else [text, nested]
    assert is_refused(json.dumps(nested).encode(), chunk_size) == (len(texts) > MAX_DEPTH)


@pytest.mark.parametrize("chunk_size", [999, 10**7])
@pytest.mark.parametrize(("count", "refused"), [(10_000, False), (10_001, True)])
def test_each_top_level_list_is_counted_by_itself(count, refused, chunk_size):
    body = {"a": ["x,y"] * 9000, "candidates": [{"a": 1, "b": [1, 2]}] * count, "b": [1] * 9000}
    assert is_refused(json.dumps(body).encode(), chunk_size) == refused


def test_half_an_emoji_is_replaced_and_all_else_is_kept():
    sent = {"cut": "nice \ud83d", "whole": "😀", "backslash": "\\ud83d"}
    assert decode(json.dumps(sent).encode()) == sent | {"cut": "nice \ufffd"}
