"""The running mean and deviation that standardise observations. It needs no torch."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from metaopt.kernels.arrays import Floats

_FLOOR, _LIMIT = 1e-6, 10.0


class Moments:
    """The mean and deviation of all rows that it has been shown. It is frozen between showings."""

    def __init__(self, figures: Floats) -> None:
        self._figures = figures  # the count, the mean, the sum of squared deviations

    def include(self, rows: NDArray[Any]) -> None:
        """Welford's update, for many rows at once."""
        rows = rows.reshape(math.prod(rows.shape[:-1]), rows.shape[-1])
        count, mean, squares = self._figures
        count += len(rows)
        before = rows - mean
        mean += before.sum(axis=0) / count
        squares += (before * (rows - mean)).sum(axis=0)

    @property
    def mean(self) -> Floats:
        return self._figures[1]

    @property
    def scale(self) -> Floats:
        """1 for an input that has never varied, such as the dimension: it may vary in use."""
        count, _, squares = self._figures
        deviation = np.sqrt(np.maximum(squares, 0) / np.maximum(count - 1, 1))
        return np.where(deviation > _FLOOR, deviation + _FLOOR, 1.0)

    def standardise(self, rows: NDArray[Any]) -> Floats:
        return (rows - self.mean) / self.scale

    def filtered(self, rows: NDArray[Any]) -> NDArray[Any]:
        """Standardised and clipped; unchanged by a filter that was never shown anything."""
        return self.standardise(rows).clip(-_LIMIT, _LIMIT) if self._figures[0].any() else rows
