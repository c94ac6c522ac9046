"""Holds bobyqa, slsqp, lq-cma-es, sep-cma-es and lm-ma-es against independent programs.

Both sides call the same Python function, start at random points, restart until the budget is spent,
and stop at an error of 1e-8. Speed is evaluations per second, with the function's own time left
out. lm-ma-es also needs `pip install --no-deps pypop7==0.0.82`.
"""

import argparse
import contextlib
import time
import warnings

import cma
import cocoex
import numpy as np
import pybobyqa
from scipy import optimize, stats
from speed_timing import print_table

import metaopt


class Spent(BaseException):
    pass


class Counted:
    """Keeps COCO's error, and ends the run."""

    def __init__(self, suite, problem, budget):
        self.problem, self.left, self.error, self.seconds = problem, budget, np.inf, 0.0
        numbers = problem.id_function, problem.id_instance, problem.dimension
        self.optimum = metaopt.problem(suite, *numbers).optimum
        self.bounds = np.column_stack([problem.lower_bounds, problem.upper_bounds])

    def __call__(self, x):
        began = time.perf_counter()
        value = float(self.problem(x := np.asarray(x)))
        self.left, error = self.left - 1, max(value - self.optimum, 0.0)
        if self.problem.number_of_constraints:
            error += np.maximum(self.problem.constraint(x), 0.0).sum()
        self.error, self.seconds = (
            min(self.error, error),
            self.seconds + time.perf_counter() - began,
        )
        if self.left == 0 or self.error <= 1e-8:
            raise Spent
        return value


def ours(method):
    def run(fun, rng):
        rules = []
        if fun.problem.number_of_constraints:
            rules = optimize.NonlinearConstraint(fun.problem.constraint, -np.inf, 0)
        metaopt.minimize(
            fun, fun.bounds, budget=fun.left, method=method, seed=rng, constraints=rules
        )

    return run


def py_bobyqa(fun, rng):
    while True:
        pybobyqa.solve(
            fun, rng.uniform(*fun.bounds.T), bounds=(*fun.bounds.T,), maxfun=10**6, rhobeg=1.0
        )


def scipy_slsqp(fun, rng):
    """With the accuracy that leads COCO's archive. Its constraint calls are not charged."""
    rules = [{"type": "ineq", "fun": lambda x: -fun.problem.constraint(x)}]
    while True:
        optimize.minimize(
            fun, rng.uniform(*fun.bounds.T), method="SLSQP", bounds=fun.bounds, tol=1e-11,
            constraints=rules if fun.problem.number_of_constraints else (),
            options={"maxiter": 300},
        )  # fmt: skip


def pycma(fmin, **options):
    def run(fun, rng):
        usual = {"bounds": [-5, 5], "verbose": -9, "seed": int(rng.integers(1, 2**31))}
        fmin(fun, lambda: rng.uniform(*fun.bounds.T), 2.0, usual | options, restarts=9)

    return run


def pypop_lm_ma_es(fun, rng):
    from pypop7.optimizers.es.lmmaes import LMMAES  # only this case needs it

    lower, upper = fun.bounds.T
    problem = {"fitness_function": fun, "ndim_problem": len(lower)}
    problem |= {"lower_boundary": lower, "upper_boundary": upper}
    options = {"max_function_evaluations": 10**7, "sigma": 2.0, "verbose": 0}
    LMMAES(problem, options | {"seed_rng": int(rng.integers(2**31))}).optimize()


DIAGONAL = pycma(cma.fmin2, CMA_diagonal=True)
# Our method, its peer, the suite, the dimension, and the points of a run.
CASES = [
    ("bobyqa", "Py-BOBYQA", py_bobyqa, "bbob", 10, 1_000),
    ("slsqp", "SciPy's SLSQP", scipy_slsqp, "bbob", 10, 2_000),
    ("slsqp", "SciPy's SLSQP", scipy_slsqp, "bbob-constrained", 10, 1_000),
    ("lq-cma-es", "pycma's lq-CMA-ES", pycma(cma.fmin_lq_surr2), "bbob", 10, 1_000),
    ("sep-cma-es", "pycma's diagonal mode", DIAGONAL, "bbob-largescale", 80, 16_000),
    ("lm-ma-es", "pycma's diagonal mode", DIAGONAL, "bbob-largescale", 80, 16_000),
    ("lm-ma-es", "PyPop7's LM-MA-ES", pypop_lm_ma_es, "bbob-largescale", 80, 16_000),
]


def measure(run, suite, dim, budget, instances):
    """Each run's log error, and the method's own seconds for an evaluation."""
    logs, seconds, used = [], 0.0, 0
    for number, problem in enumerate(
        cocoex.Suite(suite, f"instances:{instances}", f"dimensions:{dim}")
    ):
        fun, began = Counted(suite, problem, budget), time.perf_counter()
        with contextlib.suppress(Spent):
            run(fun, np.random.default_rng(number))
        seconds, used = (
            seconds + time.perf_counter() - began - fun.seconds,
            used + budget - fun.left,
        )
        logs.append(np.log10(max(fun.error, 1e-8)))
    return np.array(logs), seconds / used


def table(methods, instances):
    yield (
        "Method",
        "Peer",
        "Problems",
        "Points",
        "Ours",
        "Its score",
        "Our lead (95%)",
        "Times as fast",
    )
    measured = {}
    for method, name, peer, *job in (case for case in CASES if case[0] in methods):
        metaopt.minimize(optimize.rosen, [(-1, 1)] * 2, budget=200, method=method)  # compiles
        if (peer, *job) not in measured:
            measured[peer, *job] = measure(peer, *job, instances)
        (logs, cost), (its_logs, its_cost) = (
            measure(ours(method), *job, instances),
            measured[peer, *job],
        )
        # The functions are fixed, so only the instances within each are a sample.
        leads = (its_logs - logs).reshape(
            -1, len(metaopt.problem_set(f"bbob:f1:i{instances}").problems())
        )
        error = np.sqrt(leads.var(axis=1, ddof=1).mean() / leads.size)
        reach = error * stats.t.ppf(0.975, leads.size - len(leads))
        yield (
            f"`{method}`", name, f"{job[0]}, {job[1]}-D", f"{job[2]:,}", f"{logs.mean():.2f}",
            f"{its_logs.mean():.2f}", f"{leads.mean():.2f} ± {reach:.2f}", f"{its_cost / cost:.1f}",
        )  # fmt: skip


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("methods", nargs="*", default=[case[0] for case in CASES])
    parser.add_argument("--instances", default="1-2")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    print_table(table(options.methods, options.instances))


if __name__ == "__main__":
    main()
