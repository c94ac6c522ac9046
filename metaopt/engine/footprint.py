"""The memory that runs take, measured on one that is built and never started."""

from collections.abc import Callable
from functools import partial

from metaopt.memory import array_bytes, require_memory
from metaopt.objectives.problem_set import ProblemSet


def evaluator_bytes(problems: ProblemSet, dim: int) -> int:
    """What one run needs to hold any problem of the set."""
    kinds = {group.suite.evaluator for group in problems.groups}
    return sum(array_bytes(f"a problem in {dim:,}-D", partial(kind, 1, dim)) for kind in kinds)


def require_room_for_envs(count: int, make: Callable[[int], object], problems: ProblemSet) -> None:
    """`make(n)` builds the state of n environments."""
    dim = problems.dims[-1]
    name = f"{count:,} {'environment' if count == 1 else 'environments'} in {dim:,}-D"
    each = array_bytes(name, partial(make, 1)) + evaluator_bytes(problems, dim)
    require_memory({name: count * each})
