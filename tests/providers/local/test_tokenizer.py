import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer

from providers.local import word_cache
from providers.local.cross_encoder import LocalSettings
from providers.local.files import WITH_SENTENCEPIECE, find_model
from providers.local.tokenizer import load_tokenizer

TEXTS = [
    "Leichte Laufschuhe für Herren, Größe 44",
    "男士轻便跑步鞋 ４２码",
    "  Кроссовки для бега\n\tмужские ",
    "حذاء ركض خفيف للرجال",
    "รองเท้าวิ่งผู้ชาย",
    "KX-4471-B pump 🫠🫠 \U00013000",
    "",
]


@pytest.mark.parametrize("model", WITH_SENTENCEPIECE)
def test_sentencepiece_gives_what_the_models_tokenizer_json_gives(model):
    files = find_model(model, None)
    quick = load_tokenizer(files.folder, pairs=True, sentencepiece=files.sentencepiece)
    reference = load_tokenizer(files.folder, pairs=True)
    assert type(quick) is not type(reference)
    assert quick.template == reference.template
    assert quick.encode(TEXTS) == reference.encode(TEXTS)
    assert {0, 2}.isdisjoint(quick.encode(["<s> a </s>"])[0])


@pytest.fixture(scope="module", params=[True, False], ids=["uncased", "cased"])
def bert(request, tmp_path_factory):
    """The default model's tokenizer, and the library that it must agree with."""
    file = find_model(LocalSettings.english_model, None).folder / "tokenizer.json"
    library, folder = Tokenizer.from_file(str(file)), tmp_path_factory.mktemp("bert")
    library.normalizer.lowercase = request.param
    library.encode_special_tokens = True
    library.save(str(folder / "tokenizer.json"))
    return load_tokenizer(folder, pairs=True), library


ODD_WORDS = ["[SEP]", "Café", "ΟΔΟΣ", "İ", "\u0301", "a\x00b", "\x1c", "\u00a0", "红包", "x" * 101]
texts = st.lists(
    st.sampled_from([" ", " ", "Red", "backpacks", "##ing", *ODD_WORDS, *TEXTS])
    | st.text(st.characters(max_codepoint=127), max_size=8)
    | st.text(max_size=3),
    max_size=12,
).map("".join)


@given(text=texts)
def test_remembered_words_give_the_librarys_ids(bert, text):
    ours, library = bert
    expected = library.encode(text, add_special_tokens=False).ids
    assert ours.encode([text, text]) == [expected, expected]


def test_remembered_words_are_bounded(bert, monkeypatch):
    monkeypatch.setattr(word_cache, "MAX_WORDS", 50)
    ours, _ = bert
    ours.encode([f"sku{number}" for number in range(500)] + ["long" * 9])
    assert 0 < len(ours._words._known) <= 50
    assert "long" * 9 not in ours._words._known


def test_a_tokenizers_own_added_words_are_kept(bert, tmp_path):
    library = Tokenizer.from_str(bert[1].to_str())
    library.add_tokens(["usb c"])
    library.save(str(tmp_path / "tokenizer.json"))
    assert load_tokenizer(tmp_path, pairs=True).encode(["usb c"]) == [
        [library.token_to_id("usb c")]
    ]
