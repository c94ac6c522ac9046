"""Whether an agent beats its controls and the best baseline."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from metaopt.kernels.arrays import Ints
from metaopt.results.aligned import AlignedResults, ResultsLike
from metaopt.results.intervals import (
    ALPHA,
    Interval,
    allow_for_unseen,
    t_interval,
    unpaired_interval,
)
from metaopt.results.overlap import LABELS
from metaopt.results.ranks import groups_of
from metaopt.results.statistics import LOG_ROUNDING, across_seeds, rank_sums, sign_flip_tail
from metaopt.solvers.method import CONTROLS

KINDS = {
    "random": "random actions",
    "constant": "the best constant action",
    "blind": "its blind schedule",
    "baseline": "the best baseline",
    "other": "the best other method",
}
DECADES, SHARE = "decades", "share"
_SMALLEST_P = 1e-12
_LEAST_GAIN = 0.005  # a smaller one is printed as nothing


@dataclass(frozen=True)
class Finding:
    """The method's `gain` over the rival, within [low, high] at 95%.

    In decades, it is the rival's score less the method's. As a share, it is the chance that a run
    of the method beats a run of the rival on the same problem, less one half.
    """

    method: str
    kind: str  # a key of `KINDS`
    rival: str  # the one of that kind with the best score
    gain: float
    low: float
    high: float
    unit: str = DECADES

    @property
    def outcome(self) -> str:
        return "better" if self.low > 0 else "worse" if self.high < 0 else "not distinguishable"

    def __str__(self) -> str:
        rival = KINDS[self.kind]
        if self.kind not in ("random", "blind"):
            rival += f" ({self.rival.rpartition('/constant-')[2]})"
        return self.against(rival)

    def against(self, rival: str) -> str:
        """In words, with this name for the rival."""
        if not np.isfinite(self.low):
            return f"not distinguishable from {rival}: one run gives no interval, nor do two"
        if self.unit == SHARE:
            wins, low, high = (f"{0.5 + each:z.0%}" for each in (self.gain, self.low, self.high))
            link = "from" if self.outcome == "not distinguishable" else "than"
            size = f"its runs beat theirs {wins} of the time (95% interval {low} to {high})"
            return f"{self.outcome} {link} {rival}: {size}{self._doubt}"
        sign = -1 if self.outcome == "worse" or (self.gain < 0 <= self.high) else 1
        ends = sorted((sign * self.low, sign * self.high))
        size = f"by {abs(self.gain):.2f} decades (95% interval {ends[0]:z.2f} to {ends[1]:z.2f})"
        if self.outcome == "not distinguishable":
            side = "ahead" if sign > 0 else "behind"
            return f"not distinguishable from {rival}: {side} {size}{self._doubt}"
        return f"{self.outcome} than {rival} {size}"

    @property
    def _doubt(self) -> str:
        is_withheld = 0 in (self.low, self.high) and abs(self.gain) >= _LEAST_GAIN
        return "; too few runs differ to rule out chance" * is_withheld


def verdict(results: ResultsLike) -> list[Finding]:
    """Each agent against each kind of rival; without agents, the leader against the rest."""
    aligned = AlignedResults.of(results)
    if agents := aligned.with_role("agent"):
        return [finding for agent in agents for finding in judge(aligned, agent)]
    leader, *rest = aligned.ranked(aligned.groups)
    # The leader too is picked with hindsight.
    return [_against_best(aligned, leader, "other", rest, len(rest) + 1)] if rest else []


def judge(aligned: AlignedResults, agent: str) -> list[Finding]:
    rivals = {role: aligned.with_role(role, agent) for role in CONTROLS}
    shipped = [
        name for name in aligned.with_role("agent") if name != agent and aligned.is_shipped(name)
    ]
    rivals["baseline"] = aligned.with_role("baseline") + shipped
    return [_against_best(aligned, agent, kind, names) for kind, names in rivals.items() if names]


def versus(aligned: AlignedResults, method: str, rival: str) -> Finding:
    """For two methods that were named before any of these runs was seen."""
    return _against_best(aligned, method, "other", [rival])


def p_value(aligned: AlignedResults, method: str, rival: str) -> float:
    """Two-sided: the level at which the interval of their difference just reaches 0."""
    low, high = _SMALLEST_P, 1.0
    while high > 1.001 * low:
        level = math.sqrt(low * high)
        interval = gain_interval(aligned, method, rival, level)
        low, high = (level, high) if interval.low <= 0 <= interval.high else (low, level)
    return high


def _against_best(
    aligned: AlignedResults, method: str, kind: str, rivals: Sequence[str], picked_from: int = 1
) -> Finding:
    """An interval for the gain over whichever rival is truly the best.

    The best on these runs may not be that one. So the lower end is the lowest of all rivals'
    (an intersection-union test), and the upper end has Bonferroni's correction for the pick.
    An end that the permutation test does not bear out is moved to 0.
    """
    gains = {rival: aligned.gains(method, rival) for rival in aligned.ranked(rivals)}
    below, above = ALPHA / picked_from, ALPHA / len(rivals)
    low = min(float(gain_interval(aligned, method, rival, below).low) for rival in gains)
    highs = {r: float(gain_interval(aligned, method, r, above).high) for r in gains}
    high, level = min(highs.values()), ALPHA / max(2, picked_from)
    if low > 0 and not all(_is_ahead(aligned, method, rival, level) for rival in gains):
        low = 0.0
    if not any(highs[r] < 0 and _is_ahead(aligned, r, method, above / 2) for r in gains):
        high = max(high, 0.0)
    best = min(gains, key=lambda rival: round(gains[rival].mean(), 12))
    unit = SHARE if aligned.is_ranked else DECADES
    return Finding(method, kind, best, float(gains[best].mean()), low, high, unit)


def gain_interval(aligned: AlignedResults, method: str, rival: str, alpha: float) -> Interval:
    if aligned.are_paired(method, rival):
        interval = t_interval(aligned.gains(method, rival), aligned.sampling_of(method), alpha)
    else:
        scores = [
            t_interval(aligned.log_errors(name), aligned.sampling_of(name), alpha)
            for name in (rival, method)
        ]
        interval = unpaired_interval(*scores)
    if aligned.is_ranked:
        return allow_for_unseen(interval, aligned.problems, -0.5, 0.5)
    if interval.high - interval.low >= _LEAST_GAIN:
        return interval
    # The runs are tied, and so show no spread. Others might have ended the other way round.
    size = abs(float(interval.mean))
    _, low, high = allow_for_unseen(interval, aligned.problems, -size, size)
    return Interval(interval.mean, np.minimum(low, interval.low), np.maximum(high, interval.high))


def _is_ahead(aligned: AlignedResults, method: str, rival: str, level: float) -> bool:
    """Whether the lead is more than rounding, and passes a one-sided permutation test.

    Student's interval alone is too sure of a few runs that happen to agree, as runs that end in
    the same local optimum do.
    """
    gains = aligned.gains(method, rival).mean(axis=0)
    if gains.mean() < _LEAST_GAIN or across_seeds(aligned, method, rival) > ALPHA:
        return False
    gains[np.abs(gains) < (1e-12 if aligned.is_ranked else LOG_ROUNDING)] = 0
    if aligned.are_paired(method, rival) and 0.5 ** np.count_nonzero(gains) <= level:
        return sign_flip_tail(gains, aligned.sampling_of(method), level, LOG_ROUNDING) <= level
    # Without pairs, or with too few that differ, each run meets all others on its problem.
    ours, theirs = aligned.run_spans(method), aligned.run_spans(rival)
    return bool(rank_sums(ours, theirs, groups_of(aligned.problems))[0] <= level)


def cases_by_overlap(aligned: AlignedResults, agent: str) -> dict[str, Ints]:
    """The cases under each label that occurs."""
    codes = aligned.results.exposure[aligned.groups[agent].rows].min(axis=0)
    labels = dict(enumerate(LABELS)) | {-1: "problems of unknown novelty"}
    return {labels[code]: np.flatnonzero(codes == code) for code in np.unique(codes).tolist()}
