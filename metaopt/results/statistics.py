"""Rank tests and measures of performance."""

import functools
import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from metaopt.engine.ledger import log_error
from metaopt.kernels.arrays import Floats, Ints
from metaopt.objectives.problem import TARGET_ERROR
from metaopt.results.aligned import AlignedResults
from metaopt.results.intervals import ALPHA, Sampling
from metaopt.results.permutation import friedman_tail, rank_sum_tails, sign_flip_tail
from metaopt.results.ranks import ERROR_ROUNDING, groups_of, ranks_among

LOG_ROUNDING = math.log10(1 + ERROR_ROUNDING)  # in decades
_FEWEST_FOR_SIGNS = 6  # training seeds; with fewer, a permutation test cannot reach 5%
_AOCC_RANGE = (-8.0, 2.0)  # of log10 error


def success_rate(errors: Floats) -> float:
    return float(np.mean(errors <= TARGET_ERROR)) if errors.size else math.nan


def expected_running_time(errors: Floats, evaluations: Floats) -> float:
    """All evaluations spent, divided by the number of runs that reached the target."""
    if not errors.size:
        return math.nan
    successes = np.count_nonzero(errors <= TARGET_ERROR)
    return float(evaluations.sum(dtype=float) / successes) if successes else math.inf


def area_over_curve(curves: Floats, marks: Ints) -> Floats:
    """Each run's AOCC: 1 if solved at once, 0 if never below 1e2. A value holds until the next."""
    low, high = _AOCC_RANGE
    heights = (high - np.clip(log_error(curves), low, high)) / (high - low)
    return heights @ np.diff(marks, append=marks[-1] + 1) / marks[-1]


def mean_area_over_curve(aligned: AlignedResults, name: str) -> float:
    """NaN if some run has no curve, or if there are no runs."""
    areas = area_over_curve(aligned.curves(name), aligned.results.marks)
    return float(areas.mean()) if areas.size else math.nan


def holm(p_values: ArrayLike) -> Floats:
    """Holm's step-down adjustment."""
    p_values = np.asarray(p_values)
    order, adjusted = np.argsort(p_values), np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1.0)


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


def rank_sums(own: Floats, other: Floats, blocks: list[Ints]) -> Floats:
    """One-sided p-values that our spans are better and worse, on blocks of cases.

    Each training seed is tested alone, and the p-values are averaged. The seeds share their runs'
    random numbers, so pooling them could count one lucky run several times.
    """
    pairs = zip(*np.broadcast_arrays(own, other), strict=True)
    return np.mean([rank_sum_tails([(a[k], b[k]) for k in blocks]) for a, b in pairs], axis=0)


def across_seeds(aligned: AlignedResults, *pair: str) -> float:
    """The two-sided p-value that a difference holds for other training seeds; 0 for one seed."""
    method, rival = sorted(pair, key=lambda name: -len(aligned.groups[name].members))
    gains = aligned.gains(method, rival).mean(axis=1)
    if np.ptp(gains) == 0:
        return 0.0
    seeds, student = len(gains), abs(gains.mean()) / stats.sem(gains)
    if not aligned.is_ranked or seeds < _FEWEST_FOR_SIGNS:
        # Seeds that differ widely and all beat the rival have ranks whose t is √(3n + 3), however
        # near the rival is. Two degrees of freedom refuse that.
        return 2 * float(stats.t.sf(student, min(seeds - 1, 2 if aligned.is_ranked else seeds)))
    own, other, leads = aligned.run_spans(method), aligned.run_spans(rival), np.zeros(seeds)
    for cases in groups_of(aligned.problems):
        leads += (0.5 - ranks_among(own[:, cases], other[:, cases])).sum(axis=1)
    sampling = Sampling.of(np.zeros(seeds, int), np.arange(seeds))
    return min(1.0, 2 * sign_flip_tail(leads * np.sign(gains.mean()), sampling, ALPHA / 2, 1e-12))


def rank_tests(
    aligned: AlignedResults, method: str, rival: str, level: float = ALPHA
) -> dict[str, RankTest]:
    """A two-sided rank-sum test on each function."""
    own, other = aligned.run_spans(method), aligned.run_spans(rival)
    p_values, effects, floors = [], [], []
    for cases in aligned.functions.values():
        # Without an optimum, values on different instances have nothing in common.
        parts = groups_of(aligned.problems[cases] * aligned.best_seen[cases].any())
        blocks = [cases[part] for part in parts]
        p_values.append(min(1.0, 2 * rank_sums(own, other, blocks).min()))
        beaten = [ranks_among(other[:, block], own[:, block]).ravel() for block in blocks]
        effects.append(float(np.concatenate(beaten).mean()))
        floors.append(across_seeds(aligned.on(cases), method, rival) if len(own) > 1 else 0.0)
    plain, adjusted = np.maximum(np.array([p_values, holm(p_values)]), floors).tolist()
    figures = zip(aligned.functions, plain, adjusted, effects, strict=True)
    return {function: RankTest(p, holms, effect, level) for function, p, holms, effect in figures}


def function_scores(aligned: AlignedResults, names: list[str]) -> Floats:
    """By function, then method."""
    runs = [aligned.run_scores(name) for name in names]
    return np.array(
        [[each[:, part].mean() for each in runs] for part in aligned.functions.values()]
    )


def function_standings(aligned: AlignedResults, names: list[str]) -> Floats:
    """What methods are ranked by: their mean log error, or without an optimum their runs' rank."""
    runs = [aligned.logs(name) for name in names]
    if aligned.is_ranked:
        pairs = zip(aligned.ranks_of(names), runs, strict=True)
        runs = [np.where(aligned.best_seen, ranks, logs) for ranks, logs in pairs]
    return np.array(
        [[each[:, part].mean() for each in runs] for part in aligned.functions.values()]
    )


@dataclass(frozen=True)
class Friedman:
    mean_ranks: Floats  # 1 is the best
    p_value: float  # NaN with fewer than 2 methods or 2 functions
    critical_difference: float  # Nemenyi's


def ranks_by_function(scores: Floats) -> Floats:
    """From 1 up, for `scores[function, method]`. Scores that agree within rounding are tied."""
    spans = scores[..., None] + np.array([-0.5, 0.5]) * LOG_ROUNDING
    shares = np.array([ranks_among(row, row) for row in spans])
    return np.rint(2 * scores.shape[1] * shares + 1) / 2


@functools.cache
def _nemenyi_quantile(methods: int) -> float:
    return float(stats.studentized_range.ppf(1 - ALPHA, methods, math.inf)) / math.sqrt(2)


def friedman(scores: Floats) -> Friedman:
    """For `scores[function, method]`, as in Demšar, JMLR 7, 2006."""
    functions, methods = scores.shape
    ranks = ranks_by_function(scores)
    p_value = difference = math.nan
    if methods > 1 and functions > 1:
        p_value = friedman_tail(ranks)
    if methods > 1:
        difference = _nemenyi_quantile(methods) * math.sqrt(
            methods * (methods + 1) / (6 * functions)
        )
    return Friedman(ranks.mean(axis=0), float(p_value), float(difference))


def per_function_best(aligned: AlignedResults, names: list[str]) -> tuple[list[str], float]:
    """The best of `names` on each function, and the score of always picking it."""
    scores = function_scores(aligned, names)
    sizes = [len(cases) for cases in aligned.functions.values()]
    winners = [names[column] for column in scores.argmin(axis=1)]
    return winners, float(np.average(scores.min(axis=1), weights=sizes))
