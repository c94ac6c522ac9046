"""Four engineering designs as users pose them, with their constraints apart from their costs.

The forms and the best known values are those of CEC 2020's RC15, RC17, RC18 and RC19.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import NonlinearConstraint


class Design(NamedTuple):
    cost: Callable
    limits: Callable  # each at most 0
    bounds: list
    best: float
    integrality: list | None = None

    @property
    def settings(self):
        rules = NonlinearConstraint(self.limits, -np.inf, 0)
        return {"bounds": self.bounds, "constraints": rules, "integrality": self.integrality}


def vessel_cost(x):
    shell, head, radius, length = x[0] / 16, x[1] / 16, x[2], x[3]
    welds = shell**2 * (3.1661 * length + 19.84 * radius)
    return 0.6224 * shell * radius * length + 1.7781 * head * radius**2 + welds


def vessel_limits(x):
    volume = math.pi * x[2] ** 2 * (x[3] + 4 / 3 * x[2])
    return [0.0193 * x[2] - x[0] / 16, 0.00954 * x[2] - x[1] / 16, 1_296_000 - volume]


def beam_limits(x):
    h, length, t, b = x
    throat, arm = math.sqrt(2) * h * length, math.hypot(length, h + t) / 2
    direct, torsion = 6000 / throat, 6000 * (14 + length / 2) / (2 * throat * arm)
    shear = math.sqrt(direct**2 + direct * torsion * length / arm + torsion**2)
    stress = 6 * 6000 * 14 / (b * t**2)
    buckling = 4.013 * 30e6 * t * b**3 / math.sqrt(30) / 196 * (1 - t / 28 * math.sqrt(30 / 48))
    return [shear - 13_600, stress - 30_000, h - b, stress * 196 / 30e6 - 0.25, 6000 - buckling]


def spring_limits(x):
    d, coil, n = x
    with np.errstate(divide="ignore"):
        stress = (4 * coil**2 - d * coil) / (12566 * (coil * d**3 - d**4)) + 1 / (5108 * d**2)
    deflection, surge = coil**3 * n / (71785 * d**4), 140.45 * d / (coil**2 * n)
    return [1 - deflection, stress - 1, 1 - surge, (d + coil) / 1.5 - 1]


def reducer_cost(x):
    b, m, z, l1, l2, d1, d2 = x
    gears = 0.7854 * b * m**2 * (3.3333 * z**2 + 14.9334 * z - 43.0934) - 1.508 * b * (
        d1**2 + d2**2
    )
    return gears + 7.477 * (d1**3 + d2**3) + 0.7854 * (l1 * d1**2 + l2 * d2**2)


def reducer_limits(x):
    b, m, z, l1, l2, d1, d2 = x
    return [
        27 - b * m**2 * z, 397.5 - b * m**2 * z**2, 1.93 - m * z * d1**4 / l1**3,
        1.93 - m * z * d2**4 / l2**3,
        10 / d1**3 * math.sqrt(16.91e6 + (745 * l1 / (m * z)) ** 2) - 1100,
        10 / d2**3 * math.sqrt(157.5e6 + (745 * l2 / (m * z)) ** 2) - 850, m * z - 40, 5 - b / m,
        b / m - 12, 1.5 * d1 + 1.9 - l1, 1.1 * d2 + 1.9 - l2,
    ]  # fmt: skip


DESIGNS = {
    "pressure vessel": Design(
        vessel_cost, vessel_limits, [(1, 99)] * 2 + [(10, 200)] * 2, 6059.714335, [1, 1, 0, 0]
    ),
    "welded beam": Design(
        lambda x: 1.10471 * x[0] ** 2 * x[1] + 0.04811 * x[2] * x[3] * (14 + x[1]),
        beam_limits, [(0.125, 2), (0.1, 10), (0.1, 10), (0.1, 2)], 1.6702177263,
    ),
    "tension spring": Design(
        lambda x: x[0] ** 2 * x[1] * (x[2] + 2),
        spring_limits, [(0.05, 2), (0.25, 1.3), (2, 15)], 0.012665232788,
    ),
    "speed reducer": Design(
        reducer_cost, reducer_limits,
        [(2.6, 3.6), (0.7, 0.8), (17, 28), (7.3, 8.3), (7.3, 8.3), (2.9, 3.9), (5, 5.5)],
        2994.4244658, [0, 0, 1, 0, 0, 0, 0],
    ),
}  # fmt: skip
