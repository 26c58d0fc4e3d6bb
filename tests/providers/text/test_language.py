import pytest
from hypothesis import given
from hypothesis import strategies as st

from providers.text.language import sample_text

ENGLISH = ["Light running shoes for men", "Rice cooker with a steamer", "Quiet table fan"]
GERMAN = ["Leichte Laufschuhe für Herren", "Reiskocher mit Dampfeinsatz", "Leiser Tischventilator"]


@pytest.mark.parametrize(
    ("query", "documents", "locale", "language", "foreign"),
    [
        ("running shoes", ENGLISH, None, "en", False),
        ("laufschuhe", GERMAN, None, "de", True),
        ("LAUFSCHUHE", [text.upper() for text in GERMAN], "en-US", "de", True),
        ("running shoes", ENGLISH, " DE_at", "de", False),
        ("running shoes", ENGLISH, "default", "en", False),
        ("Welche Schuhe sind für lange Läufe am besten geeignet?", ENGLISH * 3, None, "de", True),
        ("4471", ["12", "13"], None, None, False),
    ],
)
def test_the_language_comes_from_the_locale_and_the_text(
    query, documents, locale, language, foreign
):
    sample = sample_text(query, documents, locale)
    assert (sample.language, bool(sample.foreign)) == (language, foreign)


@given(st.text(st.characters()), st.lists(st.text(st.characters())), st.none() | st.text())
def test_any_text_can_be_sampled(query, documents, locale):
    sample = sample_text(query + "\x00\ud800\ufffe", documents, locale)
    assert sample.language is None or sample.language.islower()
