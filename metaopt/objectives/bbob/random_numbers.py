"""The random numbers from which COCO derives an instance. Each call restarts from its seed.

Gram–Schmidt magnifies a last-bit difference thousands of times, so the normal numbers and the
rotations take COCO's operations in COCO's order.
"""

import math

import numpy as np

from metaopt.kernels.arrays import Floats, Ints
from metaopt.kernels.compile import kernel, unfused_kernel

_MODULUS = 2**31 - 1
_TABLE_SIZE = 32


@kernel
def _fill_uniform(seeds: Ints, table: Ints, out: Floats) -> None:
    """Park and Miller's generator behind a Bays–Durham shuffle; one row per seed."""
    for row in range(len(seeds)):
        state = seeds[row]
        for slot in range(39, -1, -1):
            state = state * 16807 % _MODULUS
            if slot < _TABLE_SIZE:
                table[slot] = state
        output = table[0]
        for i in range(out.shape[1]):
            state = state * 16807 % _MODULUS
            slot = output // 67108865
            output = table[slot]
            table[slot] = state
            out[row, i] = output / _MODULUS if output else 1e-99


@unfused_kernel
def _box_muller(u: Floats, out: Floats) -> None:
    for i in range(len(out)):
        out[i] = math.sqrt(-2 * math.log(u[i])) * math.cos(2 * math.pi * u[len(out) + i])


@unfused_kernel
def _orthonormalise_rows(matrix: Floats) -> None:
    """Modified Gram–Schmidt."""
    dim = len(matrix)
    for row in range(dim):
        for finished in range(row):
            overlap = 0.0
            for i in range(dim):
                overlap += matrix[row, i] * matrix[finished, i]
            for i in range(dim):
                matrix[row, i] -= overlap * matrix[finished, i]
        square = 0.0
        for i in range(dim):
            square += matrix[row, i] ** 2
        for i in range(dim):
            matrix[row, i] /= np.sqrt(square)


def uniform_rows(count: int, seeds: Ints) -> Floats:
    out = np.empty((len(seeds), count))
    _fill_uniform(seeds, np.empty(_TABLE_SIZE, np.int64), out)
    return out


def uniforms(count: int, seed: int) -> Floats:
    return uniform_rows(count, np.array([seed]))[0]


def normals(count: int, seed: int) -> Floats:
    out = np.empty(count)
    _box_muller(uniforms(2 * count, seed), out)
    return out


def rotation(dim: int, seed: int) -> Floats:
    columns = normals(dim * dim, seed).reshape(dim, dim)
    _orthonormalise_rows(columns)
    return columns.T
