import json
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from policies.errors import BadRequest
from policies.request.json_body import MAX_DEPTH, PIECE_BYTES, JsonReader, read_object

tricky_text = st.text('[]{},"\\aé😀\n', max_size=12)
values = st.recursive(
    st.none() | st.integers() | tricky_text,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(tricky_text, inner, max_size=4),
    max_leaves=12,
)
sizes = st.integers(1, 40)


def read(body, chunk_bytes=10**7, piece_bytes=10**7):
    reader = JsonReader(piece_bytes)
    for start in range(0, len(body), chunk_bytes):
        reader.feed(body[start : start + chunk_bytes])
    return reader.finish()


def is_refused(sent, chunk_bytes):
    try:
        read(json.dumps(sent).encode(), chunk_bytes)
    except BadRequest:
        return True
    return False


@settings(max_examples=200)
@given(st.dictionaries(tricky_text, values, max_size=3), st.booleans(), sizes, sizes)
def test_however_it_is_cut_the_result_is_the_same(sent, as_ascii, chunk_bytes, piece_bytes):
    body = json.dumps(sent, ensure_ascii=as_ascii).encode()
    assert json.dumps(read(body, chunk_bytes, piece_bytes)) == json.dumps(sent)


@settings(max_examples=500)
@given(st.lists(st.sampled_from(["{", "}", "[", "]", ",", '"a":', '"b":', "1", '"'])), sizes)
def test_nonsense_is_refused_and_never_crashes(parts, chunk_bytes):
    with suppress(BadRequest):
        assert isinstance(read(f'{{"a":{"".join(parts)}}}'.encode(), chunk_bytes, 1), dict)


@given(st.lists(tricky_text, min_size=MAX_DEPTH - 3, max_size=MAX_DEPTH + 1), sizes)
def test_depth_is_counted_whatever_strings_hold_and_wherever_chunks_end(texts, chunk_bytes):
    nested = 0
    for level, text in enumerate(texts):
        nested = {text: nested} if level % 2 else [text, nested]
    assert is_refused({"a": nested}, chunk_bytes) == (len(texts) >= MAX_DEPTH)


@pytest.mark.parametrize("padding", [0, PIECE_BYTES])
@pytest.mark.parametrize("core", [b"[]", b"{}", b'{"b": "[["}'])
@pytest.mark.parametrize("depth", [MAX_DEPTH, MAX_DEPTH + 1, 50_000])
def test_small_and_large_bodies_may_be_equally_deep(depth, core, padding):
    body = b'{"a": ' + b"[" * (depth - 2) + core + b"]" * (depth - 2) + b" " * padding + b"}"
    if depth <= MAX_DEPTH:
        assert read_object(body) == json.loads(body)
    else:
        with pytest.raises(BadRequest, match="nested deeper than 32"):
            read_object(body)


@pytest.mark.parametrize("chunk_bytes", [999, 10**7])
@pytest.mark.parametrize(("count", "refused"), [(10_000, False), (10_001, True)])
def test_each_top_level_list_is_counted_by_itself(count, refused, chunk_bytes):
    sent = {"a": ["x,y"] * 9000, "candidates": [{"a": 1, "b": [1, 2]}] * count, "b": [1] * 9000}
    assert is_refused(sent, chunk_bytes) == refused


@pytest.mark.parametrize("chunk_bytes", [999, 10**7])
def test_the_keys_of_an_object_are_not_counted_as_candidates(chunk_bytes):
    attributes = {f"key {number}": [number] for number in range(10_001)}
    assert not is_refused({"a": [1], "attributes": attributes, "b": [1]}, chunk_bytes)
    assert is_refused({"attributes": attributes, "b": [1] * 10_001}, chunk_bytes)


def test_a_mistake_is_placed_in_the_whole_body():
    body = b'{"a": [{"b": [1, 2, 3, 4, 5, 6, 7, 8, oops]}]}'
    with pytest.raises(BadRequest, match=rf"byte {body.index(b'oops')}\)"):
        read(body, chunk_bytes=8, piece_bytes=8)


def test_half_an_emoji_is_replaced_and_all_else_is_kept():
    sent = {"cut": "\ude00 nice \ud83d", "whole": "😀", "backslash": "\\ud83d"}
    assert read(json.dumps(sent).encode()) == sent | {"cut": "\ufffd nice \ufffd"}
