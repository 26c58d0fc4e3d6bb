import numpy as np
import pytest

from benchmarks.equal_pipelines import SCENARIOS, names_a_winner
from gateway.reports.experiments.statistics import Moments, between_users, is_skewed, within_users


def moments(values, searches=None):
    return Moments.of(len(values), searches or len(values), values.sum(), (values**2).sum())


def between(control, variant):
    return between_users(moments(control), moments(variant))


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_equal_pipelines_rarely_have_a_winner(scenario):
    """The benchmark runs a thousand longer ones."""
    assert sum(names_a_winner(SCENARIOS[scenario], 500, seed) for seed in range(60)) <= 3


def test_intervals_cover_a_true_difference_at_every_look():
    chance, misses = np.random.default_rng(1), 0
    for _ in range(200):
        control, variant = (1.0 * (chance.random(3000) < rate) for rate in (0.3, 0.4))
        looks = [between(control[:n], variant[:n]) for n in range(50, 3001, 50)]
        misses += any(abs(look.variant - look.control - 0.1) > look.radius() for look in looks)
        assert looks[-1].radius() < 0.045
    assert misses <= 10


def test_little_or_lopsided_evidence_bounds_nothing():
    assert within_users(moments(np.ones(19), 10_000)).radius() is None
    assert between(np.zeros(500), np.zeros(500)).radius() is None
    assert between(np.zeros(5000), np.ones(3)).radius() is None
    assert between(np.full(500, 1 / 3), np.full(700, 1 / 3)).radius() is None
    # No purchase among 100 users is no surprise at a rate of 1%.
    common = 1.0 * (np.arange(10_000) % 100 == 0)
    assert between(common, np.zeros(100)).radius() > 0.01


def test_skew_is_told_from_chance():
    assert not is_skewed(0, 0, 0.5)
    assert not is_skewed(5050, 4950, 0.5)
    assert not is_skewed(9000, 1030, 0.1)
    assert is_skewed(5300, 4700, 0.5)
    assert is_skewed(9000, 800, 0.1)


def test_the_p_value_is_the_level_at_which_the_interval_touches_zero():
    estimate = between(1.0 * (np.arange(900) % 4 == 0), 1.0 * (np.arange(900) % 3 == 0))
    touching = estimate._replace(alpha=estimate.p_value())
    assert touching.radius() == pytest.approx(estimate.difference)
