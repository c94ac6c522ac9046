"""The basic functions from which CEC functions are built, and the numbers that each needs."""

import functools
from typing import NamedTuple

import numpy as np

from metaopt.kernels.arrays import Floats

# The formulas that the kernel knows.
(
    SQUARES, ZAKHAROV, ROSENBROCK, GRIEWANK_ROSENBROCK, RASTRIGIN, GRIEWANK, ACKLEY, SCHWEFEL,
    HAPPY_CAT, HGBAT, KATSUURA, SCHAFFER_F6, SCHAFFER_F7, LEVY, LUNACEK,
) = range(15)  # fmt: skip


class Basic(NamedTuple):
    formula: int
    scale: float = 1.0  # r, which maps the box onto the function's own range
    min_length: int = 1


BASICS = {
    "ackley": Basic(ACKLEY),
    "cigar": Basic(SQUARES),
    "discus": Basic(SQUARES),
    "elliptic": Basic(SQUARES),
    "griewank": Basic(GRIEWANK, 6.0),
    "griewank-rosenbrock": Basic(GRIEWANK_ROSENBROCK, 0.05),
    "happy-cat": Basic(HAPPY_CAT, 0.05),
    "hgbat": Basic(HGBAT, 0.05),
    "katsuura": Basic(KATSUURA, 0.05),
    "levy": Basic(LEVY, 0.25),  # its formula takes w − 1 = z/4
    "lunacek": Basic(LUNACEK, 0.2, min_length=2),
    "rastrigin": Basic(RASTRIGIN, 0.0512),
    "rosenbrock": Basic(ROSENBROCK, 0.02048, min_length=2),
    "schaffer-f6": Basic(SCHAFFER_F6),
    "schaffer-f7": Basic(SCHAFFER_F7, min_length=2),
    "schwefel": Basic(SCHWEFEL, 10.0),
    "zakharov": Basic(ZAKHAROV),
}


@functools.cache
def coordinate_scales(name: str, length: int) -> Floats:
    """What each coordinate is multiplied by before the formula. Folded into a matrix, it's free."""
    index = np.arange(length)
    if name == "cigar":
        return np.where(index == 0, 1.0, 1e3)
    if name == "discus":
        return np.where(index == 0, 1e3, 1.0)
    if name == "elliptic":
        return 1e3 ** (index / max(length - 1, 1))
    if name == "griewank":
        return BASICS[name].scale / np.sqrt(index + 1)
    return np.full(length, BASICS[name].scale)
