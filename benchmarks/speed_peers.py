"""Evaluations per second on one core, each beside the fastest peer that we know."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import ioh
import minionpy
import numpy as np
import pygmo
from modcma import c_maes
from scipy.optimize import differential_evolution
from speed_timing import (
    BUDGET,
    Table,
    Work,
    beside_peer,
    comparison,
    median_rates,
    time_training,
    training_title,
)

import metaopt

_RUNS = 64
_MEMBERS = 50
_GENERATIONS = BUDGET // _MEMBERS - 1
# Neither peer has a 40-D CEC2014 or CEC2022 function, so they get a smaller, cheaper problem.
_CEC_DIM = {10: 10, 40: 30}
_STEPS_AT_40 = 50_000  # a whole training there would take longer than all other rows together


class Row(NamedTuple):
    title: str
    ours: Work  # a training gives its rate
    peer_title: str
    peer: Work
    least_ratio: float  # at 10-D; at 40-D it is 1


def _evaluation(make: Callable[[int, int, int], Callable], dim: int, repeats: int) -> Work:
    problems = [make(function, 1, dim) for function in range(1, 25)]
    points = np.random.default_rng(0).uniform(-5, 5, (1_000, dim))
    return lambda: sum(len(problem(points)) for problem in problems for _ in range(repeats))


def pygmo_de(dim: int) -> tuple[str, Work]:
    problem = pygmo.problem(pygmo.cec2014(9, _CEC_DIM[dim]))

    def run(seed: int) -> int:
        algorithm = pygmo.algorithm(pygmo.de(_GENERATIONS, ftol=0, xtol=0, seed=seed))
        return algorithm.evolve(pygmo.population(problem, _MEMBERS, seed=seed)).problem.get_fevals()

    return f"pygmo's de, CEC2014 F9, {_CEC_DIM[dim]}-D", lambda: sum(map(run, range(100 // dim)))


def _minionpy_lshade(dim: int) -> tuple[str, Work]:
    name, dim = "CEC2022 F4" if dim == 10 else "CEC2014 F9", _CEC_DIM[dim]
    problem = minionpy.CEC2022Functions(4, dim) if dim == 10 else minionpy.CEC2014Functions(9, dim)

    def run(seed: int) -> int:
        bounds, options = [(-100, 100)] * dim, {"population_size": 18 * dim, "x_tol": 0.0}
        optimizer = minionpy.LSHADE(problem, bounds, maxevals=BUDGET, seed=seed, options=options)
        return optimizer.optimize().nfev

    return f"minionpy's LSHADE, {name}, {dim}-D", lambda: sum(map(run, range(60 // dim)))


def _modcma_ipop(dim: int) -> Work:
    problem, modules = ioh.get_problem(15, 1, dim), c_maes.parameters.Modules()
    modules.restart_strategy = c_maes.options.RestartStrategy.IPOP

    def run(seed: int) -> int:
        problem.reset()
        c_maes.utils.set_seed(seed)
        box = {"lb": problem.bounds.lb, "ub": problem.bounds.ub}
        settings = c_maes.parameters.Settings(dim, modules, budget=BUDGET, sigma0=2.0, **box)
        c_maes.ModularCMAES(settings).run(problem)
        return problem.state.evaluations

    return lambda: sum(map(run, range(40 // dim)))


def _training_row(dim: int, steps: int | None) -> Row:
    steps = min(steps or _STEPS_AT_40, _STEPS_AT_40) if dim == 40 else steps
    settings = {"problems": "bbob:d40"} if dim == 40 else {}
    return Row(
        f"{training_title(steps)}, everything included",
        lambda: time_training("ppo", steps, 1, **settings).cpu_rate,
        *pygmo_de(dim),
        2.4,
    )


def _sphere(x: np.ndarray) -> float:
    return x @ x


def _function_row(dim: int) -> Row:
    bounds = [(-5, 5)] * dim
    members = np.random.default_rng(0).uniform(-5, 5, (_MEMBERS, dim))
    same = {"strategy": "rand1bin", "mutation": 0.5, "recombination": 0.9, "updating": "deferred"}
    whole_budget = {"maxiter": _GENERATIONS, "tol": 0, "polish": False}
    return Row(
        "one `de` run on a Python function",
        lambda: metaopt.minimize(_sphere, bounds, budget=BUDGET, method="de").nfev,
        "SciPy's differential_evolution",
        lambda: differential_evolution(_sphere, bounds, init=members, **same, **whole_budget).nfev,
        3,
    )


def _batch_row(method: str, suite: str, function: int, dim: int) -> tuple[str, Work]:
    work = comparison([method], f"{suite}:f{function}:i1:d{dim}", _RUNS)
    return f"`{method}` on {suite} f{function}, {_RUNS} runs", work


_ROWS: dict[str, Callable[[int, int | None], Row]] = {
    "evaluation": lambda dim, _: Row(
        "the 24 BBOB functions, 1,000 points a call",
        _evaluation(functools.partial(metaopt.problem, "bbob"), dim, 200 // dim),
        "ioh's batched call",
        _evaluation(ioh.get_problem, dim, 80 // dim),
        8,
    ),
    "de": lambda dim, _: Row(*_batch_row("de", "cec2022", 4, dim), *pygmo_de(dim), 9),
    "l-shade": lambda dim, _: Row(
        *_batch_row("l-shade", "cec2022", 4, dim), *_minionpy_lshade(dim), 8
    ),
    "cma-es": lambda dim, _: Row(
        *_batch_row("ipop-cma-es", "bbob", 15, dim), "modcma's C++ IPOP, ioh", _modcma_ipop(dim), 22
    ),
    "training": _training_row,
    "function": lambda dim, _: _function_row(dim),
}


def _training_rates(row: Row, rounds: int) -> list[float]:
    """Training runs once, between two series of its peer's rounds."""
    time_training("ppo", 4_000, 1)  # compiles
    before, ours = median_rates([row.peer], rounds), row.ours()
    return [ours, float(np.mean(before + median_rates([row.peer], rounds)))]


def table(chosen: Sequence[str], dims: Sequence[int], rounds: int, steps: int | None) -> Table:
    yield "Work", "D", "Million evaluations/s", "Peer", "Its rate", "Ratio", "Target"
    for dim in dims:
        for name in filter(chosen.__contains__, _ROWS):
            row = _ROWS[name](dim, steps)
            if name == "training":
                ours, theirs = _training_rates(row, rounds)
            else:
                ours, theirs = median_rates([row.ours, row.peer], rounds)
            least = row.least_ratio if dim == 10 else 1
            yield row.title, str(dim), *beside_peer(ours, row.peer_title, theirs, least)
