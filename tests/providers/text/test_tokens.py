import pytest
from hypothesis import given
from hypothesis import strategies as st

from providers.text.tokens import cut, estimate_tokens, fit

texts = st.text(min_size=1).filter(str.strip)


@pytest.mark.parametrize(
    ("text", "tokens"),
    [("school bag", 3), ("12-34", 5), ("рюкзак", 3), ("双肩包包", 6), ("🎒🎒🎒🎒", 7)],
)
def test_scripts_are_weighed_differently(text, tokens):
    assert estimate_tokens(text) == tokens


@given(texts, st.integers(2, 40))
def test_a_cut_text_fits_and_is_the_texts_beginning(text, limit):
    shorter = cut(text, limit)
    assert estimate_tokens(shorter) <= limit and shorter.strip()
    assert text.lstrip().startswith(shorter.lstrip())
    assert (shorter is text) == (estimate_tokens(text) <= limit)


def test_a_cut_wastes_no_room():
    assert cut("abcd" * 100 + "包" * 100, 103) == "abcd" * 100 + "包包"


@given(st.lists(texts, min_size=1), st.integers(2, 40))
def test_fitting_a_list_cuts_each_text_as_it_would_alone(many, limit):
    fitted = fit(many, limit)
    assert fitted.texts == [cut(text, limit) for text in many]
    assert fitted.sizes == [len(text.encode()) for text in fitted.texts]
    assert fitted.truncated == {at for at, text in enumerate(many) if text != fitted.texts[at]}
