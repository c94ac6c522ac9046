"""`minimize` as a method of `scipy.optimize.minimize`."""

import inspect
import warnings
from collections.abc import Callable
from typing import Any

from scipy.optimize import OptimizeResult, OptimizeWarning

from metaopt.inputs.errors import whole_number
from metaopt.search.minimize import DEFAULT_BUDGET, minimize
from metaopt.search.result import STOPPED

_LIMIT_REACHED = 1  # SciPy's usual status


def scipy_method(
    fun: Callable[..., Any],
    x0: Any,
    args: Any = (),
    *,
    bounds: Any = None,
    constraints: Any = (),
    callback: Callable[..., Any] | None = None,
    jac: Any = None,
    hess: Any = None,
    hessp: Any = None,
    maxfev: int | None = None,
    maxiter: int | None = None,
    disp: bool = False,
    **options: Any,
) -> OptimizeResult:
    """Give it as `method=metaopt.scipy_method`.

    Its options are `maxfev` (the budget), `maxiter` (batches), `disp`, and the keywords of
    `metaopt.minimize`. As in SciPy, the callback gets `xk`, or the result if its one parameter is
    named `intermediate_result`, and stops the search only by raising StopIteration.
    """
    if any(each not in (None, False) for each in (jac, hess, hessp)):
        warnings.warn("metaopt does not use jac, hess or hessp", RuntimeWarning, stacklevel=3)
    if unknown := options.keys() - inspect.signature(minimize).parameters.keys():
        warnings.warn(f"Unknown solver options: {', '.join(sorted(unknown))}", OptimizeWarning, 3)
    most = None if maxiter is None else whole_number("maxiter", maxiter, 1)
    try:
        takes_result = {*inspect.signature(callback or print).parameters} == {"intermediate_result"}
    except ValueError:  # some built-in functions have no signature
        takes_result = False

    def after_batch(so_far: OptimizeResult) -> bool:
        if callback and takes_result:
            callback(intermediate_result=so_far)
        elif callback:
            callback(so_far.x)
        return so_far.nit == most

    settings: dict[str, Any] = {
        "budget": DEFAULT_BUDGET if maxfev is None else maxfev,
        "progress": bool(disp),
    }
    settings |= {key: options[key] for key in options.keys() - unknown}
    result = minimize(
        fun, bounds, args=args, x0=x0, constraints=constraints,
        callback=after_batch if callback or most else None, **settings,
    )  # fmt: skip
    if result.status == STOPPED and result.nit == most:
        result.update(
            status=_LIMIT_REACHED, message="Maximum number of iterations has been exceeded."
        )
    elif result.status == STOPPED:
        result.message = "`callback` raised `StopIteration`."
    if disp:
        print(f"{result.message}\n    Value: {result.fun}\n    Evaluations: {result.nfev}")
    return result
