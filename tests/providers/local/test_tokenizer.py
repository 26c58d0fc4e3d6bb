import pytest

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
