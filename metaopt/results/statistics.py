"""Measures of performance, and tests of whether methods differ.

The tests permute the runs, so they keep their level with few runs and with many ties.
"""

import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import chdtrc, ndtr, stdtr  # scipy.stats would take a second to import

from metaopt.engine.ledger import log_error
from metaopt.kernels.arrays import Floats, Ints
from metaopt.objectives.problem import TARGET_ERROR
from metaopt.results.aligned import AlignedResults
from metaopt.results.intervals import ALPHA, Sampling, standard_error
from metaopt.results.ranks import ERROR_ROUNDING, groups_of, ranks_among

LOG_ROUNDING = math.log10(1 + ERROR_ROUNDING)  # in decades
_FEWEST_FOR_SIGNS = 6  # training seeds; with fewer, a permutation test cannot reach 5%
_AOCC_RANGE = (-8.0, 2.0)  # of log10 error
_MOST_RUNS = 50  # for an exact rank-sum test, apart from each block's largest tie
_MOST_PAIRS, _MOST_FUNCTIONS = 1_000, 100  # beyond these, the usual approximations are close
_FEWEST_FLIPS, _SHUFFLES = 2_048, 10_000
_CELLS_AT_ONCE = 1_000_000


def success_rate(errors: Floats) -> float:
    return float(np.mean(errors <= TARGET_ERROR)) if errors.size else math.nan


def mean_area_over_curve(aligned: AlignedResults, name: str) -> float:
    """NaN if some run has no curve, or if there are no runs."""
    curves, budgets = aligned.curves(name), aligned.cases["budget"]
    areas = np.zeros(curves.shape[:2])
    for budget in np.unique(budgets):
        count, cases = np.searchsorted(aligned.results.marks, budget, "right"), budgets == budget
        areas[:, cases] = area_over_curve(curves[:, cases, :count], aligned.results.marks[:count])
    return float(areas.mean()) if areas.size else math.nan


def area_over_curve(curves: Floats, marks: Ints) -> Floats:
    """Each run's AOCC: 1 if solved at once, 0 if never below 1e2. A value holds until the next."""
    low, high = _AOCC_RANGE
    heights = (high - np.clip(log_error(curves), low, high)) / (high - low)
    return heights @ np.diff(marks, append=marks[-1] + 1) / marks[-1]


def function_scores(aligned: AlignedResults, names: list[str]) -> Floats:
    """By function, then method."""
    return _by_function(aligned, [aligned.run_scores(name) for name in names])


def _by_function(aligned: AlignedResults, runs: list[Floats]) -> Floats:
    return np.array(
        [[each[:, part].mean() for each in runs] for part in aligned.functions.values()]
    )


def per_function_best(aligned: AlignedResults, names: list[str]) -> tuple[list[str], float]:
    """The best of `names` on each function, and the score of always picking it."""
    scores = function_scores(aligned, names)
    sizes = [len(cases) for cases in aligned.functions.values()]
    winners = [names[column] for column in scores.argmin(axis=1)]
    return winners, float(np.average(scores.min(axis=1), weights=sizes))


@dataclass(frozen=True)
class RankTest:
    p_value: float
    adjusted: float  # by Holm's method, over the functions
    effect: float  # Vargha and Delaney's A: the chance that a run beats a rival's, ties as half
    level: float = ALPHA

    @property
    def outcome(self) -> str:
        if self.adjusted >= self.level - 1e-12:  # exact p-values can equal the level
            return "tie"
        return "win" if self.effect > 0.5 else "loss"


def rank_tests(
    aligned: AlignedResults, method: str, rival: str, level: float = ALPHA
) -> dict[str, RankTest]:
    """A two-sided rank-sum test on each function."""
    ours, theirs = aligned.run_spans(method), aligned.run_spans(rival)
    p_values, effects, floors = [], [], []
    for cases in aligned.functions.values():
        # Without an optimum, values on different instances have nothing in common.
        parts = groups_of(aligned.problems[cases] * aligned.best_seen[cases].any())
        blocks = [cases[part] for part in parts]
        p_values.append(min(1.0, 2 * rank_sums(ours, theirs, blocks).min()))
        beaten = [ranks_among(theirs[:, block], ours[:, block]).ravel() for block in blocks]
        effects.append(float(np.concatenate(beaten).mean()))
        floors.append(across_seeds(aligned.on(cases), method, rival) if len(ours) > 1 else 0.0)
    alone, adjusted = np.maximum(np.array([p_values, holm(p_values)]), floors).tolist()
    figures = zip(aligned.functions, alone, adjusted, effects, strict=True)
    return {function: RankTest(p, holms, effect, level) for function, p, holms, effect in figures}


def holm(p_values: ArrayLike) -> Floats:
    """Holm's step-down adjustment."""
    p_values = np.asarray(p_values)
    order, adjusted = np.argsort(p_values), np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1.0)


def rank_sums(ours: Floats, theirs: Floats, blocks: list[Ints]) -> Floats:
    """One-sided p-values that our spans are better and worse, on blocks of cases.

    Each training seed is tested alone, and the p-values are averaged. The seeds share their runs'
    random numbers, so pooling them could count one lucky run several times.
    """
    pairs = zip(*np.broadcast_arrays(ours, theirs), strict=True)
    return np.mean([rank_sum_tails([(a[k], b[k]) for k in blocks]) for a, b in pairs], axis=0)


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
    tails = ndtr(np.array([total + half - mean, mean + half - total]) / deviation)
    return float(tails[0]), float(tails[1])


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


def across_seeds(aligned: AlignedResults, *pair: str) -> float:
    """The two-sided p-value that a difference holds for other training seeds; 0 for one seed."""
    method, rival = sorted(pair, key=lambda name: -len(aligned.groups[name].members))
    gains = aligned.gains(method, rival).mean(axis=1)
    if np.ptp(gains) == 0:
        return 0.0
    seeds = len(gains)
    student = abs(gains.mean()) / gains.std(ddof=1) * math.sqrt(seeds)
    if not aligned.is_ranked or seeds < _FEWEST_FOR_SIGNS:
        # Seeds that differ widely and all beat the rival have ranks whose t is √(3n + 3), however
        # near the rival is. Two degrees of freedom refuse that.
        return 2 * float(stdtr(min(seeds - 1, 2 if aligned.is_ranked else seeds), -student))
    ours, theirs, leads = aligned.run_spans(method), aligned.run_spans(rival), np.zeros(seeds)
    for cases in groups_of(aligned.problems):
        leads += (0.5 - ranks_among(ours[:, cases], theirs[:, cases])).sum(axis=1)
    sampling = Sampling.of(np.zeros(seeds, int), np.arange(seeds))
    return min(1.0, 2 * sign_flip_tail(leads * np.sign(gains.mean()), sampling, ALPHA / 2, 1e-12))


def sign_flip_tail(gains: Floats, sampling: Sampling, level: float, rounding: float) -> float:
    """One-sided p-value that the mean of paired `gains` is positive, fine enough for `level`.

    It is the share of the ways to swap runs within pairs that give as large a Student's t. Where
    they are too many to list, it is the share of a seeded sample of them.
    """

    def student(values: Floats) -> Floats:
        return values.mean(axis=0) / (standard_error(values, sampling) + rounding)

    differ, count = np.flatnonzero(gains), max(_FEWEST_FLIPS, math.ceil(10 / level))
    if len(differ) > _MOST_PAIRS:
        return float(ndtr(-student(gains)))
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


@dataclass(frozen=True)
class Friedman:
    mean_ranks: Floats  # 1 is the best
    p_value: float  # NaN with fewer than 2 methods or 2 functions
    critical_difference: float  # Nemenyi's


def friedman(scores: Floats) -> Friedman:
    """For `scores[function, method]`, as in Demšar, JMLR 7, 2006."""
    functions, methods = scores.shape
    ranks = ranks_by_function(scores)
    if methods < 2:
        return Friedman(ranks.mean(axis=0), math.nan, math.nan)
    p_value = friedman_tail(ranks) if functions > 1 else math.nan
    difference = _nemenyi_quantile(methods) * math.sqrt(methods * (methods + 1) / (6 * functions))
    return Friedman(ranks.mean(axis=0), p_value, difference)


def function_standings(aligned: AlignedResults, names: list[str]) -> Floats:
    """What methods are ranked by: their mean log error, or without an optimum their runs' rank."""
    runs = [aligned.log_errors(name) for name in names]
    if aligned.is_ranked:
        pairs = zip(aligned.ranks_of(names), runs, strict=True)
        runs = [np.where(aligned.best_seen, ranks, logs) for ranks, logs in pairs]
    return _by_function(aligned, runs)


def ranks_by_function(scores: Floats) -> Floats:
    """From 1 up, for `scores[function, method]`. Scores that agree within rounding are tied."""
    spans = scores[..., None] + np.array([-0.5, 0.5]) * LOG_ROUNDING
    shares = np.array([ranks_among(row, row) for row in spans])
    return np.rint(2 * scores.shape[1] * shares + 1) / 2


def friedman_tail(ranks: Floats) -> float:
    """The p-value of Friedman's test for `ranks[function, method]`, by permuting each row."""
    methods = ranks.shape[1]
    rows = ranks[np.ptp(ranks, axis=1) > 0] - (methods + 1) / 2
    if len(rows) < 2:
        return 1.0
    observed = (rows.sum(axis=0) ** 2).sum()
    by_chi_squared = float(chdtrc(methods - 1, (methods - 1) * observed / (rows**2).sum()))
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


@functools.cache
def _nemenyi_quantile(methods: int) -> float:
    """The range of k normal numbers is below q with chance k·∫φ(z)·(Φ(z) − Φ(z − q))^(k − 1) dz."""
    z, step = np.linspace(-10, 10, 401, retstep=True)
    weights, low, high = methods * step * np.exp(-z * z / 2) / math.sqrt(2 * math.pi), 0.0, 20.0
    while high - low > 1e-12:
        q = (low + high) / 2
        is_short = weights @ (ndtr(z) - ndtr(z - q)) ** (methods - 1) < 1 - ALPHA
        low, high = (q, high) if is_short else (low, q)
    return high / math.sqrt(2)
