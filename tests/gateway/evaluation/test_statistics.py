import ir_measures
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from gateway.evaluation.significance import holm_correct, paired_test
from gateway.reports.measures import assign_segments, measure

LABELS = st.lists(st.integers(0, 3), max_size=15)


@given(LABELS.filter(len), LABELS, st.integers(1, 12))
def test_one_ranking_is_measured_as_trec_eval_does(returned, missed, k):
    qrels = {"q": {str(at): label for at, label in enumerate(returned + missed)}}
    run = {"q": {str(at): -float(at) for at in range(len(returned))}}
    theirs = [ir_measures.nDCG @ k, ir_measures.P @ k, ir_measures.R @ k, ir_measures.RR @ k]
    expected = ir_measures.calc_aggregate(theirs, qrels, run)
    assert measure(returned, returned + missed, k) == pytest.approx([expected[m] for m in theirs])


@pytest.mark.parametrize("size", [200, 3000])
def test_significance_is_close_to_the_paired_t_test(size):
    values = np.random.default_rng(3).normal(1.5 / size**0.5, 1, size)
    ours, theirs = paired_test(values, np.zeros(size)), stats.ttest_1samp(values, 0)
    assert ours.p_value == pytest.approx(theirs.pvalue, abs=0.015)
    assert ours.interval == pytest.approx(tuple(theirs.confidence_interval()), abs=0.01)


def test_a_few_queries_or_equal_rankings_decide_nothing():
    assert paired_test([1.0] * 4, [0.0] * 4).verdict == "undecided"
    assert paired_test([1.0] * 8, [0.0] * 8).verdict == "better"
    for size in (5, 2000):
        same = paired_test([0.5] * size, [0.5] * size)
        assert (same.p_value, same.ties) == (1, size)


def test_trying_many_pipelines_raises_the_bar():
    differences = [paired_test([1.0] * 6, [0.0] * 6) for _ in range(3)]
    assert differences[0].verdict == "better"
    holm_correct(differences)
    assert {one.verdict for one in differences} == {"undecided"}


def test_segments_hold_a_third_of_the_searches_each():
    assert assign_segments([1] * 10 + [10, 5, 5]) == ["tail"] * 10 + ["head", "middle", "middle"]
    assert assign_segments([1000, 1, 0]) == ["head", "tail", "tail"]
