"""Permutation tests, which keep their level however few the runs are and however many are tied."""

import itertools
import math
from collections.abc import Sequence

import numpy as np
from scipy import stats

from metaopt.kernels.arrays import Floats, Ints
from metaopt.results.intervals import Sampling, standard_error
from metaopt.results.ranks import ranks_among

_MOST_RUNS = 50  # for an exact rank-sum test, apart from each block's largest tie
_MOST_PAIRS, _MOST_FUNCTIONS = 1_000, 100  # beyond these, the usual approximations are close
_FEWEST_FLIPS, _SHUFFLES = 2_048, 10_000
_CELLS_AT_ONCE = 1_000_000


def _sum_chances(ranks: Ints, count: int) -> Floats:
    """The chance of each sum, from 0 up, of `count` of the `ranks` drawn without replacement."""
    values, sizes = np.unique(ranks, return_counts=True)
    common, tied = values[sizes.argmax()], int(sizes.max())
    rest = ranks[ranks != common]
    most = min(count, len(rest))
    ways = np.zeros((most + 1, np.sort(rest)[::-1][:most].sum() + 1))  # by number drawn, and sum
    ways[0, 0] = 1
    for rank in rest.tolist():
        ways[1:, rank:] += ways[:-1, : ways.shape[1] - rank].copy()
    chances, draws = np.zeros(count * common + ways.shape[1]), math.comb(len(ranks), count)
    for drawn, row in enumerate(ways):
        start = (count - drawn) * common
        chances[start : start + len(row)] += row * (math.comb(tied, count - drawn) / draws)
    return chances


def rank_sum_tails(blocks: Sequence[tuple[Floats, Floats]]) -> tuple[float, float]:
    """One-sided p-values of Wilcoxon's test, that our runs are better and that they are worse.

    A block holds our spans and theirs. Runs are ranked within it, and the blocks' sums are added.
    """
    ranked = []
    for ours, theirs in blocks:
        spans = np.concatenate([ours.reshape(-1, 2), theirs.reshape(-1, 2)])
        ranks = np.rint(2 * len(spans) * ranks_among(spans, spans)).astype(np.int64)
        if np.ptp(ranks):
            ranked.append((ranks - ranks.min(), ours.size // 2))
    if not ranked:
        return 1.0, 1.0
    step = np.gcd.reduce(np.concatenate([ranks for ranks, _ in ranked]))
    ranked = [(ranks // step, count) for ranks, count in ranked]
    total = sum(int(ranks[:count].sum()) for ranks, count in ranked)
    if sum(len(ranks) - np.bincount(ranks).max() for ranks, _ in ranked) <= _MOST_RUNS:
        chances = np.ones(1)
        for ranks, count in ranked:
            chances = np.convolve(chances, _sum_chances(ranks, count))
        return float(chances[: total + 1].sum()), float(chances[total:].sum())
    mean = sum(count * ranks.mean() for ranks, count in ranked)
    deviation = math.sqrt(sum(n * (len(r) - n) / len(r) * r.var(ddof=1) for r, n in ranked))
    half = min(np.diff(np.unique(ranks)).min() for ranks, _ in ranked) / 2  # for continuity
    tails = stats.norm.cdf(np.array([total + half - mean, mean + half - total]) / deviation)
    return float(tails[0]), float(tails[1])


def sign_flip_tail(gains: Floats, sampling: Sampling, level: float, rounding: float) -> float:
    """One-sided p-value that the mean of paired `gains` is positive, fine enough for `level`.

    It is the share of the ways to swap runs within pairs that give as large a Student's t. Where
    they are too many to list, it is the share of a seeded sample of them.
    """

    def student(values: Floats) -> Floats:
        return values.mean(axis=0) / (standard_error(values, sampling) + rounding)

    differ, count = np.flatnonzero(gains), max(_FEWEST_FLIPS, math.ceil(10 / level))
    if len(differ) > _MOST_PAIRS:
        return float(stats.norm.sf(student(gains)))
    if 2 ** len(differ) <= count:
        signs = np.array([*itertools.product((1, -1), repeat=len(differ))])
    else:
        signs = np.random.default_rng(0).choice(np.array([1, -1], np.int8), (count, len(differ)))
        signs[0] = 1
    found = []
    for part in np.array_split(signs, 1 + len(signs) * len(gains) // _CELLS_AT_ONCE):
        flipped = np.zeros((len(gains), len(part)))
        flipped[differ] = gains[differ, None] * part.T
        found.append(student(flipped))
    values = np.concatenate(found)
    return float(np.mean(values >= values[0] - 1e-9 * abs(values[0])))


def friedman_tail(ranks: Floats) -> float:
    """The p-value of Friedman's test for `ranks[function, method]`, by permuting each row."""
    methods = ranks.shape[1]
    rows = ranks[np.ptp(ranks, axis=1) > 0] - (methods + 1) / 2
    if len(rows) < 2:
        return 1.0
    observed = (rows.sum(axis=0) ** 2).sum()
    by_chi_squared = float(stats.chi2.sf((methods - 1) * observed / (rows**2).sum(), methods - 1))
    if len(rows) > _MOST_FUNCTIONS:
        return by_chi_squared
    is_listed = math.factorial(methods) ** (len(rows) - 1) <= _SHUFFLES
    sums, rng = rows[:1], np.random.default_rng(0)
    for row in rows[1:]:
        if is_listed:
            sums = (sums[:, None] + [*itertools.permutations(row)]).reshape(-1, methods)
        else:
            sums = sums + rng.permuted(np.tile(row, (_SHUFFLES, 1)), axis=1)
    as_large = np.count_nonzero((sums**2).sum(axis=1) >= observed - 1e-9)
    if is_listed:
        return float(as_large / len(sums))
    sampled = float((as_large + 1) / (len(sums) + 1))
    return sampled if as_large else min(sampled, by_chi_squared)  # beyond the sample's reach
