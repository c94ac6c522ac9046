"""The basic functions' formulas, for eight points or for one.

Coordinate i of `z` is the vector that starts at i·stride. With a stride of 8, its lanes are eight
points. With a stride of 1 only the first lane counts, and the coordinates lie side by side. So each
formula has its costly terms in a loop over whole vectors, which is up to eight times shorter for a
lone point, and adds them up in a loop over coordinates. Both strides run the same instructions on
a point's numbers, and so give the same bits.

`z` comes multiplied by `coordinate_scales`, and `terms` is working space.
"""

import math

from metaopt.kernels.arrays import LANES, Floats
from metaopt.kernels.compile import inline
from metaopt.kernels.lanes import Lanes, absolute, floor, fma, load, rint, splat, sqrt, store, where
from metaopt.kernels.maths import cos, cos_turns, exp, minimum, power, sin, sin_turns
from metaopt.objectives.tiles import get


@inline
def _sum(terms: Floats, n: int, stride: int) -> Lanes:
    total = splat(0.0)
    for i in range(n):
        total += load(terms, i * stride)
    return total


@inline
def squares(z: Floats, n: int, stride: int) -> Lanes:
    total = splat(0.0)
    for i in range(n):
        x = load(z, i * stride)
        total += x * x
    return total


@inline
def ripple(z: Floats, terms: Floats, n: int, stride: int) -> Lanes:
    """Σ (1 − cos 2πzᵢ), which Rastrigin, Ackley and Lunacek share."""
    for at in range(0, n * stride, LANES):
        store(terms, at, 1.0 - cos_turns(load(z, at)))
    return _sum(terms, n, stride)


@inline
def ackley(square_sum: Lanes, ripple_sum: Lanes, n: int) -> Lanes:
    funnel = 20.0 - 20.0 * exp(-0.2 * sqrt(square_sum * (1 / n)))
    return funnel + math.e * (1.0 - exp(ripple_sum * (-1 / n)))


@inline
def funnels(shifted: Floats, origin: Floats, n: int) -> Lanes:
    """The lower of Lunacek's two funnels, from the unrotated tile x − o."""
    depth = 1.0 - 1.0 / (2.0 * math.sqrt(n + 20.0) - 8.2)
    apart = 2.5 + math.sqrt(5.25 / depth)
    near = far = splat(0.0)
    for i in range(n):
        t = get(shifted, i) * (-0.2 if origin[i] < 0.0 else 0.2)
        near = near + t * t
        far = far + (t + apart) * (t + apart)
    return minimum(near, n + depth * far)


@inline
def zakharov(z: Floats, n: int, stride: int) -> Lanes:
    """The terms beside Σ zᵢ²."""
    slope = splat(0.0)
    for i in range(n):
        slope += 0.5 * (i + 1) * load(z, i * stride)
    square = slope * slope
    return square + square * square


@inline
def _valley(here: Lanes, following: Lanes) -> Lanes:
    """One term of Rosenbrock's sum, at z + 1."""
    bend = here * (here + 2.0) - following
    return 100.0 * bend * bend + here * here


@inline
def rosenbrock(z: Floats, n: int, stride: int) -> Lanes:
    total = splat(0.0)
    for i in range(n - 1):
        total += _valley(load(z, i * stride), load(z, (i + 1) * stride))
    return total


@inline
def griewank_rosenbrock(z: Floats, terms: Floats, n: int, stride: int) -> Lanes:
    for i in range(n):
        following = load(z, (i + 1) * stride if i + 1 < n else 0)
        store(terms, i * stride, _valley(load(z, i * stride), following))
    for at in range(0, n * stride, LANES):
        t = load(terms, at)
        store(terms, at, t * t * (1 / 4000) + (1.0 - cos(t)))
    return _sum(terms, n, stride)


@inline
def griewank(z: Floats, terms: Floats, n: int, stride: int) -> Lanes:
    for at in range(0, n * stride, LANES):
        store(terms, at, cos(load(z, at)))
    bowl, product = splat(0.0), splat(1.0)
    for i in range(n):
        x = load(z, i * stride)
        bowl += (i + 1) * x * x  # undoes the scale 1/√i
        product *= load(terms, i * stride)
    return bowl * (1 / 4000) + (1.0 - product)


@inline
def schwefel(z: Floats, terms: Floats, n: int, stride: int) -> Lanes:
    wall = 1e-4 / n
    for at in range(0, n * stride, LANES):
        v = load(z, at) + 420.9687462275036
        size = absolute(v)
        rest = fma(floor(size * (1 / 500)), -500.0, size)
        folded = absolute(where(rest < 0.0, rest, 500.0 - rest))  # 500 − size mod 500
        outside = size > 500.0
        m, excess = where(outside, folded, size), where(outside, size - 500.0, 0.0)
        wave = where(v < 0.0, -m, m) * sin(sqrt(m))
        store(terms, at, 418.9828872724338 - wave + wall * excess * excess)
    return _sum(terms, n, stride)


@inline
def cat_or_bat(z: Floats, n: int, stride: int, is_cat: bool) -> Lanes:
    """HappyCat or HGBat."""
    p = q = splat(0.0)
    for i in range(n):
        x = load(z, i * stride) - 1.0
        p, q = p + x, q + x * x
    groove = sqrt(absolute(q - n)) if is_cat else absolute((q - p) * (q + p))
    return sqrt(groove) + (0.5 * q + p) / n + 0.5


@inline
def katsuura(z: Floats, terms: Floats, n: int, stride: int) -> Lanes:
    for at in range(0, n * stride, LANES):
        x, weight, roughness = load(z, at), 1.0, splat(0.0)
        for _ in range(32):
            x, weight = x + x, 0.5 * weight
            roughness += absolute(x - rint(x)) * weight
        store(terms, at, roughness)
    product = splat(1.0)
    for i in range(n):
        product *= 1.0 + (i + 1) * load(terms, i * stride)
    return 10.0 / (n * n) * (power(product, 10.0 / n**1.2) - 1.0)


@inline
def _pair_squares(z: Floats, terms: Floats, n: int, stride: int) -> None:
    """zᵢ² + zᵢ₊₁², where the first coordinate follows the last."""
    for i in range(n):
        here, following = load(z, i * stride), load(z, (i + 1) * stride if i + 1 < n else 0)
        store(terms, i * stride, here * here + following * following)


@inline
def schaffer_f6(z: Floats, terms: Floats, n: int, stride: int) -> Lanes:
    _pair_squares(z, terms, n, stride)
    for at in range(0, n * stride, LANES):
        square = load(terms, at)
        wave, damping = sin(sqrt(square)), 1.0 + 0.001 * square
        store(terms, at, 0.5 + (wave * wave - 0.5) / (damping * damping))
    return _sum(terms, n, stride)


@inline
def schaffer_f7(z: Floats, terms: Floats, n: int, stride: int) -> Lanes:
    _pair_squares(z, terms, n, stride)
    for at in range(0, (n - 1) * stride, LANES):
        square = load(terms, at)
        wave = sin(50.0 * power(square, 0.1))
        store(terms, at, sqrt(sqrt(square)) * (1.0 + wave * wave))
    mean = _sum(terms, n - 1, stride) * (1 / (n - 1))
    return mean * mean


@inline
def levy(z: Floats, terms: Floats, n: int, stride: int) -> Lanes:
    """Here z is w − 1; a squared sine does not notice the half turn that this drops."""
    for at in range(0, (n - 1) * stride, LANES):
        x = load(z, at)
        wave = sin(math.pi * x + 1.0)
        store(terms, at, x * x * (1.0 + 10.0 * wave * wave))
    last = load(z, (n - 1) * stride)
    first_wave, last_wave = sin_turns(0.5 * load(z, 0)), sin_turns(last)
    ends = first_wave * first_wave + last * last * (1.0 + last_wave * last_wave)
    return ends + _sum(terms, n - 1, stride)
