"""The point nearest to a given one, within linear limits: normalsₖ · z ≤ limitsₖ.

By Goldfarb and Idnani's dual method (Mathematical Programming 27, 1983). It starts from the given
point, and takes in the most violated limit each time. The normals have length 1.
"""

import math
from typing import NamedTuple

import numpy as np

from metaopt.kernels.arrays import Floats, Ints, aligned_zeros, padded
from metaopt.kernels.compile import helper
from metaopt.optimizers.base import copy_point
from metaopt.optimizers.linear_algebra import add_multiple, dot, set_multiple


class QuadraticProgram(NamedTuple):
    normals: Floats
    limits: Floats
    multipliers: Floats  # of the solution
    # Working space. The active normals are `basis`ᵀ times `upper`'s columns.
    active: Ints
    basis: Floats
    upper: Floats
    shares: Floats


def new_program(count: int, max_dim: int) -> QuadraticProgram:
    width = padded(max_dim)
    return QuadraticProgram(
        normals=aligned_zeros(count, width),
        limits=np.zeros(count),
        multipliers=np.zeros(count),
        active=np.zeros(max_dim + 1, np.int64),
        basis=aligned_zeros(max_dim + 1, width),
        upper=np.zeros((max_dim + 1, max_dim + 1)),
        shares=np.zeros(max_dim + 1),
    )


@helper
def _orthogonalise(program: QuadraticProgram, place: int, dim: int) -> float:
    """Extend the basis by `active[place]`. Returns how far that stands out of the earlier ones."""
    row = program.basis[place]
    copy_point(program.normals[program.active[place]], row, dim)
    for sweep in range(2):  # the second removes what rounding has left
        for j in range(place):
            overlap = dot(program.basis[j], row, dim)
            program.upper[j, place] = overlap + (program.upper[j, place] if sweep else 0.0)
            add_multiple(row, -overlap, program.basis[j], dim)
    length = program.upper[place, place] = math.sqrt(dot(row, row, dim))
    if length <= 1e-13 or place == dim:
        return 0.0
    set_multiple(row, 1 / length, row, dim)
    return length


@helper
def _take_in(program: QuadraticProgram, size: int, new: int, z: Floats, dim: int) -> int:
    """Move z onto limit `new`. Returns how many are active then, or −1 if the limits conflict."""
    active, shares, multipliers = program.active, program.shares, program.multipliers
    while True:
        active[size] = new
        length, room, leaving = _orthogonalise(program, size, dim), math.inf, -1
        for j in range(size - 1, -1, -1):  # the new normal in terms of the active ones
            shares[j] = program.upper[j, size]
            for later in range(j + 1, size):
                shares[j] -= program.upper[j, later] * shares[later]
            shares[j] /= program.upper[j, j]
            if shares[j] > 1e-14 and multipliers[active[j]] / shares[j] < room:
                room, leaving = multipliers[active[j]] / shares[j], j
        needed = (dot(program.normals[new], z, dim) - program.limits[new]) / length**2
        step = min(needed, room) if length else room
        if not abs(step) < math.inf:
            return -1
        add_multiple(z, -step * length, program.basis[size], dim)
        multipliers[new] += step
        for j in range(size):
            multipliers[active[j]] = max(multipliers[active[j]] - step * shares[j], 0.0)
        if length and needed <= room:
            return size + 1
        size, multipliers[active[leaving]] = size - 1, 0.0
        for j in range(leaving, size):
            active[j] = active[j + 1]
            _orthogonalise(program, j, dim)


@helper
def solve(program: QuadraticProgram, count: int, z: Floats, dim: int) -> bool:
    """Move z to the solution. Returns False if none was found."""
    size = 0
    for k in range(count):
        program.multipliers[k] = 0.0
    for _ in range(10 * dim + count):
        worst, excess = -1, 1e-13 * math.sqrt(dot(z, z, dim))
        for k in range(count):
            its = dot(program.normals[k], z, dim) - program.limits[k]
            if its > excess and program.multipliers[k] == 0.0:
                worst, excess = k, its
        if worst < 0:
            return True
        size = _take_in(program, size, worst, z, dim)
        if size < 0:
            return False
        for j in range(size):  # a long move leaves z off the active limits by its rounding
            k = program.active[j]
            miss = dot(program.normals[k], z, dim) - program.limits[k]
            add_multiple(z, -miss / program.upper[j, j], program.basis[j], dim)
    return False
