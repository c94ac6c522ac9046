"""Checks a reward, on steps that range from none to the largest possible."""

import dataclasses
from typing import Any

import numpy as np

from metaopt.checking.findings import Findings
from metaopt.envs.rewards import Progress
from metaopt.envs.user_parts import find_reward
from metaopt.kernels.arrays import Floats

# The first error, and the errors before and after the step. The first two differ only in the gain.
_STEPS = [(100, 10, 10), (100, 10, 0.1), (100, 1e-7, 0), (1e300, 1e300, 1e300), (1e300, 1e300, 1)]


def _progress(rows: slice) -> Progress:
    first, before, after = np.array(_STEPS, np.float64)[rows].T.copy()
    steps = np.full(len(first), 3)
    return Progress(first, before, after, after == 0, steps, 10 * steps)


def check_reward(given: Any, findings: Findings) -> None:
    def rewards(rows: slice = slice(None)) -> Floats:
        paid = find_reward(given)(progress := _progress(rows))
        if not np.array_equal(dataclasses.astuple(progress), dataclasses.astuple(_progress(rows))):
            findings.add("it alters the arrays that it is given")
        return paid

    if (paid := findings.attempt(rewards)) is None:
        return
    if paid[1] < paid[0]:
        findings.add("it pays less for a gain than for none; agents maximise the reward")
    if not np.array_equal(findings.attempt(rewards), paid):  # type: ignore[arg-type]
        findings.add("it is not repeatable: the same step gets another reward")
        return
    alone = findings.attempt(lambda: [rewards(slice(k, k + 1))[0] for k in range(len(_STEPS))])
    if alone is not None and not np.allclose(alone, paid, rtol=1e-9, atol=0):
        findings.add("a run's reward depends on the other runs in its batch")
