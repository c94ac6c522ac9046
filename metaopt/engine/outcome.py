"""What finished runs leave behind."""

from dataclasses import dataclass

import numpy as np

from metaopt.kernels.arrays import Floats, Ints
from metaopt.objectives.problem import TARGET_ERROR


@dataclass(frozen=True)
class Outcome:
    """One row per run."""

    evaluations: Ints
    best: Floats
    optimum: Floats  # NaN if unknown
    curves: Floats  # the best value at each of `curve_marks(budget)`
    hits: Ints  # the evaluation that first reached each of `TARGETS`; 0 if none did

    @property
    def error(self) -> Floats:
        return error_of(self.best, self.optimum)


def error_of(values: Floats, optimum: Floats) -> Floats:
    """The distance above the optimum; rounding can put a value just below it."""
    return np.maximum(values - optimum, 0.0)


def excess(values: Floats, reference: Floats) -> Floats:
    """How far values lie above the reference. +inf never reaches it, even if it is +inf too."""
    with np.errstate(invalid="ignore", over="ignore"):
        return np.where(values == np.inf, np.inf, np.fmax(values - reference, 0.0))


def log_error(errors: Floats) -> Floats:
    """log10 of the error, floored at the target. Its mean over runs is the score."""
    return np.log10(np.maximum(errors, TARGET_ERROR))
