"""The numbers that make a CEC instance, and how they are generated from its number."""

import hashlib
from typing import NamedTuple

import numpy as np

from metaopt.kernels.arrays import Floats, Ints
from metaopt.objectives.bbob.random_numbers import rotation, uniforms
from metaopt.objectives.cec.definitions import Definition

_MAX_SHIFT = 80.0


class Instance(NamedTuple):
    shifts: Floats  # (frames, dim)
    matrices: Floats  # (frames, dim, dim)
    order: Ints  # a hybrid's permutation, counted from 0


def generate_instance(
    family: str, function: int, number: int, dim: int, definition: Definition
) -> Instance:
    """Uniform shifts, rotations and permutation, from a generator that NumPy cannot change."""
    frames = definition.frames
    digest = hashlib.shake_128(f"{family} {function} {number} {dim}".encode())
    words = np.frombuffer(digest.digest(4 * (frames + 1)), "<u4").tolist()
    first_seed, *matrix_seeds = (1 + word % (2**31 - 2) for word in words)
    draws = uniforms((frames + 1) * dim, first_seed).reshape(frames + 1, dim)
    return Instance(
        shifts=_MAX_SHIFT * (2 * draws[1:] - 1),
        matrices=np.array([rotation(dim, seed) for seed in matrix_seeds]),
        order=draws[0].argsort(kind="stable"),
    )
