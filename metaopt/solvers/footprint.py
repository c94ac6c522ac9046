"""The memory that a method takes for one run."""

from functools import partial

from metaopt.engine.engine import Engine
from metaopt.envs.episodes import Episodes
from metaopt.memory import array_bytes, require_memory
from metaopt.solvers.method import Baseline, Method
from metaopt.solvers.steered import Steered

_BYTES_PER_VALUE_KEPT = 16  # in a search's history, and in the result's copy of it


def _state(method: Method, dim: int, budget: int) -> object:
    if isinstance(method, Steered):
        return Episodes(method.env, 1, [dim], budget, **method.options)
    if isinstance(method, Baseline):
        engine = Engine(1, dim, budget, method.optimizer.capacity(dim, budget))
        return engine, method.optimizer(engine.board, dim, budget)
    return None


def run_needs(method: Method, dim: int, budget: int) -> tuple[str, int]:
    """What to call a run's state, and its bytes."""
    name = f"{method.name} in {dim:,}-D"
    return name, array_bytes(name, partial(_state, method, dim, budget))


def require_room_to_search(method: Method, dim: int, budget: int, spends_all: bool) -> None:
    """A search that may be stopped need not have room for the history of its whole budget."""
    name, size = run_needs(method, dim, budget)
    history = budget * _BYTES_PER_VALUE_KEPT * spends_all
    require_memory({name: size, f"the history of {budget:,} evaluations": history})
