"""COCO's measures by running time (Hansen et al., IEEE TEVC 26, 2022).

They need neither equal budgets nor the same instances, so they use every run to its end.
"""

import math
from typing import NamedTuple

import numpy as np

from metaopt.engine.ledger import TARGETS
from metaopt.kernels.arrays import Floats, Ints
from metaopt.results.aligned import AlignedResults, target_count
from metaopt.results.results import Results

TABLE_TARGETS = (1e1, 1e0, 1e-1, 1e-2, 1e-3, 1e-5, 1e-7, 1e-8)  # COCO's seven, and the last
_COLUMNS = [int(np.abs(np.log(TARGETS / each)).argmin()) for each in TABLE_TARGETS]
_FEWEST_SIMULATED = 100  # running times for each function and target


class Runtimes(NamedTuple):
    """A method's runs on one function."""

    hits: Floats  # by run and target: +inf if it was never reached, and NaN if nothing says when
    spent: Ints
    dim: int
    budget: int

    @classmethod
    def of(cls, results: Results, rows: Ints) -> "Runtimes":
        runs, samples = results.runs[rows], results.best_sample[rows]
        hits = np.where(results.hits[rows] > 0, results.hits[rows], np.inf)
        is_reached = np.fmin(samples, runs["error"])[:, None] <= TARGETS
        hits[np.isnan(results.curves[rows, -1:]) & is_reached] = np.nan
        # Without a curve, a run that reached the last target is taken to have ended there.
        is_dated = np.isnan(hits[:, -1]) & np.isnan(samples)
        hits[is_dated, -1] = runs["evaluations"][is_dated]
        dim, budget = int(runs["dim"][0]), int(runs["budget"].max())
        return cls(hits, runs["evaluations"], dim, budget)

    def expected(self) -> Floats:
        """The ERT to each of `TABLE_TARGETS`: all evaluations until then, for each success."""
        hits = self.hits[:, _COLUMNS]
        with np.errstate(divide="ignore"):
            spent = np.minimum(hits, self.spent[:, None]).sum(axis=0)
            return spent / (hits != np.inf).sum(axis=0)

    @property
    def successes(self) -> int:
        return int(np.sum(self.hits[:, -1] != np.inf))

    def share(self, targets: int, within: float = math.inf) -> float:
        """Of the first so many targets. NaN beyond the budget, or if nothing dates the hits."""
        hits = self.hits[:, :targets]
        if within == math.inf:
            return float(np.mean(hits != np.inf))
        is_unknown = np.isnan(hits).any() or (within > self.budget and np.isinf(hits).any())
        return math.nan if is_unknown else float(np.mean(hits <= within))

    def simulated(self, targets: int, longest: float) -> Floats:
        """Running times with restarts: runs are drawn until one succeeds, and their lengths added.

        Each run comes first equally often. So up to the shortest failure, this is the plain data.
        """
        count, rng = len(self.spent), np.random.default_rng(0)
        runs, goals = np.indices((count * math.ceil(_FEWEST_SIMULATED / count), targets))
        runs, goals, hits = runs.ravel() % count, goals.ravel(), self.hits[:, :targets]
        times, lost = np.full(len(runs), np.inf), np.zeros(len(runs))
        going = np.flatnonzero(np.isfinite(hits.min(axis=0)[goals]))
        while len(going):
            times[going] = lost[going] + hits[runs[going], goals[going]]
            lost[going] += self.spent[runs[going]]
            going = going[np.isinf(times[going]) & (lost[going] < longest)]
            runs[going] = rng.integers(count, size=len(going))
        return times


def runtimes(aligned: AlignedResults, name: str) -> dict[str, Runtimes]:
    """By function, for those with a known optimum."""
    every = aligned.all_runs(name)
    return {
        function: Runtimes.of(aligned.whole, every[function])
        for function, cases in aligned.functions.items()
        if function in every and not aligned.best_seen[cases].any()
    }


def restart_shares(aligned: AlignedResults, name: str, per_dim: Floats) -> Floats:
    """The share of targets reached with restarts, within so many evaluations per dimension."""
    shares = []
    for function, each in runtimes(aligned, name).items():
        if (key := ("restarts", name, function, per_dim.tobytes())) not in aligned.memo:
            times = np.sort(each.simulated(target_count(function), per_dim[-1] * each.dim))
            aligned.memo[key] = np.searchsorted(times / each.dim, per_dim, "right") / len(times)
        shares.append(aligned.memo[key])
    return np.mean(shares, axis=0)
