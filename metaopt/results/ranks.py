"""Which of two runs ended better, allowing for rounding, and the ranks that follow.

A run's *span* is its final figure less and plus its rounding, on a last axis of two. Runs whose
spans overlap are tied. Ties need not be transitive, so a rank counts the runs that are clearly
better and clearly worse (Gehan, Biometrika 52, 1965). With exact ties that is the usual midrank.
"""

import numpy as np

from metaopt.kernels.arrays import Flags, Floats, Ints, Records
from metaopt.objectives.problem import TARGET_ERROR
from metaopt.results.runs_csv import PROBLEM_COLUMNS, number_rows

ERROR_ROUNDING = 0.005  # relative; tables, ours and others', print errors to three digits
_VALUE_ROUNDING = 1e-12  # relative; a value may have any offset, so only arithmetic's own counts
_LARGEST = 1e300
_FEWEST_DIGITS, _MOST_DIGITS = 3, 12  # of a value that looks rounded


def spans_of(figures: Floats, are_errors: Flags | bool) -> Floats:
    """For errors above a known optimum, or else for values of the objective itself."""
    figures = np.clip(figures, np.where(are_errors, TARGET_ERROR, -_LARGEST), _LARGEST)
    half = np.abs(figures) * np.where(are_errors, ERROR_ROUNDING / 2, _VALUE_ROUNDING)
    return np.stack([figures - half, figures + half], axis=-1)


def groups_of(labels: Ints) -> list[Ints]:
    """The positions of each label."""
    order = np.argsort(labels, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)


def _last_digits(values: Floats) -> Floats:
    """What each value's last digit stands for, if all look rounded as in 0.995; else 0."""
    for digits in range(_FEWEST_DIGITS - 1, _MOST_DIGITS + 1):
        if all(float(f"{each:.{digits}g}") == each for each in values.tolist()):
            if digits < _FEWEST_DIGITS:  # such as 5.0, which runs do reach exactly
                break
            powers = np.floor(np.log10(np.abs(values).clip(1 / _LARGEST, _LARGEST)))
            return np.minimum(10 ** (powers + 1 - digits), 1.0)  # whole numbers may be counts
    return np.zeros(len(values))


def run_spans(runs: Records, best_seen: Flags, curves: Floats) -> Floats:
    """Without an optimum runs go by their best values, so no other run has a say."""
    spans = spans_of(np.where(best_seen, runs["best"], runs["error"]), ~best_seen)
    # Runs without a curve were read from text, which may have dropped digits.
    if len(read := np.flatnonzero(best_seen & np.isnan(curves[:, -1]))):
        for group in groups_of(number_rows(runs[read], ("method", *PROBLEM_COLUMNS))):
            rows = read[group]
            spans[rows] += np.outer(_last_digits(runs["best"][rows]), [-0.499, 0.499])
    return spans


def ranks_among(spans: Floats, field: Floats) -> Floats:
    """The share of the `field` that is better than each span, ties as half."""
    lows, highs = np.sort(field.reshape(-1, 2), axis=0).T
    better = np.searchsorted(highs, spans[..., 0], "left")
    return (better + np.searchsorted(lows, spans[..., 1], "right")) / (2 * len(lows))


def ranks_by_problem(spans: Floats, problems: Ints) -> Floats:
    """Each run's rank among all on its problem, for `spans[..., case, :]`."""
    ranks = np.empty(spans.shape[:-1])
    for cases in groups_of(problems):
        ranks[..., cases] = ranks_among(spans[..., cases, :], spans[..., cases, :])
    return ranks


def run_ranks(runs: Records, spans: Floats) -> Floats:
    return ranks_by_problem(spans, number_rows(runs, PROBLEM_COLUMNS))
