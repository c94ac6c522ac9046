"""Rank tests and measures of performance."""

import itertools
import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from metaopt.engine.outcome import log_error
from metaopt.evaluation.intervals import ALPHA
from metaopt.evaluation.study import Study
from metaopt.kernels.arrays import Floats, Ints
from metaopt.objectives.problem import TARGET_ERROR

_AOCC_RANGE = (-8.0, 2.0)  # of log10 error


def success_rate(errors: Floats) -> float:
    return float(np.mean(errors <= TARGET_ERROR))


def expected_running_time(errors: Floats, evaluations: Floats) -> float:
    """All evaluations spent, divided by the number of runs that reached the target."""
    successes = np.count_nonzero(errors <= TARGET_ERROR)
    return float(evaluations.sum(dtype=float) / successes) if successes else math.inf


def area_over_curve(curves: Floats, marks: Ints) -> Floats:
    """Each run's AOCC: 1 if solved at once, 0 if never below 1e2. A value holds until the next."""
    low, high = _AOCC_RANGE
    heights = (high - np.clip(log_error(curves), low, high)) / (high - low)
    return heights @ np.diff(marks, append=marks[-1] + 1) / marks[-1]


def mean_area_over_curve(study: Study, name: str) -> float:
    """NaN if some run has no curve."""
    return float(area_over_curve(study.curves(name), study.results.marks).mean())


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

    @property
    def outcome(self) -> str:
        return "tie" if self.adjusted >= ALPHA else "win" if self.effect > 0.5 else "loss"


def rank_tests(study: Study, method: str, rival: str) -> dict[str, RankTest]:
    """A two-sided rank-sum test on each function, over all training seeds' runs."""
    own, other = study.logs(method), study.logs(rival)
    p_values, effects = [], []
    for cases in study.functions.values():
        ours, theirs = own[:, cases].ravel(), other[:, cases].ravel()
        test = stats.mannwhitneyu(theirs, ours)
        p_values.append(1.0 if math.isnan(test.pvalue) else float(test.pvalue))  # NaN: all tied
        effects.append(float(test.statistic) / (len(ours) * len(theirs)))
    tests = map(RankTest, p_values, holm(p_values).tolist(), effects)
    return dict(zip(study.functions, tests, strict=True))


def function_scores(study: Study, names: list[str]) -> Floats:
    """By function, then method."""
    logs = [study.logs(name) for name in names]
    return np.array([[each[:, part].mean() for each in logs] for part in study.functions.values()])


def function_standings(study: Study, names: list[str]) -> Floats:
    """What methods are ranked by: the score, or without an optimum their runs' mean rank.

    There the score would hand many decades to the one run that set the best value.
    """
    standings, logs = function_scores(study, names), [study.logs(name) for name in names]
    for row, cases in enumerate(study.functions.values()):
        if study.best_seen[cases].any():
            standings[row] = _mean_ranks_of_runs(
                [each[:, cases] for each in logs], study.cases["instance"][cases]
            )
    return standings


def _mean_ranks_of_runs(logs: list[Floats], instances: Ints) -> Floats:
    """Each method's share of runs on the same instance that are better, ties as half."""
    shares = np.zeros(len(logs))
    for instance in np.unique(instances):
        own = [np.sort(each[:, instances == instance], axis=None) for each in logs]
        for method, rival in itertools.product(range(len(own)), repeat=2):
            places = [np.searchsorted(own[rival], own[method], side) for side in ("left", "right")]
            shares[method] += np.mean(places) / len(own[rival])
    return shares


@dataclass(frozen=True)
class Friedman:
    mean_ranks: Floats  # 1 is the best
    p_value: float  # NaN with fewer than 3 methods or 2 functions
    critical_difference: float  # Nemenyi's


def ranks_by_function(scores: Floats) -> Floats:
    return stats.rankdata(scores.round(12), axis=1)  # rounding must not break a tie


def friedman(scores: Floats) -> Friedman:
    """For `scores[function, method]`, as in Demšar, JMLR 7, 2006."""
    functions, methods = scores.shape
    ranks = ranks_by_function(scores)
    p_value = difference = math.nan
    if methods > 2 and functions > 1:
        p_value = stats.friedmanchisquare(*ranks.T).pvalue if np.ptp(ranks) else 1.0
    if methods > 1:
        quantile = stats.studentized_range.ppf(1 - ALPHA, methods, math.inf) / math.sqrt(2)
        difference = quantile * math.sqrt(methods * (methods + 1) / (6 * functions))
    return Friedman(ranks.mean(axis=0), float(p_value), float(difference))


def per_function_best(study: Study, names: list[str]) -> tuple[list[str], float]:
    """The best of `names` on each function, and the score of always picking it."""
    scores = function_scores(study, names)
    sizes = [len(cases) for cases in study.functions.values()]
    winners = [names[column] for column in scores.argmin(axis=1)]
    return winners, float(np.average(scores.min(axis=1), weights=sizes))
