"""Confidence intervals for a mean over cases and training seeds.

The functions are taken as given. What is sampled is a function's instances, or its runs if it has
only one instance, and the training seeds.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, ndtri, stdtrit

from metaopt.kernels.arrays import Floats, Ints

ALPHA = 0.05
_RESAMPLES = 2_000
_FEWEST_CASES = 3  # two runs end in the same local optimum too often to show a spread


class Interval(NamedTuple):
    mean: Floats
    low: Floats
    high: Floats


def _starts(labels: Ints) -> Ints:
    return np.flatnonzero(np.diff(labels, prepend=-1))


@dataclass(frozen=True)
class Sampling:
    """Cases grouped into independent units, and units into strata."""

    starts: Ints  # each unit's first case
    sizes: Ints  # its number of cases
    strata: list[Ints]  # each stratum's units

    @classmethod
    def of(cls, functions: Ints, instances: Ints) -> "Sampling":
        """Cases must be sorted by function, then instance."""
        is_first = np.diff(functions, prepend=-1) != 0
        is_start = is_first | (np.diff(instances, prepend=-1) != 0)
        block = np.cumsum(is_first) - 1
        is_start |= (np.bincount(block, is_start) == 1)[block]
        starts = np.flatnonzero(is_start)
        strata = np.split(np.arange(len(starts)), _starts(block[starts])[1:])
        # One run shows no spread. Pooling such functions overstates it, which is the safe side.
        lone = [units for units in strata if len(units) == 1]
        strata = [units for units in strata if len(units) > 1]
        if len(lone) == 1 and strata:
            lone.append(strata.pop())
        strata += [np.concatenate(lone)] if lone else []
        return cls(starts, np.diff(starts, append=len(functions)), strata)

    def totals(self, values: Floats) -> Floats:
        """Sum the first axis, of cases, within each unit."""
        return np.add.reduceat(values, self.starts, axis=0)

    def draw(self, rng: np.random.Generator, resamples: int) -> Floats:
        """Bootstrap weights of the units, a row per resample.

        Drawing n − 1 of a stratum's n units (Rao and Wu) keeps small strata from seeming too sure.
        """
        weights = np.ones((resamples, len(self.starts)))
        for units in self.strata:
            if (count := len(units)) > 1:
                picks = rng.multinomial(count - 1, np.full(count, 1 / count), resamples)
                weights[:, units] = picks * count / (count - 1)
        return weights


def _variance(values: Floats, sampling: Sampling) -> tuple[Floats, Floats]:
    """The variance of a mean over cases, and Welch and Satterthwaite's degrees of freedom."""
    totals, variances, freedoms = sampling.totals(values), [], []
    for units in sampling.strata:
        shares = sampling.sizes[units] / sampling.sizes[units].sum()
        residuals = totals[units] - np.multiply.outer(shares, totals[units].sum(axis=0))
        variances.append((residuals**2).sum(axis=0) * len(units) / (len(units) - 1))
        freedoms.append(len(units) - 1)
    variance = np.sum(variances, axis=0)
    parts = np.array(variances) / np.maximum(variance, 1e-300)
    return variance / len(values) ** 2, 1 / np.maximum((parts.T**2 / freedoms).T.sum(axis=0), 1e-9)


def standard_error(values: Floats, sampling: Sampling) -> Floats:
    return np.sqrt(_variance(values, sampling)[0])


def _margins(values: Floats, sampling: Sampling, alpha: float) -> tuple[Floats, Floats]:
    """Student's margin of error, and the standard error."""
    parts = [_variance(values.mean(axis=0), sampling)]
    if (seeds := len(values)) > 1:
        # Seeds keep their own quantile (Banerjee). Welch's would trust two that happen to agree.
        parts.append((values.mean(axis=1).var(axis=0, ddof=1) / seeds, np.array(seeds - 1.0)))
    squares = sum(stdtrit(freedom, 1 - alpha / 2) ** 2 * variance for variance, freedom in parts)
    return np.sqrt(squares), np.sqrt(sum(variance for variance, _ in parts))


def t_interval(values: Floats, sampling: Sampling, alpha: float = ALPHA) -> Interval:
    """Student's interval, for `values[training seed, case, ...]`."""
    mean = values.mean(axis=(0, 1))
    half = _margins(values, sampling, alpha)[0] if values.shape[1] >= _FEWEST_CASES else np.inf
    return Interval(mean, mean - half, mean + half)


def unpaired_interval(first: Interval, second: Interval) -> Interval:
    """For the first mean less the second, of independent samples. Each keeps its quantile."""
    mean, half = first.mean - second.mean, np.hypot(*(e.high - e.mean for e in (first, second)))
    return Interval(mean, mean - half, mean + half)


def small_sample_factor(values: Floats, sampling: Sampling) -> float:
    """Student's quantile over the normal one: how much too narrow a percentile interval is."""
    margin, error = _margins(values, sampling, ALPHA)
    return float(margin / error / ndtri(1 - ALPHA / 2)) if error else 1.0


def unseen_share(trials: float) -> float:
    """The largest share of outcomes that so many trials could all have missed."""
    return 1 - (ALPHA / 2) ** (1 / trials)


def allow_for_unseen(interval: Interval, problems: Ints, least: float, most: float) -> Interval:
    """Widens an interval for a figure in [least, most], so that runs which agree give no certainty.

    Two methods' n runs on a problem can end in C(2n, n) orders, which count as log2 of that trials.
    """
    mean, low, high = interval
    if not np.isfinite(low).all():
        return interval
    runs = np.bincount(problems)
    share = unseen_share((gammaln(2 * runs + 1) - 2 * gammaln(runs + 1)).sum() / np.log(2))
    low = np.minimum(low, mean + share * (least - mean)).clip(min=least)
    return Interval(mean, low, np.maximum(high, mean + share * (most - mean)).clip(max=most))


def bootstrap_intervals(samples: list[Floats], sampling: Sampling) -> list[Interval]:
    """Stratified percentile intervals, one for each `values[training seed, case]`."""
    if sampling.sizes.sum() < _FEWEST_CASES:
        return [t_interval(values, sampling) for values in samples]
    rng = np.random.default_rng(0)
    totals = np.column_stack([sampling.totals(values.mean(axis=0)) for values in samples])
    means = []
    for _ in range(_RESAMPLES // 100):  # in parts, to bound the memory
        weights = sampling.draw(rng, 100)
        means.append(weights @ totals / (weights @ sampling.sizes)[:, None])
    intervals = []
    for values, resampled in zip(samples, np.concatenate(means).T, strict=True):
        mean, by_seed = values.mean(), values.mean(axis=1)
        shifts = resampled - mean
        if len(by_seed) > 1:
            # Resampling a handful of seeds could never leave their range, so draw normal numbers.
            error = by_seed.std(ddof=1) / np.sqrt(len(by_seed))
            shifts += np.random.default_rng(1).normal(0, error, _RESAMPLES)
        ends = np.quantile(shifts, [ALPHA / 2, 1 - ALPHA / 2])
        intervals.append(Interval(mean, *(mean + ends * small_sample_factor(values, sampling))))
    return intervals
