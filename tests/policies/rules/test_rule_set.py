import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from policies.conditions.predicates import Condition
from policies.request.search import SearchRequest
from policies.rules.bury import Bury
from policies.rules.rule_set import RuleSet
from policies.run.state import RunState


def rule_set(when):
    return RuleSet([Bury.model_construct(when=Condition(when, about_items=False))], [])


@pytest.mark.parametrize(
    "when",
    [
        'query == "Gift"',
        '"gift" == query.lowerAscii()',
        'query in ["gift", "present"]',
        'locale == "en" && query.contains("gift")',
        'query.startsWith("gi") || query.endsWith("t")',
        '"gift" in query.split(" ")',
        '["gift", "present"].exists(word, query.contains(word))',
        r'query.matches("\\bgifts?\\b")',
        'query.matches("(?i)^(gift|present)s?$")',
    ],
)
def test_a_rule_for_other_queries_is_not_looked_at(when):
    rules = rule_set(when)
    assert rules.rules_for(" GIFT")
    assert not rules.rules_for("blue mug")


TEXTS = st.lists(st.sampled_from([*"abAß ", "ss", "e\u0301", "e", "İ"]), max_size=4).map("".join)
PATTERNS = st.recursive(
    TEXTS | st.sampled_from([".", r"\b", "[ab]", r"\x61", "^", r"\w", "[]a]", r"\pL"]),
    lambda inner: st.builds(
        str.format,
        st.sampled_from(
            ["{}{}", "{}|{}", "({}){}", "({})?{}", "{}a*{}", "(?:{}){{0,2}}{}", "{}b+{}"]
        ),
        inner,
        inner,
    ),
    max_leaves=4,
)
FORMS = ["query == {}", "query != {}", "query in [{}]", "query.contains({})", "query.endsWith({})"]
FORMS += ["{}.contains(query)", "[{}].exists(w, query.contains(w))", '{} in query.split(" ")']
WHENS = st.recursive(
    st.builds(str.format, st.sampled_from(FORMS), TEXTS.map(json.dumps))
    | PATTERNS.map(lambda pattern: f"query.matches({json.dumps(pattern)})")
    | st.just("attributes.unsent"),
    lambda inner: st.builds(
        str.format, st.sampled_from(["({} && {})", "({} || {})", "(!({}) && {})"]), inner, inner
    ),
    max_leaves=3,
)


@settings(max_examples=300)
@given(WHENS, st.lists(TEXTS, min_size=8, max_size=8))
def test_a_rule_is_passed_over_only_if_its_condition_is_false(when, queries):
    rules = rule_set(when)
    for query in queries:
        if not rules.rules_for(query):
            search = SearchRequest(query=query)
            assert rules.rules[0].when.evaluate_request(search, "default", RunState(), "") is False
