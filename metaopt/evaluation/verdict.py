"""Whether an agent beats its controls and the best baseline."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from metaopt.evaluation.exposure import LABELS
from metaopt.evaluation.intervals import ALPHA, t_interval
from metaopt.evaluation.study import ResultsLike, Study
from metaopt.kernels.arrays import Floats, Ints
from metaopt.storage.results import CONTROLS

KINDS = {
    "random": "random actions",
    "constant": "the best constant action",
    "blind": "its blind schedule",
    "baseline": "the best baseline",
    "other": "the best other method",
}


@dataclass(frozen=True)
class Finding:
    """`gain` is the rival's score less the method's, in decades, within [low, high] at 95%."""

    method: str
    kind: str  # a key of `KINDS`
    rival: str  # the one of that kind with the best score
    gain: float
    low: float
    high: float

    @property
    def outcome(self) -> str:
        return "better" if self.low > 0 else "worse" if self.high < 0 else "not distinguishable"

    def __str__(self) -> str:
        rival = KINDS[self.kind]
        if self.kind not in ("random", "blind"):
            rival += f" ({self.rival.rpartition('/constant-')[2]})"
        if not np.isfinite(self.low):
            return f"not distinguishable from {rival}: one run gives no interval"
        sign = -1 if self.outcome == "worse" or (self.gain < 0 <= self.high) else 1
        low, high = sorted((sign * self.low, sign * self.high))
        size = f"by {abs(self.gain):.2f} decades (95% interval {low:z.2f} to {high:z.2f})"
        if self.outcome == "not distinguishable":
            return f"not distinguishable from {rival}: {'ahead' if sign > 0 else 'behind'} {size}"
        return f"{self.outcome} than {rival} {size}"


def _gains(study: Study, method: str, rival: str) -> Floats:
    own, other = study.logs(method), study.logs(rival)
    return (other if len(other) == len(own) else other.mean(axis=0)) - own


def _against_best(
    study: Study, method: str, kind: str, rivals: Sequence[str], alpha: float = ALPHA
) -> Finding:
    """An interval for the gain over whichever rival is truly the best.

    The best on these runs may not be that one. So the lower end is the lowest of all rivals'
    (an intersection-union test), and the upper end has Bonferroni's correction for the pick.
    """
    gains = [_gains(study, method, rival) for rival in rivals]
    low = min(float(t_interval(each, study.sampling, alpha).low) for each in gains)
    high = min(float(t_interval(each, study.sampling, ALPHA / len(gains)).high) for each in gains)
    best = study.ranked(rivals)[0]
    return Finding(method, kind, best, study.score(best) - study.score(method), low, high)


def judge(study: Study, agent: str) -> list[Finding]:
    rivals = {role: study.named(role, agent) for role in CONTROLS}
    shipped = [name for name in study.named("agent") if name != agent and study.is_shipped(name)]
    rivals["baseline"] = study.named("baseline") + shipped
    return [_against_best(study, agent, kind, names) for kind, names in rivals.items() if names]


def verdict(results: ResultsLike) -> list[Finding]:
    """Each agent against each kind of rival; without agents, the leader against the rest."""
    study = Study.of(results)
    if agents := study.named("agent"):
        return [finding for agent in agents for finding in judge(study, agent)]
    leader, *rest = study.ranked(study.entrants)
    # The leader too is picked with hindsight.
    return [_against_best(study, leader, "other", rest, ALPHA / (len(rest) + 1))] if rest else []


def cases_by_exposure(study: Study, agent: str) -> dict[str, Ints]:
    """The cases under each label that occurs."""
    codes = study.results.exposure[study.entrants[agent].rows].min(axis=0)
    labels = dict(enumerate(LABELS)) | {-1: "problems of unknown novelty"}
    return {labels[code]: np.flatnonzero(codes == code) for code in np.unique(codes).tolist()}
