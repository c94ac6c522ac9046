"""SHADE's memory of successful F and CR values (Tanabe and Fukunaga, CEC 2013)."""

from typing import NamedTuple

import numpy as np

from metaopt.kernels.arrays import Floats, Ints, Record, Records, record_type
from metaopt.kernels.compile import helper, inline
from metaopt.kernels.streams import below, cauchy, normal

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
def draw_uncapped_f(stream: Record, mean: float) -> float:
    while True:
        f = mean + 0.1 * cauchy(stream)
        if f > 0.0:
            return f


@inline
def draw_f(stream: Record, mean: float) -> float:
    return min(draw_uncapped_f(stream, mean), 1.0)


@inline
def draw_cr(stream: Record, mean: float, deviation: float = 0.1) -> float:
    if mean < 0.0:
        return 0.0
    return min(max(mean + deviation * normal(stream), 0.0), 1.0)


@inline
def draw_slot(stream: Record, memory: Memory, run: int) -> int:
    return below(stream, memory.position[run].slots)


@inline
def draw_controls(
    stream: Record, memory: Memory, run: int, i: int, mean_f: float, mean_cr: float
) -> tuple[float, float]:
    """F and CR for member i's trial, which are noted for the memory's update."""
    f = memory.trial_f[run, i] = draw_f(stream, mean_f)
    cr = memory.trial_cr[run, i] = draw_cr(stream, mean_cr)
    return f, cr


@inline
def recall_controls(stream: Record, memory: Memory, run: int, i: int) -> tuple[float, float]:
    """`draw_controls` around a random slot."""
    slot = draw_slot(stream, memory, run)
    return draw_controls(
        stream, memory, run, i, memory.mean_f[run, slot], memory.mean_cr[run, slot]
    )


@helper
def weighted_mean(samples: Floats, weights: Floats, count: int) -> float:
    """Σws / Σw, for weights that are not all zero."""
    weighted = total = 0.0
    for i in range(count):
        weighted += weights[i] * samples[i]
        total += weights[i]
    return weighted / total


@helper
def lehmer_mean(
    samples: Floats, weights: Floats, count: int, fallback: float, least: float = 0.0
) -> float:
    """Σws² / Σws, or `fallback` unless Σws / Σw is above `least`."""
    numerator = denominator = total = 0.0
    for i in range(count):
        numerator += weights[i] * samples[i] * samples[i]
        denominator += weights[i] * samples[i]
        total += weights[i]
    return numerator / denominator if denominator > least * total else fallback


@inline
def lehmer_means(memory: Memory, run: int, gains: Floats, count: int) -> tuple[float, float]:
    """L-SHADE's means of the successful F and CR values."""
    f = lehmer_mean(memory.trial_f[run], gains, count, 0.5)
    return f, lehmer_mean(memory.trial_cr[run], gains, count, TERMINAL)


@inline
def remember(memory: Memory, run: int, f: float, cr: float) -> None:
    """Write the slot under the cursor, and advance it."""
    position = memory.position[run]
    memory.mean_f[run, position.cursor] = f
    memory.mean_cr[run, position.cursor] = cr
    position.cursor = (position.cursor + 1) % position.slots


@inline
def remember_halfway(memory: Memory, run: int, f: float, cr: float) -> None:
    """`remember` the average of the slot's old values and the new."""
    slot = memory.position[run].cursor
    old_f, old_cr = memory.mean_f[run, slot], memory.mean_cr[run, slot]
    remember(memory, run, 0.5 * (old_f + f), 0.5 * (old_cr + cr))


@inline
def forget_slot(memory: Memory, run: int) -> None:
    """After a generation without a success, reset the slot under the cursor, which stays."""
    slot = memory.position[run].cursor
    memory.mean_f[run, slot] = memory.mean_cr[run, slot] = 0.5
