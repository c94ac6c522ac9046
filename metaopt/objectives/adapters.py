"""Reads what an objective says about itself: an ioh or cocoex problem, or any other callable.

Neither library is imported. Whoever has one of their objects has done that already.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from metaopt.inputs.errors import InputError
from metaopt.kernels.arrays import Floats
from metaopt.objectives.constraints import AtMostZero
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
    integrality: Any = None
    constraints: Any = None  # in SciPy's forms, or as `Constraints`
    is_noisy: bool = False
    twin: str = ""  # the built-in suite with the same problem, which knows the truth


def describe(given: Any) -> Description:
    if known := from_library(given):
        return known
    names = getattr(given, "name", None), getattr(given, "__name__", None), type(given).__name__
    name = next(each for each in names if isinstance(each, str) and each != "<lambda>")
    bounds, optimum = getattr(given, "bounds", None), getattr(given, "optimum", None)
    if not isinstance(given, Problem):
        return Description(given, bounds, optimum, name)
    count, source = given.traits.constraints, getattr(given.suite, "source", None)
    return Description(
        given, bounds, optimum, name, source=source, integrality=given.integrality,
        constraints=AtMostZero(given.constraint, count) if count else None,
    )  # fmt: skip


def from_library(given: Any) -> Description | None:
    """None unless it is an ioh or cocoex problem. One with several objectives is refused."""
    if logs_unseen(given):
        return _from_ioh(given)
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
        if _is_ioh_box(limits) and ([-limits.lb, limits.ub] < box.T * [[-1], [1]]).any():
            raise InputError(f"the bounds reach beyond the box that {known.name} enforces")


def logs_unseen(source: Any) -> bool:
    """Whether it may have a logger that we cannot see: ioh does not say if one is attached."""
    return _is_a(source, "ioh", "RealSingleObjective", "IntegerSingleObjective")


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
    sign = -1.0 if about.optimization_type.name == "MAX" else 1.0
    suites = [name for name in ("BBOB", "SBOX") if _is_a(problem, "ioh", name)]
    is_whole, count = _is_a(problem, "ioh", "IntegerSingleObjective"), len(_ioh_rules(problem))
    is_plain = sign > 0 and not (is_whole or count)
    return Description(
        problem if is_plain else functools.partial(_ioh_value, problem, sign, is_whole, count > 0),
        np.column_stack([problem.bounds.lb, problem.bounds.ub]),
        sign * best if math.isfinite(best) and not count else None,
        f"ioh-{suites[0].lower() if suites else about.name}",
        about.problem_id,
        about.instance,
        sign,
        problem,
        is_whole,
        AtMostZero(functools.partial(_ioh_violations, problem, is_whole), count) if count else None,
    )


def _ioh_value(problem: Any, sign: float, is_whole: bool, has_rules: bool, x: Floats) -> Any:
    """ioh adds each constraint's value as a penalty, even a negative one. That is left out."""
    if has_rules and x.ndim == 2:
        return [_ioh_value(problem, sign, is_whole, has_rules, row) for row in x]
    value = problem(x.astype(np.int64) if is_whole else x)
    return sign * (problem.state.y_unconstrained if has_rules else np.asarray(value))


def _ioh_violations(problem: Any, is_whole: bool, x: Floats) -> list[float]:
    rules = _ioh_rules(problem)
    for rule in rules:
        rule.compute_violation(x.astype(np.int64) if is_whole else x)
    return [rule.violation() for rule in rules]


def _is_ioh_box(constraint: Any) -> bool:
    return _is_a(constraint, "ioh", "RealBounds", "IntegerBounds")


def _ioh_rules(problem: Any) -> list[Any]:
    """The constraints that a user has added. The graph problems work theirs into the value."""
    added = "RealConstraint", "IntegerConstraint"
    return [each for each in _ioh_constraints(problem) if _is_a(each, "ioh", *added)]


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
    if problem.number_of_objectives > 1:
        raise InputError(f"{problem.id} has several objectives; metaopt minimises one")
    is_whole = np.arange(problem.dimension) < problem.number_of_integer_variables
    is_noisy = suite == "bbob-noisy" or _is_a(problem, "cocoex", "Noisifier")
    count = problem.number_of_constraints
    return Description(
        problem,
        np.column_stack([problem.lower_bounds, problem.upper_bounds]),
        None,
        f"coco-{suite}",
        problem.id_function,
        problem.id_instance,
        source=problem,
        integrality=is_whole,
        constraints=AtMostZero(problem.constraint, count) if count else None,
        is_noisy=is_noisy,
        twin=suite if is_noisy or count or is_whole.any() else "",
    )


def _is_a(given: object, library: str, *class_names: str) -> bool:
    return any(
        kind.__module__.partition(".")[0] == library and kind.__name__ in class_names
        for kind in type(given).__mro__
    )
