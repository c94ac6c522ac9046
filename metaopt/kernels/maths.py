"""Branch-free elementary functions on vectors, good to a few units in the last place.

A call into libm would take the lanes apart. Each function here reduces its argument to a short
interval and sums a Taylor series there.
"""

import math

import numpy as np

from metaopt.kernels.compile import inline
from metaopt.kernels.lanes import Lanes, fma, from_bits, rint, splat, to_bits, where

# Highest power first.
_SIN_SERIES = tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(10, 0, -1))
_EXP_SERIES = tuple(1 / math.factorial(k) for k in range(13, -1, -1))
_ATANH_SERIES = tuple(1 / (2 * k + 1) for k in range(10, -1, -1))

# What float64 leaves out of π and ln 2.
_PI_REST = 1.2246467991473532e-16
_LN2 = math.log(2)
_LN2_REST = 2.3190468138462996e-17

# Adding this leaves a small whole number in the low bits of the mantissa.
_TO_LOW_BITS = 1.5 * 2.0**52
_MANTISSA_BITS = np.uint64(52)
_MANTISSA = np.uint64(2**52 - 1)
_SIGN_BIT = np.uint64(63)
_SMALLEST_NORMAL = 2.0**-1022


@inline
def minimum(x: Lanes, limit: Lanes | float) -> Lanes:
    """The smaller in each lane; a NaN in `x` stays."""
    return where(x > limit, limit, x)


@inline
def maximum(x: Lanes, limit: Lanes | float) -> Lanes:
    """The larger in each lane; a NaN in `x` stays."""
    return where(x < limit, limit, x)


@inline
def _polynomial(x: Lanes, coefficients: tuple[float, ...]) -> Lanes:
    total = splat(coefficients[0])
    for coefficient in coefficients[1:]:
        total = total * x + coefficient
    return total


@inline
def _signed_sine(rest: Lanes, half_turns: Lanes) -> Lanes:
    """sin(rest + π·half_turns), for |rest| ≤ π/2 and a whole number of half turns."""
    rest = minimum(maximum(rest, -2.0), 2.0)  # beyond 1e15 the reduction fails; stay bounded
    square = rest * rest
    value = rest + rest * square * _polynomial(square, _SIN_SERIES)
    return from_bits(to_bits(value) ^ (to_bits(half_turns + _TO_LOW_BITS) << _SIGN_BIT))


@inline
def sin(x: Lanes) -> Lanes:
    k = rint(x * (1 / math.pi))
    return _signed_sine(fma(k, -_PI_REST, fma(k, -math.pi, x)), k)


@inline
def cos(x: Lanes) -> Lanes:
    k = rint(x * (1 / math.pi) + 0.5)
    return _signed_sine(fma(k - 0.5, -_PI_REST, fma(k - 0.5, -math.pi, x)), k)


@inline
def sin_turns(x: Lanes) -> Lanes:
    """sin(2πx), with an exact reduction."""
    k = rint(x + x)
    return _signed_sine((x + x - k) * math.pi, k)


@inline
def cos_turns(x: Lanes) -> Lanes:
    """cos(2πx), with an exact reduction."""
    k = rint(x + x + 0.5)
    return _signed_sine((x + x - k + 0.5) * math.pi, k)


@inline
def exp(x: Lanes) -> Lanes:
    """eˣ; 0 below −708 and infinite above 709."""
    k = rint(x * (1 / _LN2))
    rest = fma(k, -_LN2_REST, fma(k, -_LN2, x))
    two_to_k = from_bits(to_bits(k + (_TO_LOW_BITS + 1023)) << _MANTISSA_BITS)
    value = _polynomial(rest, _EXP_SERIES) * two_to_k
    return where(x < -708.0, 0.0, where(x > 709.0, math.inf, value))


@inline
def log(x: Lanes) -> Lanes:
    """ln x for x ≥ 0. Subnormal numbers count as 0, which gives −∞."""
    bits = to_bits(x)
    exponent = from_bits((bits >> _MANTISSA_BITS) | to_bits(splat(2.0**52))) - (2.0**52 + 1023)
    mantissa = from_bits((bits & _MANTISSA) | to_bits(splat(1.0)))
    large = mantissa > math.sqrt(2.0)
    mantissa = where(large, 0.5 * mantissa, mantissa)
    exponent = where(large, exponent + 1.0, exponent)
    ratio = (mantissa - 1.0) / (mantissa + 1.0)  # ln m = 2·atanh(ratio)
    value = exponent * _LN2 + 2.0 * ratio * _polynomial(ratio * ratio, _ATANH_SERIES)
    return where(x < _SMALLEST_NORMAL, -math.inf, where(x < math.inf, value, x))


@inline
def power(x: Lanes, exponent: Lanes | float) -> Lanes:
    """x to a positive power, for x ≥ 0."""
    return exp(log(x) * exponent)
