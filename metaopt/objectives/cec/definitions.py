"""How a CEC function is put together from basic ones, and the two competitions' tables.

Where a competition's report and its code disagree, the tables follow the code, which produced the
published results.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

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


MAX_PARTS = 10


@dataclass(frozen=True)
class Part:
    basic: str
    share: float = 1.0  # of a hybrid's coordinates
    sigma: float = 1.0  # how far a composition's part reaches
    factor: float = 1.0  # λ
    offset: float = 0.0  # b
    rotated: bool = True
    reads_first: bool = False  # takes a hybrid's first coordinates in place of its own


@dataclass(frozen=True)
class Definition:
    kind: Literal["simple", "hybrid", "composition"]
    bias: float  # F*, the lowest value
    parts: tuple[Part, ...]

    @property
    def frames(self) -> int:
        """How many pairs of a shift and a matrix the function needs."""
        return len(self.parts) if self.kind == "composition" else 1

    @cached_property
    def min_dim(self) -> int:
        needed = sum(BASICS[part.basic].min_length for part in self.parts)
        return max(2, needed) if self.kind == "hybrid" else 2

    def lengths(self, dim: int) -> list[int]:
        """How many coordinates each part takes."""
        if self.kind != "hybrid":
            return [dim] * len(self.parts)
        total = sum(part.share for part in self.parts)
        due = [part.share / total * dim for part in self.parts]
        lengths = [BASICS[part.basic].min_length for part in self.parts]
        for _ in range(dim - sum(lengths)):
            # Rounded, so that ties go to the first part however the shares are written.
            owed = [round(share - length, 9) for share, length in zip(due, lengths, strict=True)]
            lengths[owed.index(max(owed))] += 1
        return lengths


def _simple(bias: float, basic: str, rotated: bool = True) -> Definition:
    return Definition("simple", bias, (Part(basic, rotated=rotated),))


def _hybrid(bias: float, basics: str, shares: Sequence[int], reads_first: str = "") -> Definition:
    pairs = zip(basics.split(), shares, strict=True)
    parts = (Part(basic, share, reads_first=basic == reads_first) for basic, share in pairs)
    return Definition("hybrid", bias, tuple(parts))


def _composition(
    bias: float,
    basics: str,
    sigmas: Sequence[float],
    factors: Sequence[float],
    offsets: Sequence[float],
    unrotated: int | None = None,
) -> Definition:
    rows = enumerate(zip(basics.split(), sigmas, factors, offsets, strict=True))
    parts = (
        Part(basic, sigma=sigma, factor=factor, offset=offset, rotated=index != unrotated)
        for index, (basic, sigma, factor, offset) in rows
    )
    return Definition("composition", bias, tuple(parts))


CEC2021 = (
    _simple(100, "cigar"),
    _simple(1100, "schwefel"),
    _simple(700, "lunacek"),
    _simple(1900, "griewank-rosenbrock"),
    _hybrid(1700, "schwefel rastrigin elliptic", (3, 3, 4)),
    _hybrid(1600, "schaffer-f6 hgbat rosenbrock schwefel", (2, 2, 3, 3)),
    _hybrid(2100, "schaffer-f6 hgbat rosenbrock schwefel elliptic", (1, 2, 2, 2, 3)),
    _composition(2200, "rastrigin griewank schwefel", (10, 20, 30), (1, 10, 1), (0, 100, 200)),
    _composition(
        2400, "ackley elliptic griewank rastrigin",
        (10, 20, 30, 40), (10, 1e-6, 10, 1), (0, 100, 200, 300),
    ),
    _composition(
        2500, "rastrigin happy-cat ackley discus rosenbrock",
        (10, 20, 30, 40, 50), (10, 1, 10, 1e-6, 1), (0, 100, 200, 300, 400),
    ),
)  # fmt: skip

CEC2022 = (
    _simple(300, "zakharov"),
    _simple(400, "rosenbrock"),
    _simple(600, "schaffer-f7", rotated=False),
    _simple(800, "rastrigin"),
    _simple(900, "levy"),
    _hybrid(1800, "cigar hgbat rastrigin", (4, 4, 2)),
    _hybrid(
        2000, "hgbat katsuura ackley rastrigin schwefel schaffer-f7", (1, 2, 2, 2, 1, 2),
        reads_first="schaffer-f7",
    ),
    _hybrid(2200, "katsuura happy-cat griewank-rosenbrock schwefel ackley", (3, 2, 2, 1, 2)),
    _composition(
        2300, "rosenbrock elliptic cigar discus elliptic",
        (10, 20, 30, 40, 50), (1, 1e-6, 1e-26, 1e-6, 1e-6), (0, 200, 300, 100, 400), unrotated=4,
    ),
    _composition(
        2400, "schwefel rastrigin hgbat", (20, 10, 10), (1, 1, 1), (0, 200, 100), unrotated=0
    ),
    _composition(
        2600, "schaffer-f6 schwefel griewank rosenbrock rastrigin",
        (20, 20, 30, 30, 20), (5e-4, 1, 10, 1, 10), (0, 200, 300, 400, 200),
    ),
    _composition(
        2700, "hgbat rastrigin schwefel cigar elliptic schaffer-f6",
        (10, 20, 30, 40, 50, 60), (10, 10, 2.5, 1e-26, 1e-6, 5e-4), (0, 300, 500, 100, 400, 200),
    ),
)  # fmt: skip
