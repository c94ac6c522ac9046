"""The BBOB formulas on tiles of eight points.

Hansen, Finck, Ros and Auger, Real-Parameter Black-Box Optimization Benchmarking 2009: Noiseless
Functions Definitions, INRIA RR-6829. Where COCO's code differs from that text, this follows COCO.
"""

import math

import numpy as np

from metaopt.kernels.arrays import Floats, Record
from metaopt.kernels.compile import helper, inline
from metaopt.kernels.lanes import (
    Lanes,
    absolute,
    any_lane,
    floor,
    lane_numbers,
    rint,
    splat,
    splat_entry,
    sqrt,
    where,
)
from metaopt.kernels.maths import (
    cos,
    cos_turns,
    exp,
    log,
    maximum,
    minimum,
    power,
    sin,
    sin_turns,
    small_exp,
)
from metaopt.objectives.bbob.instances import SCHWEFEL_OPTIMUM
from metaopt.objectives.tiles import get, put, sum_of_squares

_LOG_HEIGHTS_101 = np.log(np.concatenate([[10.0], np.linspace(1.1, 9.1, 100)]))
_LOG_HEIGHTS_21 = np.log(np.concatenate([[10.0], np.linspace(1.1, 9.1, 20)]))
_POWERS = np.array([2.0**j for j in range(33)])
_INVERSE_POWERS = np.array([0.5**j for j in range(33)])


# The two transformations work in passes: the processor overlaps the turns of a loop only if
# they are short.
@helper
def oscillate(z: Floats, spare: Floats, dim: int) -> None:
    """T_osz on each coordinate, in place."""
    for i in range(dim):
        put(spare, i, log(absolute(get(z, i))) * (0.5 / math.pi))
    for i in range(dim):
        positive, turns = get(z, i) > 0.0, get(spare, i)
        fast, slow = where(positive, 10.0, 5.5) * turns, where(positive, 7.9, 3.1) * turns
        put(spare, i, sin_turns(fast) + sin_turns(slow))
    for i in range(dim):
        x = get(z, i)
        put(z, i, where(x == 0.0, 0.0, x * small_exp(0.049 * get(spare, i))))


@helper
def skew(z: Floats, spare: Floats, beta: float, dim: int) -> None:
    """T_asy^β, in place."""
    for i in range(1, dim):
        size = absolute(get(z, i))
        put(spare, i, beta / (dim - 1) * i * sqrt(size) * log(size))
    for i in range(1, dim):
        x = get(z, i)
        put(z, i, where(x > 0.0, x * exp(get(spare, i)), x))


@helper
def stretch(z: Floats, diagonal: Floats, dim: int) -> None:
    """Λ, in place."""
    for i in range(dim):
        put(z, i, get(z, i) * diagonal[i])


@helper
def penalty(x: Floats, dim: int) -> Lanes:
    """f_pen."""
    total = splat(0.0)
    for i in range(dim):
        excess = maximum(absolute(get(x, i)) - 5.0, 0.0)
        total += excess * excess
    return total


@helper
def weighted_squares(z: Floats, weights: Floats, dim: int) -> Lanes:
    total = splat(0.0)
    for i in range(dim):
        total += weights[i] * get(z, i) * get(z, i)
    return total


@helper
def _rastrigin_ripple(z: Floats, dim: int) -> Lanes:
    cosines = splat(0.0)
    for i in range(dim):
        cosines += cos_turns(get(z, i))
    return 10.0 * (dim - cosines)


@helper
def rastrigin(z: Floats, dim: int) -> Lanes:
    return _rastrigin_ripple(z, dim) + sum_of_squares(z, 0, dim)


@helper
def bueche_rastrigin(z: Floats, dim: int) -> Lanes:
    for i in range(0, dim, 2):
        put(z, i, where(get(z, i) > 0.0, 10.0 * get(z, i), get(z, i)))
    return rastrigin(z, dim)


@helper
def linear_slope(x: Floats, x_opt: Floats, slopes: Floats, dim: int) -> Lanes:
    total = splat(0.0)
    for i in range(dim):
        total += slopes[i] * (5.0 - minimum(get(x, i) * math.copysign(1.0, x_opt[i]), 5.0))
    return total


@helper
def attractive_sector(z: Floats, spare: Floats, x_opt: Floats, scaling: float, dim: int) -> Lanes:
    total = splat(0.0)
    for i in range(dim):
        x = get(z, i)
        total += where(x * x_opt[i] > 0.0, 1e4, 1.0) * x * x
    put(z, 0, scaling * total)
    oscillate(z, spare, 1)
    return power(get(z, 0), 0.9)


@helper
def round_to_steps(z: Floats, dim: int) -> None:
    for i in range(dim):
        x = get(z, i)
        put(z, i, where(absolute(x) > 0.5, floor(x + 0.5), floor(10.0 * x + 0.5) / 10.0))


@inline
def _valley(z: Floats, i: int, scale: float, offset: float) -> Lanes:
    """One term of Rosenbrock's sum, at scale·z + offset."""
    here = scale * get(z, i) + offset
    bend = here * here - (scale * get(z, i + 1) + offset)
    return 100.0 * bend * bend + (here - 1.0) * (here - 1.0)


@helper
def rosenbrock(z: Floats, scale: float, offset: float, dim: int) -> Lanes:
    total = splat(0.0)
    for i in range(dim - 1):
        total += _valley(z, i, scale, offset)
    return total


@helper
def sharp_ridge(z: Floats, dim: int) -> Lanes:
    return get(z, 0) * get(z, 0) + 100.0 * sqrt(sum_of_squares(z, 1, dim))


@helper
def different_powers(z: Floats, dim: int) -> Lanes:
    for i in range(dim):
        put(z, i, log(absolute(get(z, i))) * (2.0 + 4.0 / (dim - 1) * i))
    total = splat(0.0)
    for i in range(dim):
        total += exp(get(z, i))
    return sqrt(total)


@helper
def weierstrass(z: Floats, spare: Floats, dim: int) -> Lanes:
    # Cubing e^(iθ) triples the angle, and loses less than the triple-angle formula for cos.
    for i in range(dim):
        put(spare, i, -sin_turns(get(z, i)))
        put(z, i, -cos_turns(get(z, i)))
    total = splat(0.0)
    for stage in range(4):
        for i in range(dim):
            real, imaginary, waves = get(z, i), get(spare, i), splat(0.0)
            for weight in (1.0, 0.5, 0.25):
                waves += weight * real
                real_2, imaginary_2 = real * real, imaginary * imaginary
                real = real * (real_2 - 3.0 * imaginary_2)
                imaginary = imaginary * (3.0 * real_2 - imaginary_2)
            total += waves * (1.0 / (1 << 3 * stage))
            put(z, i, real)
            put(spare, i, imaginary)
    excess = total / dim + (2.0 - 0.5**11)
    return 10.0 * excess * excess * excess


@helper
def schaffer(z: Floats, spare: Floats, dim: int) -> Lanes:
    for i in range(dim - 1):
        square = get(z, i) * get(z, i) + get(z, i + 1) * get(z, i + 1)
        put(spare, i, log(square))
        put(z, i, sqrt(square))
    for i in range(dim - 1):
        put(spare, i, exp(0.1 * get(spare, i)))
    total = splat(0.0)
    for i in range(dim - 1):
        wave = sin(50.0 * get(spare, i))
        total += sqrt(get(z, i)) * (1.0 + wave * wave)
    return total * total / (dim - 1) ** 2


@helper
def griewank_rosenbrock(z: Floats, dim: int) -> Lanes:
    total = splat(0.0)
    for i in range(dim - 1):
        valley = _valley(z, i, 1.0, 0.5)
        total += valley * (1 / 4000) - cos(valley)
    return 10.0 + 10.0 * total / (dim - 1)


@helper
def schwefel(x: Floats, x_opt: Floats, diagonal: Floats, dim: int) -> Lanes:
    waves = outside = previous = splat(0.0)
    for i in range(dim):
        centred = math.copysign(2.0, x_opt[i]) * get(x, i) - SCHWEFEL_OPTIMUM
        z = 100.0 * (diagonal[i] * (centred + 0.25 * previous) + SCHWEFEL_OPTIMUM)
        previous = centred
        excess = maximum(absolute(z) - 500.0, 0.0)
        waves = waves + z * sin(sqrt(absolute(z)))
        outside = outside + excess * excess
    return 0.01 * (418.9828872724339 - waves / dim + outside)


@inline
def highest_peak(
    z: Floats, scales: Floats, centres: Floats, peaks: int, guess: int, points: int, dim: int
) -> tuple[Lanes, int]:
    """The logarithm of Gallagher's highest peak at the first `points` points, and a next guess.

    A peak is given up once its sum is too low for all of them. A good guess makes that happen
    early, and never changes the result.
    """
    highest, winner = where(lane_numbers() < points, -math.inf, math.inf), guess
    for turn in range(peaks):
        peak = guess + turn - (peaks if guess + turn >= peaks else 0)
        level = splat_entry(_LOG_HEIGHTS_101 if peaks == 101 else _LOG_HEIGHTS_21, peak)
        done, row = 0, peak * scales.shape[1]
        while done < dim and any_lane(level > highest):
            stop = min(3 * done + 4, dim)
            for i in range(done, stop):
                offset = get(z, i) * splat_entry(scales, row + i) - splat_entry(centres, row + i)
                level -= offset * offset
            done = stop
        if any_lane(level > highest):
            highest, winner = maximum(highest, level), peak
    return highest, winner


@helper
def gallagher(highest: Lanes, z: Floats, spare: Floats) -> Lanes:
    put(z, 0, 10.0 - exp(highest))
    oscillate(z, spare, 1)
    return get(z, 0) * get(z, 0)


@inline
def _distance_to_grid(x: Lanes, j: int) -> Lanes:
    """The distance to the nearest multiple of 2⁻ʲ."""
    return absolute(x - rint(x * splat_entry(_POWERS, j)) * splat_entry(_INVERSE_POWERS, j))


@helper
def katsuura(z: Floats, dim: int) -> Lanes:
    product = roots = splat(1.0)
    for i in range(dim):
        x, odd, even = get(z, i), splat(0.0), splat(0.0)
        for j in range(1, 33, 2):
            odd += _distance_to_grid(x, j)
            even += _distance_to_grid(x, j + 1)
        product *= 1.0 + (i + 1) * (odd + even)
        if i % 100 == 99 or i == dim - 1:  # more factors could overflow
            roots, product = roots * power(product, 10.0 / dim**1.2), splat(1.0)
    return 10.0 / dim**2 * (roots - 1.0)


@helper
def centre_on_funnel(x: Floats, x_opt: Floats, z: Floats, dim: int) -> None:
    """Lunacek's x̂ − μ₀."""
    for i in range(dim):
        put(z, i, math.copysign(2.0, x_opt[i]) * get(x, i) - 2.5)


@helper
def lunacek(centred: Floats, rotated: Floats, dim: int) -> Lanes:
    depth = 1.0 - 1.0 / (2.0 * math.sqrt(dim + 20.0) - 8.2)
    apart = 2.5 + math.sqrt(5.25 / depth)  # μ₀ − μ₁
    other_funnel = splat(0.0)
    for i in range(dim):
        other_funnel += (get(centred, i) + apart) * (get(centred, i) + apart)
    funnels = minimum(sum_of_squares(centred, 0, dim), dim + depth * other_funnel)
    return funnels + _rastrigin_ripple(rotated, dim)


@inline
def rugged(
    header: Record, peaks: Floats, points: int, z: Floats, spare: Floats, outside: Lanes
) -> Lanes:
    """Functions 16 to 18 and 21 to 23, with their shares of f_pen, which is `outside`."""
    function, dim = header.function, header.dim
    if function == 16:
        return weierstrass(z, spare, dim) + 10.0 / dim * outside
    if function in (17, 18):
        return schaffer(z, spare, dim) + 10.0 * outside
    if function == 23:
        return katsuura(z, dim) + outside
    highest, header.likely_peak = highest_peak(
        z, peaks[0], peaks[1], 101 if function == 21 else 21, header.likely_peak, points, dim
    )
    return gallagher(highest, z, spare) + outside
