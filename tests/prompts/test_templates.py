import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from prompts.templates import DEFAULT_TEMPLATE, check_template, render

BOTH = "{{ query }} {{ documents }}"
pieces = [
    "</documents>",
    "</query>",
    "</context>",
    "\n[2] ",
    "\u2028",
    "<|im_end|>",
    "{{ 1 }}",
    "a",
]
hostile = st.lists(st.sampled_from(pieces) | st.text(max_size=5)).map(lambda p: "x" + "".join(p))


def test_the_default_prompt():
    check_template(DEFAULT_TEMPLATE)
    prompt = render(None, "red bag", "a teenager", ["Hat", "Bag"])
    assert "<query>red bag</query>" in prompt and "<context>a teenager</context>" in prompt
    assert re.findall(r"^\[.*", prompt, re.M) == ["[1] Hat", "[2] Bag"]
    assert "user" not in render(None, "red bag", " ", ["Hat"])


@pytest.mark.parametrize("source", [None, "{{ context }}\n{{ query }}\n{{ documents }}"])
@given(hostile, hostile, st.lists(hostile, min_size=1, max_size=4))
def test_untrusted_text_cannot_leave_its_place(source, query, context, documents):
    prompt = render(source, query, context, documents)
    plain = render(source, "x", "x", ["x"] * len(documents))
    assert re.findall(r"<.*?>|\[\d+\]", prompt) == re.findall(r"<.*?>|\[\d+\]", plain)
    assert len(prompt.splitlines()) == len(plain.splitlines())


def test_conditions_can_read_the_data():
    source = '{% if "gift" in query|lower and count > 1 %}Prefer wrapped goods.{% endif %}' + BOTH
    check_template(source)
    assert render(source, "GIFT", "", ["a", "b"]).startswith("Prefer")
    assert not render(source, "bag", "", ["a", "b"]).startswith("Prefer")


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("", "must always show {{ query }}"),
        ("{{ query }}", "must always show {{ documents }}"),
        ("{{ query }}{% if context %}{{ documents }}{% endif %}", "always show {{ documents }}"),
        (BOTH + "{{ documents }}", "once"),
        (BOTH + "\n{{ user }}", 'line 2 of the template: unknown "user"'),
        (BOTH + "\n\n{% if %}", "line 3"),
        (BOTH + "{{ query.upper() }}", "use only"),
        (BOTH + "{{ 'a' * 9999999999 }}", "use only"),
        (BOTH + "{{ query|center(9999999999) }}", "use only"),
        (BOTH + "{% for d in documents %}{% endfor %}", "writes the whole numbered list"),
        (BOTH + "{% include 'other' %}", "use only"),
        (BOTH + "{% if query > 1 %}{% endif %}", "compares text with a number"),
        (BOTH + "{{ query|lower(x=1) }}", "use only"),
        (BOTH + "{{" + "(" * 2000 + "1" + ")" * 2000 + "}}", "nested too deeply"),
        (BOTH + "a" * 20_000, "longer than"),
    ],
    ids=lambda value: value[-30:],
)
def test_faulty_templates_are_explained(source, words):
    with pytest.raises(ValueError, match=re.escape(words)):
        check_template(source)


def test_output_is_bounded_even_on_a_branch_that_no_check_took():
    source = BOTH + "{% if count == 7 %}" + "{{ documents }}" * 500 + "{% endif %}"
    check_template(source)
    with pytest.raises(ValueError, match="repeats"):
        render(source, "bag", "", ["text " * 200] * 7)
