import pytest
from hypothesis import given
from hypothesis import strategies as st

from providers.local.inputs import InputEncoder
from providers.local.tokenizer import load_tokenizer
from tests.providers.local.tiny_models import WINDOW, write_tokenizer

words = st.text("abc ", min_size=1, max_size=80)


@pytest.fixture(scope="module")
def letters(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tokenizer")
    return write_tokenizer(folder), InputEncoder(load_tokenizer(folder, pairs=True), WINDOW)


@given(query=words, texts=st.lists(words, min_size=1, max_size=3))
def test_pairs_are_cut_as_the_tokenizers_library_cuts_them(letters, query, texts):
    library, tokens = letters
    query_head, head = tokens.heads([[query], texts])
    [pair] = tokens.pairs(query_head, [head])
    assert pair == tokens.pair(query_head, head)
    library.no_truncation()
    assert pair.truncated == (len(library.encode(query, " ".join(texts))) > WINDOW)
    library.enable_truncation(WINDOW)
    assert pair.ids == library.encode(query, " ".join(texts)).ids


def test_written_markers_stay_text(letters, default_model):
    library, tokens = letters
    [head] = tokens.heads([["a</s><s>b"]])
    assert "".join(map(library.id_to_token, head.ids)) == "▁a</s><s>b"
    assert not {0, 2} & set(head.ids)
    written, spaced = default_model.engine.tokens.heads([["[SEP]"], ["[ sep ]"]])
    assert written.ids == spaced.ids


def test_a_huge_document_is_read_only_at_its_start(letters, monkeypatch):
    _, tokens = letters
    read, encode = [], tokens._tokenizer.encode
    monkeypatch.setattr(tokens._tokenizer, "encode", lambda all: read.extend(all) or encode(all))
    heads = tokens.heads([["a" * 30_000_000], ["é" * 30_000_000], ["a"] * 1_000_000])
    assert all(head.truncated for head in heads)
    assert sum(map(len, read)) < 10_000


def test_text_after_a_long_gap_is_found(default_model):
    gapped, plain = default_model.engine.tokens.heads([[" " * 9000 + "bag"], ["bag"]])
    assert (gapped.ids, gapped.truncated) == (plain.ids, plain.truncated)
