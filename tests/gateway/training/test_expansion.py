from collections import Counter
from functools import cache
from statistics import fmean

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.environment.errors import UsageError
from gateway.training.expansion import neighbours
from gateway.training.expansion.events import SearchEvent
from gateway.training.expansion.sessions import split_sessions
from gateway.training.expansion.trainer import train
from gateway.training.expansion.vectors import unit
from policies.expansion.model import ExpansionModel
from policies.expansion.query_map import MAX_QUERIES
from tests.search_sessions import hits, searched, simulate, small_shop, trained


@cache
def shop():
    return ExpansionModel(trained(small_shop()))


def expansions(model, query, locale=None):
    return [one.query for one in model.expand(query, locale)]


def test_planted_queries_find_their_intent_and_are_drawn_with_it():
    simulation = simulate(30_000, 20)
    model = ExpansionModel(trained(simulation.events))
    # A query that is typed once or twice often has no click on its own kind of product.
    typings = Counter(query for _, query in {(one.user, one.query) for one in simulation.events})
    found = [hit for query, hit in hits(model, simulation).items() if typings[query] >= 5]
    assert len(found) > 40 and fmean(found) >= 0.9
    assert expansions(model, "tekkies")[0] == "sneakers"
    assert expansions(model, "fiets", "nl-NL")[0] == "bicycle"

    drawn = model.query_map
    assert 100 < len(drawn.queries) <= MAX_QUERIES
    assert sum(cluster.size for cluster in drawn.clusters) == len(drawn.queries)
    points = np.array([(one.x, one.y) for one in drawn.queries])
    assert points.min() == 0 and points.max() == 1
    distances = np.linalg.norm(points[:, None] - points, axis=2) + 9 * np.eye(len(points))
    intents = np.array([simulation.intents[one.query] for one in drawn.queries])
    assert (intents[distances.argmin(axis=1)] == intents).mean() > 0.85
    named = [simulation.intents[drawn.clusters[one.cluster].name] for one in drawn.queries]
    assert (intents == named).mean() > 0.85


def test_training_is_repeatable():
    assert trained(small_shop()) == trained(small_shop())


def test_unrelated_queries_are_not_expansions():
    assert set(expansions(shop(), "tekkies")) == {"sneakers", "running shoes"}
    assert expansions(shop(), "umbrella") == []


def test_a_shop_with_one_kind_of_product():
    events = searched("sneakers", "shoe") + searched("tekkies", "shoe")
    assert expansions(ExpansionModel(trained(events)), "tekkies") == ["sneakers"]


@pytest.mark.parametrize("sort_words", [False, True])
def test_one_users_query_is_expanded_but_never_shown(sort_words):
    alone = [
        SearchEvent("jo", f"s{n}", n * 9999, "", "zelda quibble", f"shoe-{n % 3}")
        for n in range(40)
    ]
    # Jo again, before signing in, and callers who say nothing of who is searching.
    alone += [
        SearchEvent("", f"s{n}", n * 9999 - 5, "", "zelda quibble", "shoe-1") for n in range(9)
    ]
    alone += [SearchEvent("", "", n, "", "zelda quibble", "shoe-1") for n in range(9)]
    saved = trained(small_shop() + alone, sort_words)
    assert "sneakers" in expansions(ExpansionModel(saved), "zelda quibble")
    assert b"zelda" not in saved and b"quibble" not in saved and b"shopper" not in saved


@pytest.mark.parametrize(("sessions", "shown"), [(4, False), (5, True)])
def test_it_takes_more_sessions_than_users(sessions, shown):
    visits = [SearchEvent("", f"s{n}", 0, "", "kicks", f"shoe-{n % 3}") for n in range(sessions)]
    assert (
        "kicks" in expansions(ExpansionModel(trained(small_shop() + visits)), "sneakers")
    ) == shown


def test_repetition_by_one_user_does_not_move_a_query():
    spam = [SearchEvent("bot", "", n * 9999, "", "tekkies", "bike-0") for n in range(2000)]
    assert expansions(ExpansionModel(trained(small_shop() + spam)), "tekkies")[0] == "sneakers"


@pytest.mark.parametrize(
    ("locale", "meant"),
    [("en-US", "trousers"), ("en_gb", "underwear"), ("en", "trousers"), (None, "trousers")],
)
def test_a_locale_has_its_own_meaning(locale, meant):
    assert expansions(shop(), "pants", locale) == [meant]


def test_a_small_locale_reaches_the_main_language_and_others_come_last():
    assert set(expansions(shop(), "fiets", "nl")[:2]) == {"bicycle", "pushbike"}
    assert expansions(shop(), "fiets", "nl")[2] == "fahrrad"
    assert expansions(shop(), "bicycle", "en-GB")[0] == "pushbike"
    assert expansions(shop(), "bicycle", "de-AT")[0] == "fahrrad"
    assert "bicycle" in expansions(shop(), "fiets", "fr")


@pytest.mark.parametrize(
    ("typed", "known"),
    [
        (" TEKKIES ", "tekkies"),
        ("tekies", "tekkies"),
        ("tekkeis", "tekkies"),
        ("tékkies?", "tekkies"),
        ("push-bike", "pushbike"),
        ("runing shoez", "running shoes"),
        ("iphone14", "iphone 14"),
        ("iphnoe 14", "iphone 14"),
    ],
)
def test_an_unseen_query_gets_its_nearest_spelling(typed, known):
    assert shop().expand(typed) == shop().expand(known) != []


@pytest.mark.parametrize(
    "typed", ["iphone 15", "iphone 1 4", "iphone", "soda", "wants", "shoes running", "", "x" * 9999]
)
def test_another_query_is_not_a_spelling(typed):
    assert shop().expand(typed) == []


def test_sorted_words_are_one_query_shown_as_it_is_typed():
    model = ExpansionModel(
        trained(small_shop() + searched("shoes running", "shoe", 2), sort_words=True)
    )
    assert model.expand("shoes runing") == model.expand("running shoes") != []
    assert set(expansions(model, "tekkies")) == {"sneakers", "running shoes"}


@given(st.text() | st.sampled_from(["fiets", "pants", "\ud800 fiets"]), st.none() | st.text())
def test_any_query_gets_ordered_expansions_without_repeats(query, locale):
    found = shop().expand(query, locale)
    scores = [one.score for one in found]
    assert scores == sorted(scores, reverse=True) and all(0 < score <= 1 for score in scores)
    assert len({one.query for one in found} - {query}) == len(found)
    msgspec.json.encode(found)


def led_to_clicks(*steps):
    """Steps are (user, minute, query, product)."""
    found = split_sessions(SearchEvent(u, "", minute * 60, "", q, p) for u, minute, q, p in steps)
    return {found.queries[at] for at in found.query[found.search]}


def test_a_session_ends_after_30_idle_minutes():
    assert led_to_clicks(("a", 29.9, "b", "p"), ("a", 0, "a", "")) == {"a", "b"}
    assert led_to_clicks(("a", 0, "a", ""), ("a", 30, "b", "p")) == {"b"}
    assert led_to_clicks(("a", 0, "a", ""), ("a", 20, "b", ""), ("a", 40, "c", "p")) == {*"abc"}
    assert led_to_clicks(("a", 0, "a", ""), ("b", 1, "b", "p")) == {"b"}
    assert led_to_clicks(("", 0, "a", ""), ("", 1, "b", "p")) == {"b"}


def test_a_click_without_a_query_belongs_to_the_search_before_it():
    assert led_to_clicks(("a", 0, "a", ""), ("a", 1, "", "p"), ("a", 2, "b", "")) == {"a"}
    assert led_to_clicks(("a", 0, "a", ""), ("a", 31, "", "p")) == set()


@pytest.mark.parametrize(
    ("events", "cause"),
    [
        ([], "nothing to learn"),
        ([SearchEvent("a", "", 0, "", "lamp", "")], "nothing to learn"),
        ([SearchEvent("", "", 0, "", "lamp", "p")] * 9, "user.id"),
    ],
)
def test_too_little_to_learn_from(events, cause):
    with pytest.raises(UsageError, match=cause):
        train(split_sessions(events))


def test_cells_find_nearly_what_comparing_everything_finds(monkeypatch):
    monkeypatch.setattr(neighbours, "CELL_SIZE", 100)
    chance = np.random.default_rng(0)
    vectors = unit(chance.normal(size=(200, 64)).repeat(10, 0) + chance.normal(0, 0.4, (2000, 64)))
    places, _ = neighbours.nearest(vectors, vectors, 5)
    assert (places == np.argsort(-vectors @ vectors.T)[:, :5]).mean() > 0.95


@pytest.mark.parametrize(("clicks", "meant"), [(1, "sneakers"), (5, "sofa")])
def test_spelling_outweighs_a_stray_click_but_not_several(clicks, meant):
    model = ExpansionModel(trained(small_shop() + searched("speakers", "seat", clicks)))
    assert meant in expansions(model, "speakers")[:2]
