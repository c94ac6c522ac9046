"""PB2's choice of new values (Parker-Holder et al., arXiv:2002.02518).

Each member's round is one observation: its gain in fitness per step, at its time, starting fitness
and values. The latest 1,000 are kept, and a time-varying Gaussian process is fitted to them by
marginal likelihood. From 200 observations on, it uses the likeliest window of recent ones.

The new values maximise μ + √β·σ² at the donor's time and fitness, where
β = 0.2 + max(0, ln(0.4·observations)). As in Ray Tune that is the variance, and not σ. Log ranges
are modelled by their logarithm, and lists by position. A failed round counts as the worst gain yet.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import linalg, optimize
from scipy.spatial.distance import cdist

from metaopt.kernels.arrays import Floats

# The variance v, the length ℓ, the forgetting ω, and the noise's variance.
_FIRST = np.array([1.0, 1.0, 0.1, 0.1])
_BOUNDS = np.log([[1e-5, 1e5], [1e-5, 1e5], [1e-5, 0.5], [1e-4, 10.0]])

MOST_GAINS = 1_000
_SHORTEST_WINDOW, _WINDOW_STEP = 200, 10
_STARTS, _EVALUATIONS = 10, 200


class Bandit:
    """Makes one round's choices.

    A row of `gains` is a member's round: the steps at its end, the fitness at its start, the
    values on the unit scale, and the gain in fitness per step.
    """

    def __init__(self, gains: Sequence[Sequence[float]]) -> None:
        self._gains = rows = np.array(gains)
        process = GaussianProcess.fit(*_scaled(rows[-_SHORTEST_WINDOW:]))

        # One fit serves to compare all windows: a fit of each would take minutes.
        def likelihood(size: int) -> float:
            return GaussianProcess(*_scaled(rows[-size:]), process.parameters).log_likelihood()

        sizes = range(_SHORTEST_WINDOW, len(rows) + 1, _WINDOW_STEP)
        if (size := max(sizes, key=likelihood, default=0)) > _SHORTEST_WINDOW:
            process = GaussianProcess.fit(*_scaled(rows[-size:]))
        self._process = self._with_pending = process

    def choose(self, row: int, rng: np.random.Generator) -> Floats:
        """Values on the unit scale, for the time and fitness of this row of the gains."""
        points = self._process.points
        context = points[max(row - len(self._gains), -len(points)), :2]
        weight = math.sqrt(0.2 + max(0.0, math.log(0.4 * len(points))))

        def cost(shares: Floats) -> tuple[float, Floats]:
            point = np.concatenate([context, shares])
            mean, mean_slope = self._process.mean(point)
            variance, variance_slope = self._with_pending.variance(point)  # as in Ray Tune, not σ
            return -mean - weight * variance, -(mean_slope + weight * variance_slope)[1:]

        starts = rng.random((_STARTS, points.shape[1] - 2))
        limits = {"bounds": [(0, 1)] * starts.shape[1], "options": {"maxfun": _EVALUATIONS}}
        found = [optimize.minimize(cost, x, jac=True, method="L-BFGS-B", **limits) for x in starts]
        best = min(found, key=lambda each: each.fun).x
        # The next choice of this round takes this one as explored.
        pending = self._with_pending
        self._with_pending = replace(
            pending,
            points=np.vstack([pending.points, [*context, *best]]),
            targets=np.append(pending.targets, 0.0),
        )
        return best


@dataclass(frozen=True)
class GaussianProcess:
    """k = v·exp(−‖x − x′‖²/ℓ)·(1 − ω)^(|t − t′|/2). A point is its time t, then x."""

    points: Floats
    targets: Floats
    parameters: Floats

    @classmethod
    def fit(cls, points: Floats, targets: Floats) -> "GaussianProcess":
        """With the parameters of the highest marginal likelihood."""

        def cost(logs: Floats) -> tuple[float, Floats]:
            process = cls(points, targets, np.exp(logs))
            return -process.log_likelihood(), -process.log_likelihood_gradient()

        best = optimize.minimize(cost, np.log(_FIRST), jac=True, method="L-BFGS-B", bounds=_BOUNDS)
        return cls(points, targets, np.exp(best.x))

    def log_likelihood(self) -> float:
        fit, volume = self.targets @ self._weights, np.log(np.diag(self._factor[0])).sum()
        return float(-0.5 * fit - volume - 0.5 * len(self.targets) * math.log(2 * math.pi))

    def log_likelihood_gradient(self) -> Floats:
        """By the logs of the parameters."""
        _, length, forgetting, noise = self.parameters
        kernel, squares, lags = self._kernel(self.points)
        surprise = 0.5 * (np.outer(self._weights, self._weights) - self._inverse)
        slopes = 1.0, squares / length, -lags / 2 * forgetting / (1 - forgetting)
        return np.array(
            [*(np.sum(surprise * kernel * s) for s in slopes), noise * surprise.trace()]
        )

    def mean(self, point: Floats) -> tuple[float, Floats]:
        """With its gradient by x."""
        kernel, slopes = self._kernel_at(point)
        return float(kernel @ self._weights), self._weights @ slopes

    def variance(self, point: Floats) -> tuple[float, Floats]:
        """Without the noise, and with its gradient by x."""
        kernel, slopes = self._kernel_at(point)
        solved = self._inverse @ kernel
        return self.parameters[0] - kernel @ solved, -2 * solved @ slopes

    def _kernel(self, others: Floats) -> tuple[Floats, Floats, Floats]:
        """With the squared distances and the lags in time."""
        variance, length, forgetting, _ = self.parameters
        squares = cdist(others[:, 1:], self.points[:, 1:], "sqeuclidean")
        lags = np.abs(others[:, :1] - self.points[:, 0])
        return variance * np.exp(-squares / length) * (1 - forgetting) ** (lags / 2), squares, lags

    def _kernel_at(self, point: Floats) -> tuple[Floats, Floats]:
        kernel = self._kernel(point[None])[0][0]
        return kernel, -2 / self.parameters[1] * kernel[:, None] * (point - self.points)[:, 1:]

    @cached_property
    def _factor(self) -> tuple[Floats, bool]:
        noise = self.parameters[3] * np.eye(len(self.points))
        return linalg.cho_factor(self._kernel(self.points)[0] + noise, lower=True)

    @cached_property
    def _weights(self) -> Floats:
        return linalg.cho_solve(self._factor, self.targets)

    @cached_property
    def _inverse(self) -> Floats:
        return linalg.cho_solve(self._factor, np.eye(len(self.points)))


def _scaled(gains: Floats) -> tuple[Floats, Floats]:
    """Points whose time and fitness span [0, 1], and standardised targets."""
    points, targets = gains[:, :-1].copy(), gains[:, -1]
    points[:, :2] -= points[:, :2].min(axis=0)
    points[:, :2] /= np.where((spans := points[:, :2].max(axis=0)) > 0, spans, 1.0)
    return points, ((targets - targets.mean()) / (targets.std() or 1.0)).clip(-2, 2)
