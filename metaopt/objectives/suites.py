"""The built-in suites, by name."""

from metaopt.errors import choose, whole_number
from metaopt.objectives.bbob.suite import BBOB
from metaopt.objectives.problem import Problem, Suite

SUITES: dict[str, Suite] = {"bbob": BBOB()}


def find_suite(name: str) -> Suite:
    return SUITES[choose("suite", name, SUITES)]


def problem(suite: str, function: int, instance: int = 1, dim: int = 10) -> Problem:
    """One benchmark problem: `p(x)` evaluates it, and it has `p.bounds` and `p.optimum`."""
    found = find_suite(suite)
    numbers = (
        whole_number("function", function),
        whole_number("instance", instance),
        whole_number("dim", dim),
    )
    found.check(*numbers)
    return Problem(found, *numbers)
