import pytest
from hypothesis import given
from hypothesis import strategies as st

from providers.text.words import words


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Red BACKPACK", "red backpack"),
        ("Crème brûlée", "creme brulee"),
        ("cafe\u0301", "café"),
        ("Straße", "STRASSE"),
        ("Łódź smørrebrød", "lodz smorrebrod"),
        ("İSTANBUL ılık", "istanbul ilik"),
        ("ΚΑΦΈΣ", "καφες"),
        ("ｉＰａｄ ｶﾞﾗｽ", "ipad ガラス"),
        ("Acme™ mug®✅new", "acme mug new"),
        ("Men’s T-shirt", "mens t shirt"),
        ("Levi's", "levis"),
        ("water\xadproof\xa0coat", "waterproof coat"),
        ('<p class="red">Salt&nbsp;&amp; <b>p&#101;pper</b></p><br/>mill', "salt pepper mill"),
        ("size < 5 or > 9", "size 5 or 9"),
        ("mugs boxes watches dresses buses", "mug box watch dress bus"),
        ("batteries hoodies shoes tomatoes ties TVs", "battery hoodie shoe tomato tie tv"),
        ("cases blouses toys", "case blouse toy"),
    ],
)
def test_spellings_of_the_same_words_agree(one, other):
    assert words(one) == words(other)
    assert words(one)


@pytest.mark.parametrize(
    ("one", "other"),
    [("care", "car"), ("gas", "ga"), ("boxing", "box"), ("ガ", "カ"), ("काम", "कम")],
)
def test_different_words_stay_apart(one, other):
    assert words(one) != words(other)


@pytest.mark.parametrize(
    ("query", "text"),
    [
        ("背包", "红色学生背包"),
        ("鞋", "Nike运动鞋"),
        ("nike", "Nike运动鞋"),
        ("リュック", "赤いリュックサック"),
        ("가방", "책가방을"),
        ("กระเป๋า", "กระเป๋านักเรียนสีแดง"),
    ],
)
def test_a_word_is_found_in_text_without_spaces(query, text):
    assert set() < set(words(query)) <= set(words(text))


def test_vowel_signs_do_not_split_a_word():
    assert words("लाल किताब") == ["लाल", "किताब"]


def test_an_endless_character_reference_is_no_word():
    assert words(f"mug &#{'9' * 5000};") == ["mug"]


@given(st.text(st.characters(exclude_characters="<&")))
def test_any_text_splits_apart_from_its_neighbours(text):
    assert words(f"red {text} mug") == ["red", *words(text), "mug"]
