from hypothesis import given
from hypothesis import strategies as st

from providers.windows import MAX_PASSAGES, MAX_SENTENCES, MAX_WINDOWS, cut_into_windows

ROOM = 100


def cut(query, document, max_tokens=None):
    return cut_into_windows(query, document, ROOM, 4.0, max_tokens)


@given(st.integers(60, 3000), st.data())
def test_a_word_of_the_query_is_in_a_window_wherever_it_stands(count, data):
    words = [f"w{number}." if number % 9 == 0 else f"w{number}" for number in range(count)]
    wanted = data.draw(st.sampled_from(words))
    windows = cut(f"where is {wanted}", (("title", "Manual"), ("text", " ".join(words))))
    assert len(windows.documents) <= MAX_WINDOWS + MAX_PASSAGES
    assert all(lead == ("title", "Manual") for lead, _ in windows.documents)
    assert all(len(text) <= ROOM * 4 for _, (_, text) in windows.documents)
    read = {word for _, (_, text) in windows.documents for word in text.split()}
    assert {words[0], wanted} <= read <= set(words)
    assert windows.truncated or read == set(words)


def test_text_without_spaces_is_cut_too():
    text = "今天天气很好。" * 900 + "保修期是两年。" + "今天天气很好。" * 100
    windows = cut("保修期多久", (("text", text),))
    assert any("保修期是两年" in window[0][1] for window in windows.documents)


def test_nothing_past_the_stages_limit_is_read():
    windows = cut("answer", (("text", "stop_word " * 200 + "answer"),), max_tokens=150)
    assert windows.truncated
    assert not any("answer" in window[0][1] for window in windows.documents)


def test_a_long_leading_field_is_cut_up_like_the_rest():
    windows = cut("lid", (("text", "word " * 150), ("title", "Jar with a lid")))
    assert windows.documents[-1][0][1].endswith("Jar with a lid")
    assert not windows.truncated


def test_countless_short_lines_are_matched_in_groups(monkeypatch):
    matched = []
    monkeypatch.setattr(
        "providers.windows.words", lambda text: matched.append(text) or text.split()
    )
    found = cut("answer", (("text", "1\n" * 50_000 + "answer\n" + "2\n" * 40_000),))
    assert any("answer" in window[0][1] for window in found.documents)
    assert len(matched) < 2 * MAX_SENTENCES
