"""Runs one method on a user's function."""

import contextlib
import copy
import inspect
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import Bounds, OptimizeResult

from metaopt.inputs.contracts import without_tensors
from metaopt.inputs.errors import InputError, attach_result
from metaopt.kernels.arrays import Floats
from metaopt.objectives.adapters import check_box, from_library
from metaopt.objectives.user_function import Objective
from metaopt.search.parallel import MapLike, PartialBatch, batch_evaluator
from metaopt.search.search import UNDER_WAY, AskedPoints, BestSoFar, Seed, checked_search
from metaopt.solvers.lookup import DEFAULT_METHOD, MethodLike, find_method

DEFAULT_BUDGET = 20_000

Callback = Callable[..., Any]


def minimize(
    fun: Callable[..., Any],
    bounds: ArrayLike | Bounds,
    *,
    budget: int = DEFAULT_BUDGET,
    method: MethodLike = DEFAULT_METHOD,
    seed: Seed = 0,
    args: Any = (),
    x0: ArrayLike | None = None,
    target: float | None = None,
    callback: Callback | None = None,
    vectorized: bool = False,
    workers: int | MapLike | None = 1,
) -> OptimizeResult:
    """Search `bounds` for the lowest value of `fun(x, *args)`, in at most `budget` evaluations.

    Args:
        fun: Returns one number. NaN and +inf count as worst; -inf ends the search. An ioh
            problem that is maximised gets its highest value, and `target` is in its own sign.
        bounds: A finite (lower, upper) pair for each coordinate, or SciPy's `Bounds`.
        method: A name from `metaopt.methods()`, which may have parameters, as in "de:f=0.7,cr=0.3";
            a training folder; or your own optimizer.
        seed: A whole number, a NumPy generator, or None for a fresh one.
        x0: Is evaluated first, and joins the method's starting points.
        target: Ends the search after the batch in which a value is at most this.
        callback: Gets the result so far after each batch. It stops the search by returning true
            or by raising StopIteration.
        vectorized: `fun` takes an array (n, dim), one point in each row, and returns n values.
            SciPy's `differential_evolution` passes the transpose.
        workers: A number of processes (-1 for every core), or a function like `map`.

    Returns:
        SciPy's result, with `x`, `fun`, `nfev`, `nit`, `success`, `status`, `message`, and
        `history`, the best value after each evaluation. An exception that ends the search, Ctrl-C
        included, carries the result so far as its attribute `result`.
    """
    objective = Objective(fun, args if isinstance(args, tuple) else (args,), bool(vectorized))
    search, sign = checked_search(bounds, budget, seed, x0, without_tensors(target)), 1.0
    if known := from_library(fun):
        check_box(known, search.bounds)
        sign = known.sign
    if search.target is not None:
        search = replace(search, target=sign * search.target)
    wants_to_stop = None if callback is None else _stop_test(callback)
    best = BestSoFar(search)

    def result(final: bool = True) -> OptimizeResult:
        so_far = best.result(final)
        if sign < 0:
            message = so_far.message.replace(repr(so_far.fun), repr(-so_far.fun))
            so_far.update(fun=-so_far.fun, history=-so_far.history, message=message)
        return so_far

    # The latest batch and the result before it, since Ctrl-C may come in the middle of counting.
    latest = copy.copy(best), PartialBatch(search.bounds[:0])

    def answer(batch: AskedPoints) -> Floats | None:
        nonlocal latest
        latest = copy.copy(best), (finished := PartialBatch(points := batch.points))
        # On a square array, a function that reads points from columns would go unnoticed.
        is_square = vectorized and best.count == 0 and len(points) == points.shape[1] > 1
        for part in (points[:1], points[1:]) if is_square else (points,):
            evaluate(part, finished)
        best.add(points, values := sign * np.array(finished.values))
        if wants_to_stop and wants_to_stop(result(final=False)):
            best.is_stopped = True
        return None if best.is_over else values

    try:
        found = find_method(method)  # may import torch, which is long enough to be interrupted
        search.check_room(found, spends_all=target is None and callback is None)
        with contextlib.ExitStack() as cleanup:
            evaluate = batch_evaluator(objective, workers, cleanup)
            search.run(found, answer)
    except BaseException as error:
        best, finished = latest
        if finished.values:
            best.add(finished.points(), sign * np.array(finished.values))
        so_far, message = result(), f"{type(error).__name__} ended the search."
        so_far.update(success=False, status=UNDER_WAY, message=message)
        attach_result(error, so_far)
        raise
    return result()


def _stop_test(callback: Callback) -> Callable[[OptimizeResult], bool]:
    """As in SciPy, a callback stops the run by returning true or by raising StopIteration."""
    try:
        signature = inspect.signature(callback)
        by_name = list(signature.parameters) == ["intermediate_result"]
        by_name &= "/" not in str(signature)
        if not by_name:
            signature.bind(None)
    except ValueError:  # some built-in functions have no signature
        by_name = False
    except TypeError:
        raise InputError(
            f"callback must be a function of one argument, the result so far, not {callback!r}"
        ) from None

    def wants_to_stop(result: OptimizeResult) -> bool:
        try:
            return bool(callback(intermediate_result=result) if by_name else callback(result))
        except StopIteration:
            return True

    return wants_to_stop
