"""The permutation tests against SciPy's."""

import numpy as np
import pytest
from scipy import stats

from metaopt.results.intervals import Sampling
from metaopt.results.ranks import spans_of
from metaopt.results.statistics import friedman_tail, rank_sum_tails, sign_flip_tail


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def tails(*blocks):
    return rank_sum_tails([[spans_of(np.array(x, float), False) for x in b] for b in blocks])


def by_scipy(ours, theirs, method):
    sides = ("less", "greater")
    return [stats.mannwhitneyu(ours, theirs, alternative=s, method=method).pvalue for s in sides]


@pytest.mark.parametrize("sizes", [(1, 1), (3, 3), (2, 7), (6, 5)])
@pytest.mark.parametrize("levels", [2, 4, 1_000])
def test_rank_sums_with_ties(rng, sizes, levels):
    ours, theirs = (rng.integers(levels, size=size) for size in sizes)
    if sizes == (1, 1):  # SciPy needs two of each
        assert tails(([0], [levels])) == (0.5, 1)
    else:
        expected = by_scipy(ours, theirs, stats.PermutationMethod(np.inf))
        assert tails((ours, theirs)) == pytest.approx(expected)


@pytest.mark.parametrize(("size", "method"), [(25, "exact"), (60, "asymptotic")])
def test_rank_sums_of_more_runs(rng, size, method):
    ours, theirs = rng.normal([[0], [0.5]], size=(2, size))
    assert tails((ours, theirs)) == pytest.approx(by_scipy(ours, theirs, method))


def test_a_few_failures_among_many_runs_get_fishers_test():
    expected = stats.fisher_exact([[200, 0], [196, 4]], alternative="greater").pvalue
    assert tails(([0] * 200, [0] * 196 + [1] * 4))[0] == pytest.approx(expected)


def test_blocks_of_one_pair_give_the_sign_test():
    blocks = [([k], [k + 0.5]) for k in range(9)] + [([1], [0]), ([3], [3])]
    assert tails(*blocks)[0] == pytest.approx(stats.binomtest(9, 10, 0.5, "greater").pvalue)


def test_sign_flips(rng):
    def student(gains, axis):
        welch = stats.ttest_ind(gains[..., :5], -gains[..., 5:], axis=axis, equal_var=False)
        return welch.statistic

    gains = rng.normal(0.5, size=10) * np.repeat([1, 3], 5)
    expected = stats.permutation_test(
        [gains], student, permutation_type="samples", alternative="greater"
    ).pvalue
    sampling = Sampling.of(np.repeat([0, 1], 5), np.zeros(10, int))
    assert sign_flip_tail(gains, sampling, 0.025, 1e-15) == pytest.approx(expected)


@pytest.mark.parametrize(("shape", "error"), [((4, 3), 1e-9), ((8, 2), 1e-9), ((8, 5), 0.02)])
def test_friedman_with_ties(rng, shape, error):
    ranks = stats.rankdata(rng.integers(3, size=shape) + np.arange(shape[1]) // 2, axis=1)
    expected = stats.permutation_test(
        ranks.T,
        lambda *columns, axis: sum(each.sum(axis) ** 2 for each in columns),
        permutation_type="samples",
        alternative="greater",
        random_state=rng,
    ).pvalue
    assert friedman_tail(ranks) == pytest.approx(expected, abs=error)


def test_friedman_on_many_functions(rng):
    ranks = stats.rankdata(rng.integers(4, size=(150, 4)), axis=1)
    assert friedman_tail(ranks) == pytest.approx(stats.friedmanchisquare(*ranks.T).pvalue)
