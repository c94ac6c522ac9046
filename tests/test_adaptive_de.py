"""The rules of the adaptive differential evolutions, beyond the suite that all optimizers pass."""

import numpy as np
import pytest

import metaopt
from metaopt.engine.engine import Engine
from metaopt.optimizers.adaptive import AdaptiveDE
from metaopt.optimizers.catalogue import OPTIMIZERS
from metaopt.solvers.method import Baseline, Run

ADAPTIVE = [name for name, kind in OPTIMIZERS.items() if issubclass(kind, AdaptiveDE)]
ROW = np.array([0])


def bbob(function, dim=10):
    return metaopt.problem("bbob", function=function, instance=1, dim=dim)


def started(name, problem, budget):
    kind = OPTIMIZERS[name]
    engine = Engine(1, problem.dim, budget, kind.capacity(problem.dim, budget))
    optimizer = kind(engine.board, problem.dim, budget)
    engine.load(0, problem, 0)
    engine.start(optimizer, ROW)
    return engine, optimizer


@pytest.mark.parametrize("name", ["l-srtde", "jde21"])
@pytest.mark.parametrize("dim", [1, 4])
@pytest.mark.parametrize("step", [1e-12, 0.5], ids=["smooth", "stepped"])
def test_asking_for_several_trials_gives_the_points_of_asking_for_one(name, dim, step):
    def run(most):
        points, asks = [], []

        class Counted(OPTIMIZERS[name]):
            lookahead = most

            def ask(self, rows):
                super().ask(rows)
                asks.append(self.board.asked[0])

        def fun(x):
            points.append(x.tolist())
            return float(np.sum(x**2 - np.cos(9 * x)) // step)

        Baseline(name, Counted).run([Run(metaopt.function_problem(fun, [(-2, 3)] * dim), 0)], 8000)
        return points, np.mean(asks)

    one_by_one, _ = run(1)
    together, mean_ask = run(OPTIMIZERS[name].lookahead)
    assert together == one_by_one
    assert mean_ask > 2


@pytest.mark.parametrize("name", ADAPTIVE)
def test_a_reused_slot_keeps_nothing_of_its_last_run(name):
    engine, optimizer = started(name, bbob(7), 6_000)
    engine.advance(optimizer, ROW, 4_321)
    engine.load(0, bbob(15, dim=3), 0)
    engine.start(optimizer, ROW)
    engine.advance(optimizer, ROW, 6_000)
    fresh = Baseline(name, OPTIMIZERS[name]).run([Run(bbob(15, dim=3), 0)], 6_000)
    assert engine.ledger.curves.tolist() == fresh.ledger.curves.tolist()
    assert engine.board.streams["counter"] == fresh.board.streams["counter"]
