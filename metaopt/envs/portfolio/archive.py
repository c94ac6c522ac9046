"""The evaluations that a portfolio's members share: the best point in each of the best niches.

The best points overall would all be one converged search's. These show where the good basins are.
"""

import math
from typing import NamedTuple

import numpy as np

from metaopt.envs.features import decades, level
from metaopt.kernels.arrays import Floats, Ints, Records, aligned_zeros, padded, record_type
from metaopt.kernels.compile import helper, kernel
from metaopt.kernels.ranking import sort_indices
from metaopt.optimizers.base import Board, copy_point, squared_distance
from metaopt.optimizers.linear_algebra import add_multiple, clear

NICHES, ELITE = 24, 6
_RADIUS = 0.025  # of a niche, as a root mean square over the coordinates of the unit box
_LEDGER = record_type(
    count=np.int64,
    latest=np.int64,  # the niche that was last entered, where most points fall again
    turn_best=np.float64,
)
FEATURE_NAMES = ("turn-gap", "runner-up-gap", "elite-gap", "elite-spread", "elite-offset")


class Archive(NamedTuple):
    ledgers: Records
    points: Floats  # and after them, the elite's middle
    values: Floats
    order: Ints


def new_archive(runs: int, max_dim: int) -> Archive:
    return Archive(
        np.zeros(runs, _LEDGER),
        aligned_zeros(runs, NICHES + 1, padded(max_dim)),
        aligned_zeros(runs, NICHES),
        np.zeros((runs, NICHES), np.int64),
    )


@helper
def _enter(archive: Archive, run: int, point: Floats, value: float, dim: int) -> None:
    ledger, points, values = archive.ledgers[run], archive.points[run], archive.values[run]
    place, reach = ledger.latest, dim * _RADIUS**2
    if ledger.count == 0 or squared_distance(points[place], point, dim) > reach:
        place = 0
        for k in range(ledger.count):
            place = k if values[k] > values[place] else place
        if ledger.count < NICHES:
            place, values[ledger.count] = ledger.count, math.inf
        for k in range(ledger.count if value < values[place] else 0):
            if squared_distance(points[k], point, dim) <= reach:
                place = k
                break
    if value < values[place]:
        copy_point(point, points[place], dim)
        values[place], ledger.latest, ledger.count = value, place, max(ledger.count, place + 1)


@kernel
def record_best(board: Board, archive: Archive, rows: Ints) -> None:
    """Of a generation, before any member has rewritten its values."""
    for run in rows:
        values, best, ledger = board.values[run], 0, archive.ledgers[run]
        for k in range(1, board.asked[run]):
            best = k if values[k] < values[best] else best
        ledger.turn_best = min(ledger.turn_best, values[best])
        _enter(archive, run, board.points[run, best], values[best], board.status[run].dim)


@kernel
def begin_archive(board: Board, archive: Archive, rows: Ints) -> None:
    """With the starting points."""
    for run in rows:
        ledger, status = archive.ledgers[run], board.status[run]
        ledger.count, ledger.latest, ledger.turn_best = 0, 0, status.best
        for k in range(board.asked[run]):
            _enter(archive, run, board.points[run, k], board.values[run, k], status.dim)


@helper
def summarise(archive: Archive, run: int, dim: int) -> float:
    """Sort the niches, and find the elite's middle. Returns its variance in a coordinate."""
    points, order, count = archive.points[run], archive.order[run], archive.ledgers[run].count
    sort_indices(archive.values[run], count, order)
    elite, variance = min(count, ELITE), 0.0
    clear(points[NICHES], dim)
    for k in order[:elite]:
        add_multiple(points[NICHES], 1 / elite, points[k], dim)
    for k in order[:elite]:
        variance += squared_distance(points[k], points[NICHES], dim) / (elite * dim)
    return variance


@kernel
def observe_archive(
    board: Board, archive: Archive, scales: Floats, out: Floats, rows: Ints
) -> None:
    for k, run in enumerate(rows):
        ledger, status, order = archive.ledgers[run], board.status[run], archive.order[run]
        if ledger.count == 0:
            continue
        variance, values = summarise(archive, run, status.dim), archive.values[run]
        offset = squared_distance(archive.points[run, NICHES], board.best_points[run], status.dim)
        out[k, 0] = level(ledger.turn_best - status.best, scales[k])
        for column, rank in ((1, 1), (2, ELITE - 1)):
            gap = values[order[min(rank, ledger.count - 1)]] - status.best
            out[k, column] = decades(gap / scales[k], -8.0, 1.0)
        out[k, 3] = decades(variance, -3.5, 0.0)
        out[k, 4] = decades(offset / (status.dim * variance), -1.0, 1.0)
