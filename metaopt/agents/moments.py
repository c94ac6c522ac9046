"""The mean/std filter."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from metaopt.kernels.arrays import Floats

_FLOOR, _LIMIT = 1e-6, 10.0


class RunningMoments(nn.Module):
    """The mean and deviation of all rows that it has been shown. It is frozen between showings.

    The figures stay in NumPy and in float64 wherever the network moves, but are saved with it.
    """

    def __init__(self, size: int) -> None:
        super().__init__()
        self._figures = np.zeros((3, size))  # the count, the mean, the sum of squared deviations

    def include(self, rows: NDArray[Any]) -> None:
        """Welford's update, for many rows at once."""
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

    def forward(self, rows: NDArray[Any]) -> NDArray[Any]:
        """Standardised and clipped; unchanged by a filter that was never shown anything."""
        return self.standardise(rows).clip(-_LIMIT, _LIMIT) if self._figures[0].any() else rows

    def get_extra_state(self) -> Tensor:
        return torch.tensor(self._figures, device="cpu")

    def set_extra_state(self, state: Tensor) -> None:
        self._figures[:] = state.numpy()
