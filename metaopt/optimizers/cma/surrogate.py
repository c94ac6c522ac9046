"""lq-CMA-ES's model: a linear, diagonal or full quadratic regression on the latest evaluations.

Coordinates are counted from the best point and scaled by the points' spread, where pycma has raw
ones. The full model is used up to 40-D, since a fit costs O(D⁶).
"""

import math
from typing import NamedTuple

import numpy as np

from metaopt.kernels.arrays import Floats, Ints, Records, aligned_zeros, padded, record_type
from metaopt.kernels.compile import helper, inline
from metaopt.kernels.ranking import sort_indices
from metaopt.optimizers.base import copy_point, squared_distance
from metaopt.optimizers.linear_algebra import clear, dot, invert, least_squares

_LARGEST_FULL = 40
_STORE = record_type(count=np.int64, next=np.int64, capacity=np.int64, terms=np.int64)
_ORIGIN, _UNIT = range(2)


class Surrogate(NamedTuple):
    stores: Records
    points: Floats  # a ring, whose newest entry comes before `next`
    values: Floats
    frame: Floats  # indexed by _ORIGIN and _UNIT
    coefficients: Floats  # of 1, each coordinate, each square, and each product
    # Working space, which all runs share.
    order: Ints
    terms: Floats
    columns: Floats
    upper: Floats


@inline
def _most_terms(dim: int) -> int:
    return dim * (dim + 3) // 2 + 1 if dim <= _LARGEST_FULL else 2 * dim + 1


def new_surrogate(runs: int, population: int, max_dim: int) -> Surrogate:
    terms, width = (
        max(_most_terms(max_dim), _most_terms(min(max_dim, _LARGEST_FULL))),
        padded(max_dim),
    )
    capacity = padded(max(population, 2 * terms))
    return Surrogate(
        stores=np.zeros(runs, _STORE),
        points=aligned_zeros(runs, capacity, width),
        values=aligned_zeros(runs, capacity),
        frame=aligned_zeros(runs, 2, width),
        coefficients=aligned_zeros(runs, padded(terms)),
        order=np.zeros(capacity, np.int64),
        terms=aligned_zeros(padded(terms)),
        columns=aligned_zeros(terms + 1, capacity + width + 8),
        upper=aligned_zeros(terms, padded(terms + 1)),
    )


@helper
def empty(model: Surrogate, run: int, population: int, dim: int) -> None:
    store = model.stores[run]
    store.count = store.next = store.terms = 0
    store.capacity = max(population, 2 * _most_terms(dim))


@helper
def remember(model: Surrogate, run: int, point: Floats, value: float, dim: int) -> None:
    store = model.stores[run]
    if not abs(value) < 1e150:  # the fit squares it
        return
    for k in range(store.count):
        if (
            model.values[run, k] == value
            and squared_distance(model.points[run, k], point, dim) == 0
        ):
            return
    copy_point(point, model.points[run, store.next], dim)
    model.values[run, store.next] = value
    store.next, store.count = (
        (store.next + 1) % store.capacity,
        min(store.count + 1, store.capacity),
    )


@helper
def _expand(model: Surrogate, run: int, point: Floats, dim: int) -> None:
    count, terms, frame = model.stores[run].terms, model.terms, model.frame[run]
    clear(terms[count - 1 - (count - 1) % 8 :], 1)
    terms[0], place = 1.0, 2 * dim + 1
    for i in range(dim):
        terms[1 + i] = (point[i] - frame[_ORIGIN, i]) / frame[_UNIT, i]
    for i in range(dim if count > dim + 1 else 0):
        terms[1 + dim + i] = terms[1 + i] ** 2
        for j in range(i if count > 2 * dim + 1 else 0):
            terms[place + j] = terms[1 + i] * terms[1 + j]
        place += i


@helper
def predict(model: Surrogate, run: int, point: Floats, dim: int) -> float:
    """The value, less a constant. 0 before the first fit."""
    count = model.stores[run].terms
    if count == 0:
        return 0.0
    _expand(model, run, point, dim)
    value = dot(model.terms, model.coefficients[run], count)
    return value if abs(value) < math.inf else 0.0


@helper
def fit(model: Surrogate, run: int, dim: int) -> None:
    """The richest model that the points allow, on the best of them, which weigh most."""
    store, values, order = model.stores[run], model.values[run], model.order
    if store.count == 0:
        return
    count = dim + 1
    for richer in (2 * dim + 1, _most_terms(dim)):
        count = richer if 0.75 * store.count >= 1.1 * richer else count
    store.terms, used = count, min(store.count, max(count + 2, int(0.75 * (store.count + 1))))
    sort_indices(values, store.count, order)
    frame = model.frame[run]
    copy_point(model.points[run, order[0]], frame[_ORIGIN], dim)
    for i in range(dim):
        frame[_UNIT, i] = 1e-20
        for k in order[:used]:
            frame[_UNIT, i] += abs(model.points[run, k, i] - frame[_ORIGIN, i]) / used
    length = used + dim * (used < count)  # too few points: of the exact fits, take the flattest
    for j in range(count + 1):
        clear(model.columns[j], length)
        if used < count and 0 < j < count:
            model.columns[j, used + j - 1] = 1e-6
    for rank in range(used):
        weight = 20.0 - 19.0 * rank / max(used - 1, 1)
        _expand(model, run, model.points[run, order[rank]], dim)
        for j in range(count):
            model.columns[j, rank] = weight * model.terms[j]
        model.columns[count, rank] = weight * (values[order[rank]] - values[order[0]])
    clear(model.coefficients[run], count)
    least_squares(model.columns, count, length, model.upper, model.coefficients[run])


@helper
def kendall_tau(model: Surrogate, run: int, count: int, dim: int) -> float:
    """Between the model and the truth on the newest points."""
    store, predicted, true = model.stores[run], model.columns[0], model.columns[1]
    count, agreement = min(count, store.count), 0.0
    for k in range(count):
        place = (store.next - 1 - k) % store.capacity
        predicted[k] = predict(model, run, model.points[run, place], dim)
        true[k] = model.values[run, place]
        for other in range(k):
            agreement += np.sign(predicted[k] - predicted[other]) * np.sign(true[k] - true[other])
    return 2 * agreement / (count * (count - 1)) if count >= 3 else 0.0


@helper
def find_optimum(model: Surrogate, run: int, out: Floats, dim: int) -> bool:
    """The stationary point, or one far down a linear model. Returns whether there is one."""
    count, coefficients, frame = model.stores[run].terms, model.coefficients[run], model.frame[run]
    hessian, place, steepest = model.upper, 2 * dim + 1, 0.0
    for i in range(dim):
        steepest = max(steepest, abs(coefficients[1 + i]))
    if count == 0 or not 0.0 < steepest < math.inf:
        return False
    for i in range(dim):
        clear(hessian[i], dim)
        hessian[i, i] = 2 * coefficients[1 + dim + i] if count > dim + 1 else 1e-3 * steepest
        hessian[i, i] = hessian[i, i] or steepest  # all points may agree in a coordinate
        for j in range(i if count > 2 * dim + 1 else 0):
            hessian[i, j] = hessian[j, i] = coefficients[place + j]
        place += i
    if not invert(hessian, dim, model.order):
        return False
    for i in range(dim):
        step = 0.0
        for j in range(dim):
            step -= frame[_UNIT, i] * hessian[i, j] * coefficients[1 + j]
        if not abs(step) < math.inf:
            return False
        out[i] = frame[_ORIGIN, i] + step
        out[i] = min(max(out[i], -1.0), 1.0)
    return True
