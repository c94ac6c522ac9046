"""Eighteen problems as practitioners pose them: curve fits, ODE fits, controllers and designs.

They are held out: no policy is trained, tuned or chosen on them. The boxes are wide and linear, as
people type them. Data are simulated from the stated true parameters with seeded noise. A function
returns NaN or inf where its model breaks down.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Box = list[tuple[float, float]]
jit = numba.njit(cache=True, error_model="numpy")
inline = numba.njit(inline="always", error_model="numpy")


class Problem(NamedTuple):
    fun: Callable[[Floats], float]
    bounds: Box


@jit
def squares(model: Floats, data: Floats, sigma: Floats) -> float:
    return np.sum(((model - data) / sigma) ** 2)


def fit(
    model: Callable, grid: Floats, true: list[float], bounds: Box, noise: float, share: float = 0.0
) -> Problem:
    """Chi-square, for errors of `noise` plus a `share` of the signal. The model's name seeds it."""
    clean = model(np.array(true, dtype=float), grid)
    sigma = noise + share * np.abs(clean)
    data = np.random.default_rng(list(model.__name__.encode())).normal(clean, sigma)
    return Problem(lambda x: squares(model(x, grid), data, sigma), bounds)


@jit
def decay(x: Floats, t: Floats) -> Floats:
    """Counts from two fluorescence lifetimes, over a background."""
    return x[0] * np.exp(-t / x[1]) + x[2] * np.exp(-t / x[3]) + x[4]


@jit
def peaks(x: Floats, nm: Floats) -> Floats:
    """Two overlapping Gaussian bands (height, centre, width) on a flat baseline."""
    first = x[0] * np.exp(-0.5 * ((nm - x[1]) / x[2]) ** 2)
    return first + x[3] * np.exp(-0.5 * ((nm - x[4]) / x[5]) ** 2) + x[6]


@jit
def ring_down(x: Floats, t: Floats) -> Floats:
    """A damped oscillation: amplitude, decay rate, frequency, phase and offset."""
    return x[0] * np.exp(-x[1] * t) * np.cos(2 * np.pi * x[2] * t + x[3]) + x[4]


@jit
def dose_response(x: Floats, dose: Floats) -> Floats:
    """The Hill equation: bottom, top, EC50 and slope."""
    return x[0] + (x[1] - x[0]) / (1 + (x[2] / dose) ** x[3])


@jit
def impedance(x: Floats, omega: Floats) -> Floats:
    """The Randles circuit with a constant-phase element: Rs, Rct, Q, n and Warburg's σ."""
    faradaic = x[1] + x[4] * (1 - 1j) / np.sqrt(omega)
    z = x[0] + 1 / (1 / faradaic + x[2] * omega ** x[3] * np.exp(0.5j * np.pi * x[3]))
    return np.concatenate((z.real, z.imag))


@jit
def diode(x: Floats, volts: Floats) -> Floats:
    """A solar cell's current by Shockley's single-diode model: Iph, I0, n, Rs and Rsh."""
    current, thermal = np.empty_like(volts), 0.02585 * x[2]
    for k, v in enumerate(volts):
        i = x[0]
        for _ in range(60):  # Newton's method, which descends to the root from this start
            drop = v + i * x[3]
            forward = x[1] * math.exp(drop / thermal)
            slope = 1 + x[3] * (forward / thermal + 1 / x[4])
            step = (x[0] - forward + x[1] - drop / x[4] - i) / slope
            i += step
            if abs(step) < 1e-9:
                break
        current[k] = i
    return current


# Eighty yearly peak flows, with location 850, scale 240 and shape 0.18.
FLOWS = 850 + 240 * (np.random.default_rng(1).exponential(size=80) ** -0.18 - 1) / 0.18


@jit
def floods(x: Floats) -> float:
    """Minus the log likelihood of the generalised extreme value distribution."""
    z = (FLOWS - x[0]) / x[1]
    if np.min(x[2] * z) <= -1:
        return np.inf
    reduced = np.log1p(x[2] * z) / x[2] if x[2] != 0 else z
    return len(z) * np.log(x[1]) + np.sum((1 + x[2]) * reduced + np.exp(-reduced))


@inline
def moved(y: tuple, h: float, rate: tuple) -> tuple:
    return y[0] + h * rate[0], y[1] + h * rate[1], y[2] + h * rate[2], y[3] + h * rate[3]


@inline
def rk4(rates: Callable, y: tuple, given: Any, h: float) -> tuple:
    """One step for four states. Smaller systems pad with zeros."""
    a = rates(y, given)
    b = rates(moved(y, h / 2, a), given)
    c = rates(moved(y, h / 2, b), given)
    d = rates(moved(y, h, c), given)
    return moved(moved(moved(moved(y, h / 6, a), h / 3, b), h / 3, c), h / 6, d)


@inline
def solve(rates: Callable, y: tuple, x: Floats, t: Floats, steps: int) -> Floats:
    """The states at times `t`, from time 0, with `steps` steps from each time to the next."""
    states, last = np.empty((4, len(t))), 0.0
    for k in range(len(t)):
        for _ in range(steps):
            y = rk4(rates, y, x, (t[k] - last) / steps)
        states[0, k], states[1, k], states[2, k], states[3, k] = y
        last = t[k]
    return states


@jit
def sir_rates(y: tuple, x: Floats) -> tuple:
    infections = x[0] * y[0] * y[1] * 1e-5
    return -infections, infections - x[1] * y[1], 0.0, 0.0


@jit
def epidemic(x: Floats, days: Floats) -> Floats:
    """Kermack and McKendrick's SIR among 100,000: β, γ, first cases and the share reported."""
    return x[3] * solve(sir_rates, (1e5 - x[2], x[2], 0.0, 0.0), x, days, 8)[1]


@jit
def predator_rates(y: tuple, x: Floats) -> tuple:
    return y[0] * (x[0] - x[1] * y[1]), y[1] * (x[3] * y[0] - x[2]), 0.0, 0.0


@jit
def predators(x: Floats, years: Floats) -> Floats:
    """Lotka and Volterra's four rates, and both starting populations."""
    return solve(predator_rates, (x[4], x[5], 0.0, 0.0), x, years, 16)[:2].ravel()


@jit
def pinene_rates(y: tuple, x: Floats) -> tuple:
    dimerised = x[3] * y[2] - x[4] * y[3]
    return -(x[0] + x[1]) * y[0], x[0] * y[0], x[1] * y[0] - x[2] * y[2] - dimerised, dimerised


@jit
def pinene(x: Floats, minutes: Floats) -> Floats:
    """Five rate constants in the isomerisation of α-pinene (Fuguitt and Hawkins's scheme)."""
    return solve(pinene_rates, (100.0, 0.0, 0.0, 0.0), x, minutes, 20).ravel()


@jit
def neuron_rates(y: tuple, x: Floats) -> tuple:
    return x[2] * (y[0] - y[0] ** 3 / 3 + y[1]), (x[0] - y[0] - x[1] * y[1]) / x[2], 0.0, 0.0


@jit
def neuron(x: Floats, t: Floats) -> Floats:
    """FitzHugh and Nagumo's a, b and c, from the voltage alone."""
    return solve(neuron_rates, (-1.0, 1.0, 0.0, 0.0), x, t, 8)[0]


@jit
def pid(x: Floats) -> float:
    """ITAE plus valve travel, for Kp, Ki, Kd and a derivative filter's time constant.

    The plant has lags of 20 s and 5 s, a delay of 4 s and a valve that saturates. The set point
    steps at 0 s and the load at 100 s.
    """
    h, valve = 0.5, np.zeros(408)
    inner = level = integral = smooth = cost = 0.0
    fast, slow, blend = 1 - math.exp(-h / 5), 1 - math.exp(-h / 20), h / (h + x[3])
    for k in range(400):
        error, change = 1 - level, blend * (level - smooth)
        smooth += change
        wanted = x[0] * error + integral - x[2] * change / h
        valve[k + 8] = min(max(wanted, 0.0), 1.0)
        if wanted == valve[k + 8] or (wanted > 1) != (error > 0):  # anti-windup
            integral += x[1] * error * h
        inner += fast * (2 * (valve[k] - 0.2 * (k >= 200)) - inner)
        level += slow * (inner - level)
        cost += (k % 200) * h * abs(error) * h + 10 * abs(valve[k + 8] - valve[k + 7])
    return cost


@jit
def crane_rates(y: tuple, force: float) -> tuple:
    sin, cos = math.sin(y[2]), math.cos(y[2])
    push = (force - 20 * y[1] + 500 * sin * (5 * y[3] ** 2 + 9.81 * cos)) / (200 + 500 * sin**2)
    return y[1], push, y[3], -(push * cos + 9.81 * sin) / 5


@jit
def crane(x: Floats) -> float:
    """State feedback that moves a gantry crane's load by 5 m, with at most 1 kN and little sway."""
    y, cost = (-5.0, 0.0, 0.0, 0.0), 0.0
    for _ in range(160):
        force = min(max(-(x[0] * y[0] + x[1] * y[1] + x[2] * y[2] + x[3] * y[3]), -1e3), 1e3)
        y = rk4(crane_rates, y, force, 0.1)
        cost += 0.1 * ((y[0] + 5 * y[2]) ** 2 + 500 * y[2] ** 2 + 1e-6 * force**2)
    return cost


@jit
def servo_rates(y: tuple, torque: float) -> tuple:
    shaft = 40 * y[2] + 0.01 * (y[0] - y[1])
    return (y[3] - shaft) / 0.002, shaft / 0.006, y[0] - y[1], (torque - y[3]) / 0.002


@jit
def servo(x: Floats) -> float:
    """Settling error plus overshoot, for the PI speed loop of a motor with an elastic shaft."""
    y, integral, cost, peak = (0.0, 0.0, 0.0, 0.0), 0.0, 0.0, 10.0
    for k in range(400):
        integral += 1e-3 * x[1] * (10 - y[0])
        y = rk4(servo_rates, y, min(max(x[0] * (10 - y[0]) + integral, -5.0), 5.0), 1e-3)
        cost, peak = cost + 1e-3 * k * abs(10 - y[1]), max(peak, y[1])
    return cost + 2 * (peak - 10)


DELAYS = np.exp(-1j * np.pi * np.r_[np.linspace(0, 0.3, 30), np.linspace(0.4, 1, 60)])


@jit
def low_pass(x: Floats) -> float:
    """The squared magnitude error of a gain and two biquads, with a penalty on unstable poles."""
    cost = 0.0
    for k, z in enumerate(DELAYS):
        above = (1 + z * (x[1] + z * x[2])) * (1 + z * (x[5] + z * x[6]))
        below = (1 + z * (x[3] + z * x[4])) * (1 + z * (x[7] + z * x[8]))
        cost += (x[0] * abs(above) / abs(below) - (k < 30)) ** 2
    return cost + 100 * (max(abs(x[3]) - x[4] - 1, 0.0) + max(abs(x[7]) - x[8] - 1, 0.0))


@jit
def coating(x: Floats) -> float:
    """Mean reflectance in percent over 400-700 nm, for layers of MgF₂ and TiO₂ on glass.

    x holds the thicknesses in nm from the glass outwards. The method is Abelès's matrices.
    """
    total = 0.0
    for nm in range(400, 701, 10):
        electric, magnetic = 1.0 + 0j, 1.52 + 0j
        for layer, thickness in enumerate(x):
            n = 1.38 if layer % 2 else 2.35
            phase = 2 * np.pi * n * thickness / nm
            cos, sin = math.cos(phase), 1j * math.sin(phase)
            electric, magnetic = (
                cos * electric + sin * magnetic * (1 / n),
                sin * n * electric + cos * magnetic,
            )
        total += (abs(electric - magnetic) / abs(electric + magnetic)) ** 2
    return 100 * total / 31


@jit
def antenna(x: Floats) -> float:
    """The highest side lobe in dB of 14 equal elements, placed symmetrically on a line.

    x holds the gaps in wavelengths from the middle outwards. The main beam ends at 9°.
    """
    places, peak = np.cumsum(x) - x[0] / 2, 0.0
    for u in np.linspace(math.sin(math.radians(9)), 1.0, 120):
        field = 0.0
        for place in places:
            field += math.cos(2 * np.pi * place * u)
        peak = max(peak, abs(field))
    return 20 * math.log10(peak / len(x))


NODES = 360.0 * np.array([(2, 1), (2, 0), (1, 1), (1, 0), (0, 1), (0, 0)])
BARS = np.array([(4, 2), (2, 0), (5, 3), (3, 1), (2, 3), (0, 1), (4, 3), (5, 2), (2, 1), (3, 0)])
SPANS = NODES[BARS[:, 1]] - NODES[BARS[:, 0]]
LENGTHS = np.hypot(*SPANS.T)
# Each bar's strain for a unit move of each coordinate of the four free nodes.
ENDS = np.eye(6)[BARS[:, 1], :4] - np.eye(6)[BARS[:, 0], :4]
STRAINS = (ENDS[:, :, None] * SPANS[:, None]).reshape(10, 8) / LENGTHS[:, None] ** 2
LOADS = np.array([0, 0, 0, -100.0, 0, 0, 0, -100.0])


@jit
def truss(x: Floats) -> float:
    """The ten-bar cantilever's weight in lb, with a penalty above 25 ksi or 2 in of movement."""
    moves = np.linalg.solve((STRAINS.T * (1e4 * x * LENGTHS)) @ STRAINS, LOADS)
    ratios = np.concatenate((np.abs(moves) / 2, np.abs(STRAINS @ moves) * 1e4 / 25))
    return 0.1 * np.sum(x * LENGTHS) + 1e5 * np.sum(np.maximum(ratios - 1, 0.0))


# A fit lists its model, its grid, the true parameters, the box and the noise.
PROBLEMS = {
    "decay": fit(
        decay, np.linspace(0, 40, 120), [7200, 0.9, 2100, 5.5, 35],
        [(0, 1e5), (0.01, 100), (0, 1e5), (0.01, 100), (0, 1000)], 5, 0.02,
    ),
    "peaks": fit(
        peaks, np.linspace(400, 700, 150), [0.82, 487, 14, 0.47, 524, 22, 0.06],
        [(0, 10), (400, 700), (1, 100)] * 2 + [(-1, 1)], 0.015,
    ),
    "ring-down": fit(
        ring_down, np.linspace(0, 2, 200), [2.3, 1.4, 7.3, 0.9, 0.35],
        [(0, 10), (0, 20), (0.1, 30), (-math.pi, math.pi), (-5, 5)], 0.1,
    ),
    "dose-response": fit(
        dose_response, np.repeat(np.geomspace(0.1, 1e4, 11), 3), [6, 94, 38, 1.3],
        [(-50, 100), (0, 300), (0.01, 1e4), (0.1, 10)], 3,
    ),
    "impedance": fit(
        impedance, 2 * np.pi * np.geomspace(0.05, 1e5, 45), [22, 460, 3.5e-5, 0.86, 120],
        [(0, 1000), (1, 1e4), (1e-7, 1e-3), (0.5, 1), (0, 5000)], 0.5, 0.01,
    ),
    "diode": fit(
        diode, np.linspace(-0.2, 0.6, 26), [0.76, 3.2e-7, 1.52, 0.036, 54],
        [(0, 2), (1e-12, 1e-5), (1, 2.5), (0, 0.5), (1, 1000)], 0.001,
    ),
    "floods": Problem(floods, [(0, 5000), (1, 5000), (-1, 1)]),
    "epidemic": fit(
        epidemic, np.arange(2.0, 101, 2), [0.42, 0.14, 12, 0.3],
        [(0, 5), (0.01, 2), (1, 1000), (0.01, 1)], 5, 0.05,
    ),
    "predators": fit(
        predators, np.arange(1.0, 21), [0.55, 0.028, 0.8, 0.024, 34, 5.9],
        [(0, 3), (0, 0.5), (0, 3), (0, 0.5), (1, 100), (1, 100)], 3,
    ),
    "pinene": fit(
        pinene, np.linspace(2000, 36000, 18), [5.9e-5, 3e-5, 2e-5, 2.7e-4, 4e-5],
        [(0, 1e-2)] * 5, 0.7,
    ),
    "neuron": fit(
        neuron, np.linspace(0.4, 20, 50), [0.2, 0.2, 3], [(-2, 2), (-2, 2), (0.1, 10)], 0.2
    ),
    "pid": Problem(pid, [(0, 50), (0, 10), (0, 100), (0.01, 10)]),
    "crane": Problem(crane, [(0, 1e4), (0, 1e4), (-5e4, 5e4), (-5e4, 5e4)]),
    "servo": Problem(servo, [(0, 20), (0, 1000)]),
    "low-pass": Problem(low_pass, [(0, 1)] + [(-2, 2), (-1, 1)] * 4),
    "coating": Problem(coating, [(0, 300)] * 6),
    "antenna": Problem(antenna, [(0.25, 2)] * 7),
    "truss": Problem(truss, [(0.1, 50)] * 10),
}  # fmt: skip
