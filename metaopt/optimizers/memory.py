"""SHADE's memory of successful F and CR values (Tanabe and Fukunaga, CEC 2013)."""

from typing import NamedTuple

import numpy as np

from metaopt.kernels.arrays import Floats, Ints, Record, Records, record_type
from metaopt.kernels.compile import helper, inline
from metaopt.kernels.streams import cauchy, normal

TERMINAL = -1.0  # in place of a mean CR: this slot yields CR = 0
_POSITION = record_type(slots=np.int64, cursor=np.int64)


class Memory(NamedTuple):
    position: Records
    mean_f: Floats
    mean_cr: Floats
    trial_f: Floats  # what each member's latest trial used
    trial_cr: Floats


def new_memory(runs: int, slots: int, members: int) -> Memory:
    return Memory(
        position=np.zeros(runs, _POSITION),
        mean_f=np.zeros((runs, slots)),
        mean_cr=np.zeros((runs, slots)),
        trial_f=np.zeros((runs, members)),
        trial_cr=np.zeros((runs, members)),
    )


def reset_memory(memory: Memory, rows: Ints, slots: int | Ints, f: float, cr: float) -> None:
    memory.position["slots"][rows] = slots
    memory.position["cursor"][rows] = 0
    memory.mean_f[rows] = f
    memory.mean_cr[rows] = cr


@inline
def draw_f(stream: Record, mean: float) -> float:
    while True:
        f = mean + 0.1 * cauchy(stream)
        if f > 0.0:
            return min(f, 1.0)


@inline
def draw_cr(stream: Record, mean: float) -> float:
    if mean < 0.0:
        return 0.0
    return min(max(mean + 0.1 * normal(stream), 0.0), 1.0)


@helper
def lehmer_mean(samples: Floats, weights: Floats, count: int, fallback: float) -> float:
    """Σws² / Σws, or `fallback` if the denominator is zero."""
    numerator = denominator = 0.0
    for i in range(count):
        numerator += weights[i] * samples[i] * samples[i]
        denominator += weights[i] * samples[i]
    return numerator / denominator if denominator > 0.0 else fallback


@inline
def remember(memory: Memory, run: int, f: float, cr: float) -> None:
    """Write the slot under the cursor, and advance it."""
    position = memory.position[run]
    memory.mean_f[run, position.cursor] = f
    memory.mean_cr[run, position.cursor] = cr
    position.cursor = (position.cursor + 1) % position.slots
