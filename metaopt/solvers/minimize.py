"""Runs one method on a user's function."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import Bounds, OptimizeResult

from metaopt.errors import InputError
from metaopt.kernels.arrays import Floats
from metaopt.objectives.calls import Objective
from metaopt.solvers.lookup import DEFAULT_METHOD, MethodLike, find_method
from metaopt.solvers.search import Batch, Seed, checked_search
from metaopt.solvers.spreading import MapLike, spreading
from metaopt.solvers.tally import Tally

DEFAULT_BUDGET = 20_000

Callback = Callable[..., Any]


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
        fun: Returns one number. NaN and +inf count as worst; -inf ends the search.
        bounds: A finite (lower, upper) pair for each coordinate, or SciPy's `Bounds`.
        method: A name from `metaopt.methods()`, a training folder, or your own optimizer.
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
        `history`, the best value after each evaluation.
    """
    objective = Objective(fun, args if isinstance(args, tuple) else (args,), bool(vectorized))
    search = checked_search(bounds, budget, seed, x0, target)
    wants_to_stop = None if callback is None else _stop_test(callback)
    spread, found, tally = spreading(objective, workers), find_method(method), Tally(search)
    search.check_room(found, spends_all=target is None and callback is None)

    def answer(batch: Batch) -> Floats | None:
        points = batch.points
        if vectorized and tally.count == 0 and len(points) == points.shape[1] > 1:
            # On a square array, a function that reads points from columns would go unnoticed.
            values = np.concatenate([evaluate(points[:1]), evaluate(points[1:])])
        else:
            values = evaluate(points)
        tally.add(points, values)
        if wants_to_stop and wants_to_stop(tally.result(final=False)):
            tally.is_stopped = True
        return None if tally.is_over else values

    with spread as evaluate:
        search.run(found, answer)
    return tally.result()
