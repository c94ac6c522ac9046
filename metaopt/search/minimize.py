"""Runs a search on a user's function."""

import contextlib
import inspect
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import Bounds, OptimizeResult

from metaopt.inputs.errors import InputError, attach_result, true_or_false
from metaopt.inputs.text_files import PathLike, given_path
from metaopt.objectives.adapters import check_box, describe, from_library
from metaopt.objectives.constraints import as_listed
from metaopt.objectives.problem import Problem
from metaopt.objectives.user_function import Objective
from metaopt.search.choice import AUTO, Choice
from metaopt.search.driver import Driver
from metaopt.search.parallel import MapLike
from metaopt.search.result import UNDER_WAY
from metaopt.search.search import Seed, checked_search, checked_seconds
from metaopt.solvers.lookup import MethodLike

DEFAULT_BUDGET = 20_000

Callback = Callable[..., Any]


def minimize(
    fun: Callable[..., Any],
    bounds: ArrayLike | Bounds | None = None,
    *,
    budget: int = DEFAULT_BUDGET,
    method: MethodLike = AUTO,
    seed: Seed = 0,
    args: Any = (),
    x0: ArrayLike | None = None,
    target: float | None = None,
    callback: Callback | None = None,
    vectorized: bool = False,
    workers: int | MapLike | None = 1,
    integrality: ArrayLike | None = None,
    constraints: Any = (),
    scale: ArrayLike | None = None,
    evaluated: tuple[ArrayLike, ArrayLike] | None = None,
    batch_size: int | None = None,
    tol: float | None = None,
    max_seconds: float | None = None,
    checkpoint: PathLike | None = None,
    progress: bool = True,
) -> OptimizeResult:
    """Search `bounds` for the lowest value of `fun(x, *args)`, in at most `budget` evaluations.

    Args:
        fun: Returns one number. NaN and +inf count as worst; -inf ends the search. A problem of
            metaopt, ioh or cocoex brings its bounds, integers and constraints. One that ioh
            maximises gets its highest value, and `target` and `evaluated` are in its own sign.
        bounds: A (lower, upper) pair for each coordinate, or SciPy's `Bounds`. Given `x0`, any or
            all of them may be None or infinite.
        method: A name from `metaopt.methods()`, which may have parameters, as in "de:f=0.7,cr=0.3";
            a training folder; or your own optimizer. "auto" chooses by the kind of problem.
        seed: A whole number, a NumPy generator, or None for a fresh one.
        x0: Is evaluated first, and joins the method's starting points.
        target: Ends the search after the batch in which a value is at most this.
        callback: Gets the result so far after each batch. It stops the search by returning true
            or by raising StopIteration.
        vectorized: `fun` takes an array (n, dim), one point in each row, and returns n values.
            SciPy's `differential_evolution` passes the transpose.
        workers: A number of processes (-1 for every core), or a function like `map`.
        integrality: True for each coordinate that is an integer.
        constraints: SciPy's `NonlinearConstraint`, `LinearConstraint` or `Bounds`, or a list.
        scale: Roughly how far from `x0` the optimum may lie, where bounds are missing.
        evaluated: Earlier points and their values, which the search starts from at no cost.
        batch_size: The points in each batch, whatever the method.
        tol: Ends the search once its gains stay below this, times the value if that is above 1.
        max_seconds: Ends the search after this time.
        checkpoint: A file that the search is saved in as it goes, and resumed from.
        progress: Whether a long search shows a bar on a terminal.

    Returns:
        SciPy's result, with `x`, `fun`, `maxcv`, `nfev`, `nit`, `success`, `status`, `message`, the
        `method`, and `history`, the best value after each evaluation. Under noise, `fun` is a mean
        of fresh values with the standard error `fun_error`. An exception that ends the search,
        Ctrl-C included, carries the result so far as its attribute `result`.
    """
    deadline = time.monotonic() + checked_seconds(max_seconds)
    objective = Objective(fun, args if isinstance(args, tuple) else (args,), bool(vectorized))
    library, sign = from_library(fun), 1.0
    if known := library or (describe(fun) if isinstance(fun, Problem) else None):
        objective, sign = replace(objective, fun=known.fun), known.sign
        bounds = known.bounds if bounds is None else bounds
        if integrality is None and np.any(known.integrality):
            integrality = known.integrality
        if known.constraints:
            constraints = [known.constraints, *as_listed(constraints)]
    search, limits = checked_search(
        bounds, budget, seed, x0, target, integrality=integrality, constraints=constraints,
        scale=scale, evaluated=evaluated, batch_size=batch_size, tol=tol,
    )  # fmt: skip
    if library:
        check_box(library, search.bounds)
    if sign < 0:
        earlier = search.earlier._replace(values=-search.earlier.values)
        search = replace(search, earlier=earlier, target=search.target and -search.target)
    path = None if checkpoint is None else given_path("checkpoint", checkpoint)
    driver = Driver(search, objective, limits, sign, deadline)
    driver.wants_to_stop = None if callback is None else _stop_test(callback)
    progress = true_or_false("progress", progress)
    try:
        choice = Choice(search, method)  # may import torch, which is long enough to be interrupted
        may_stop = any(each is not None for each in (target, callback, tol, max_seconds))
        choice.check(spends_all=not may_stop, tries=False)
        with contextlib.ExitStack() as cleanup:
            if path:
                driver.keep_in(path, method, choice, seed is not None, cleanup)
            driver.run(choice, workers, progress, cleanup)
    except BaseException as error:
        so_far, message = driver.result(), f"{type(error).__name__} ended the search."
        so_far.update(success=False, status=UNDER_WAY, message=message)
        attach_result(error, so_far)
        raise
    return driver.result()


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
