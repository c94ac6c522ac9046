"""Reads what an objective says about itself: an ioh or cocoex problem, or any other callable.

Neither library is imported. Whoever has one of their objects has done that already.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from metaopt.inputs.errors import InputError
from metaopt.kernels.arrays import Floats
from metaopt.objectives.problem import Problem

_BBOB_BOX = (-5.0, 5.0)


class Description(NamedTuple):
    fun: Callable[[Floats], Any]  # to be minimised
    bounds: Any  # None if it has none
    optimum: Any  # of `fun`; None if it is unknown
    name: str
    function: int = 1
    instance: int = 1
    sign: float = 1.0  # −1 if `fun` is the negative of what was given
    source: Any = None  # the ioh or cocoex problem behind `fun`


def describe(given: Any) -> Description:
    if known := from_library(given):
        return known
    names = getattr(given, "name", None), getattr(given, "__name__", None), type(given).__name__
    name = next(each for each in names if isinstance(each, str) and each != "<lambda>")
    bounds, optimum = getattr(given, "bounds", None), getattr(given, "optimum", None)
    source = getattr(given.suite, "source", None) if isinstance(given, Problem) else None
    return Description(given, bounds, optimum, name, source=source)


def from_library(given: Any) -> Description | None:
    """None unless it is an ioh or cocoex problem. One that we would get wrong is refused."""
    if _is_a(given, "ioh", "RealSingleObjective"):
        return _from_ioh(given)
    if _is_a(given, "ioh", "IntegerSingleObjective"):
        raise _refusal(f"ioh's {given.meta_data.name}", "integer variables")
    if _is_a(given, "cocoex", "Problem", "Noisifier"):
        return _from_cocoex(given)
    if _is_a(given, "cocoex", "BareProblem"):
        bounds, name = [_BBOB_BOX] * given.dimension, f"coco-{given.suite_name}"
        return Description(given, bounds, given.best_value(), name, given.function, given.instance)
    return None


def suite_members(given: Any) -> list[Any] | None:
    """The problems of an ioh or cocoex suite, or None for anything else."""
    if _is_a(given, "cocoex", "Suite"):  # looping over it would free each problem in turn
        return [given.get_problem(index) for index in range(len(given))]
    return list(given) if _is_a(given, "ioh", "RealBase", "IntegerBase") else None


def check_box(known: Description, box: Floats) -> None:
    """Refuse a box in which a library's problem would give NaN or a penalty for its value."""
    if len(box) != (dim := len(known.bounds)):
        raise InputError(f"{known.name} has {dim} variables, but the bounds have {len(box)}")
    for limits in _ioh_constraints(known.source) if logs_unseen(known.source) else ():
        if (box[:, 0] < limits.lb).any() or (box[:, 1] > limits.ub).any():
            raise InputError(f"the bounds reach beyond the box that {known.name} enforces")


def logs_unseen(source: Any) -> bool:
    """Whether it may have a logger that we cannot see: ioh does not say if one is attached."""
    return _is_a(source, "ioh", "RealSingleObjective")


def check_unobserved(source: Any) -> None:
    """A COCO observer ends a trial only when its problem is freed."""
    if _is_a(source, "cocoex", "Problem") and source.is_observed:
        raise InputError(
            f"{source.id} has an observer, which would log all runs as one trial; leave it out, "
            "or call metaopt.minimize once on each observed problem"
        )


def begin_run(source: Any, is_alone: bool) -> None:
    """Give an ioh logger a new trial, or keep it from logging runs that take turns as one."""
    check_unobserved(source)
    if logs_unseen(source):
        if not is_alone:
            source.detach_logger()
        source.reset()


def _from_ioh(problem: Any) -> Description:
    about, best = problem.meta_data, problem.optimum.y
    if not all(_is_a(each, "ioh", "RealBounds") for each in _ioh_constraints(problem)):
        raise _refusal(f"ioh's {about.name}", "constraints")
    sign = -1.0 if about.optimization_type.name == "MAX" else 1.0
    suites = [name for name in ("BBOB", "SBOX") if _is_a(problem, "ioh", name)]
    return Description(
        problem if sign > 0 else lambda x: -problem(x),
        np.column_stack([problem.bounds.lb, problem.bounds.ub]),
        sign * best if math.isfinite(best) else None,
        f"ioh-{suites[0].lower() if suites else about.name}",
        about.problem_id,
        about.instance,
        sign,
        problem,
    )


def _ioh_constraints(problem: Any) -> list[Any]:
    listed = (problem.constraints[k] for k in range(problem.constraints.n()))
    return [each for each in listed if each.enforced.name != "NOT"]


def _from_cocoex(problem: Any) -> Description:
    if problem.id is None:
        raise InputError(
            "this cocoex problem has been freed, as each is when a loop over its suite moves on; "
            "give the suite itself, or use suite.get_problem(index)"
        )
    suite = problem.suite.decode()  # the ids of bbob-largescale are like those of bbob
    for feature, is_there in {
        "several objectives": problem.number_of_objectives > 1,
        "constraints": problem.number_of_constraints,
        "integer variables": problem.number_of_integer_variables,
        "noise": "noisy" in suite or _is_a(problem, "cocoex", "Noisifier"),
    }.items():
        if is_there:
            raise _refusal(problem.id, feature)
    bounds = np.column_stack([problem.lower_bounds, problem.upper_bounds])
    numbers = problem.id_function, problem.id_instance
    return Description(problem, bounds, None, f"coco-{suite}", *numbers, source=problem)


def _is_a(given: object, library: str, *class_names: str) -> bool:
    return any(
        kind.__module__.partition(".")[0] == library and kind.__name__ in class_names
        for kind in type(given).__mro__
    )


def _refusal(name: str, feature: str) -> InputError:
    return InputError(
        f"{name} has {feature}; metaopt takes an ioh or cocoex problem only if it has real "
        "variables, one objective, no noise and no constraint but its bounds"
    )
