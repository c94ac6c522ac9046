"""The numbers that make a BBOB instance: its optimum, rotations and peaks, as COCO draws them.

Each call of COCO's generator restarts from its seed. Gram–Schmidt magnifies a last-bit difference
thousands of times, so the normal numbers and the rotations take COCO's operations in COCO's order.
"""

import functools
import math
from dataclasses import dataclass

import numpy as np

from metaopt.kernels.arrays import Floats, Ints
from metaopt.kernels.compile import inline, kernel, unfused_kernel

_MODULUS = 2**31 - 1
_TABLE_SIZE = 32
_TABLE_FACTORS = np.array([pow(16807, 40 - slot, _MODULUS) for slot in range(_TABLE_SIZE)])

SCHWEFEL_OPTIMUM = 4.2096874637
MAX_PEAKS = 101

_SEED_FUNCTION = {4: 3, 18: 17}  # these borrow another function's instances
_SECOND_SEED = 1_000_000
# The diagonal that each function applies, as the α of the definitions' Λ^α.
_CONDITION = {
    2: 1e12, 3: 10, 4: 10, 5: 100, 6: 10, 7: 10, 10: 1e12, 13: 10, 15: 10, 16: 0.01, 17: 10,
    18: 1000, 20: 10, 23: 100, 24: 100,
}  # fmt: skip


@dataclass
class BBOBInstance:
    """What the formulas read. Products of matrices are multiplied out here, once."""

    f_opt: float
    x_opt: Floats
    diagonal: Floats
    inner: Floats | None = None  # the matrix applied first
    outer: Floats | None = None  # the matrix applied after the non-linear transformations
    peak_scales: Floats | None = None
    peak_centres: Floats | None = None  # rotated, and multiplied by the scales


def seed_of(function: int, number: int) -> int:
    return _SEED_FUNCTION.get(function, function) + 10_000 * number


def unrotated_instance(function: int, number: int, dim: int) -> tuple[BBOBInstance, int]:
    """All that does not depend on a rotation, and the instance's seed."""
    seed = seed_of(function, number)
    x_opt = default_x_opt(dim, seed + _SECOND_SEED * (function == 12))
    if function == 4:
        x_opt[::2] = np.abs(x_opt[::2])
    elif function == 5:
        x_opt = 5 * np.sign(x_opt)
    elif function == 8:
        x_opt *= 0.75
    elif function == 20:
        x_opt = np.where(uniforms(dim, seed) < 0.5, -0.5, 0.5) * SCHWEFEL_OPTIMUM
    elif function == 24:
        x_opt = np.where(normals(dim, seed) < 0, -1.25, 1.25)
    return BBOBInstance(f_opt(seed), x_opt, graded(_CONDITION.get(function, 1.0), dim)), seed


@functools.lru_cache(maxsize=1)  # a batch loads the runs on one problem in a row
def make_instance(function: int, number: int, dim: int) -> BBOBInstance:
    instance, seed = unrotated_instance(function, number, dim)
    diagonal, second_seed = instance.diagonal, seed + _SECOND_SEED
    if function in (6, 7, 13, 15, 16, 17, 18, 23, 24):
        scaled, unscaled = diagonal[:, None] * rotation(dim, seed), rotation(dim, second_seed)
        if function == 7:
            instance.inner, instance.outer = scaled, unscaled
            instance.diagonal = graded(1e4, dim)
        elif function in (15, 16):
            instance.inner, instance.outer = unscaled, unscaled @ scaled
        elif function in (17, 18):
            instance.inner, instance.outer = unscaled, scaled
        else:
            instance.inner = unscaled @ scaled
    elif function in (10, 11, 12, 14):
        instance.inner = instance.outer = rotation(dim, second_seed)
    elif function in (9, 19):
        stretch = max(1.0, math.sqrt(dim) / 8)
        instance.inner = stretch * rotation(dim, seed)
        instance.x_opt = instance.inner.sum(axis=0) / (2 * stretch**2)
    elif function in (21, 22):
        add_peaks(instance, function, seed, rotation(dim, seed))
    return instance


def add_peaks(instance: BBOBInstance, function: int, seed: int, matrix: Floats) -> None:
    """Gallagher's Gaussian peaks; the first is the highest."""
    dim = len(matrix)
    peaks, spread, first_condition = (101, 5.0, 1000**0.5) if function == 21 else (21, 4.9, 1000.0)
    others = 1000.0 ** (np.argsort(uniforms(peaks - 1, seed)) / (peaks - 2))
    conditions = np.concatenate([[first_condition], others])
    axes = np.argsort(uniform_rows(dim, seed + 1000 * np.arange(peaks)), axis=1)
    centres = 2 * spread * uniforms(peaks * dim, seed).reshape(peaks, dim) - spread
    centres[0] *= 0.8
    instance.x_opt = centres[0]
    instance.inner = matrix
    instance.peak_scales = np.sqrt(conditions[:, None] ** (axes / (dim - 1) - 0.5) / (2 * dim))
    instance.peak_centres = centres @ instance.inner.T * instance.peak_scales


@functools.cache
def graded(condition: float, dim: int) -> Floats:
    """The diagonal of Λ^condition."""
    return condition ** (0.5 * np.arange(dim) / (dim - 1))


def default_x_opt(dim: int, seed: int) -> Floats:
    x_opt = 8 * np.floor(1e4 * uniforms(dim, seed)) / 1e4 - 4
    x_opt[x_opt == 0] = -1e-5
    return x_opt


def f_opt(seed: int) -> float:
    ratio = normals(1, seed)[0] / normals(1, seed + 1)[0]
    return min(max(math.floor(1e4 * ratio + 0.5) / 100, -1000.0), 1000.0)


def rotation(dim: int, seed: int) -> Floats:
    columns = normals(dim * dim, seed).reshape(dim, dim)
    _orthonormalise_rows(columns)
    return columns.T


def normals(count: int, seed: int) -> Floats:
    out = np.empty(count)
    _box_muller(uniforms(2 * count, seed), out)
    return out


def uniforms(count: int, seed: int) -> Floats:
    return uniform_rows(count, np.array([seed]))[0]


def uniform_rows(count: int, seeds: Ints) -> Floats:
    out = np.empty((len(seeds), count))
    _fill_uniform(seeds, np.empty(_TABLE_SIZE, np.int64), out)
    return out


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


@inline
def first_two_uniforms(seed: int) -> tuple[float, float]:
    """`uniforms(2, seed)` without filling the table, for a seed from 1 to 2³¹ − 2."""
    last = seed * _TABLE_FACTORS[0] % _MODULUS
    first = seed * _TABLE_FACTORS[last // 67108865] % _MODULUS
    slot = first // 67108865
    second = last * 16807 if slot == last // 67108865 else seed * _TABLE_FACTORS[slot]
    return first / _MODULUS, second % _MODULUS / _MODULUS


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
