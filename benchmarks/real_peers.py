"""Ranks `learned` among five established minimisers on the held-out problems of real_problems.py.

Budgets are evaluations per dimension. A run's result is the least value that it saw. Runs are kept
in runs/out/real-peers.jsonl, and only missing ones are made. NGOpt needs
`pip install --constraint constraints.txt nevergrad`.

COBYQA and NGOpt are slow, so they have fewer seeds. Each method's seeds are repeated in turn up to
a common multiple, so that all its runs weigh the same. The peers take 90 CPU-minutes, of which
NGOpt at 5,000 per dimension takes 70.
"""

import argparse
import contextlib
import gc
import hashlib
import itertools
import json
import math
import sys
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import cma
import numpy as np
from real_problems import PROBLEMS, Floats, Problem
from scipy import optimize

ROOT = Path(__file__).parents[1]
CACHE = ROOT / "runs/out/real-peers.jsonl"
POLICY = ROOT / "metaopt/solvers/learned.pt"
BUDGETS = (50, 500, 5_000)
# The seeds at each budget.
SEEDS = {
    "learned": (10, 5, 3),
    "pycma": (10, 5, 3),
    "differential_evolution": (10, 5, 3),
    "dual_annealing": (10, 5, 3),
    "COBYQA": (5, 3, 1),
    "NGOpt": (5, 3, 1),
}
LARGE = 1e20  # what peers get for anything higher, just below the value at which Nevergrad clips
TIE = 1e-6

Key = tuple[str, str, int, int]  # the method, problem, budget and seed


class Spent(BaseException):
    pass


class Counted:
    """Keeps the least value, and ends the run at the first call past the budget."""

    def __init__(self, problem: Problem, budget: int) -> None:
        self.fun, self.left, self.best = problem.fun, budget, math.inf
        self.bounds = np.array(problem.bounds, dtype=float)
        self.lower, self.upper = self.bounds.T.copy()
        self.dim = len(self.bounds)

    def __call__(self, x: Floats) -> float:
        if self.left == 0:
            raise Spent
        value = self.fun(np.minimum(np.maximum(x, self.lower), self.upper))
        value = math.inf if math.isnan(value) else value
        self.left, self.best = self.left - 1, min(self.best, value)
        return value

    def finite(self, x: Floats) -> float:
        return min(self(x), LARGE)


def learned(fun: Counted, seed: int) -> None:
    import metaopt  # the peers run without it

    metaopt.minimize(fun, fun.bounds, budget=fun.left, method="learned", seed=seed, progress=False)


def unit_starts(dim: int, rng: np.random.Generator) -> Iterator[Floats]:
    """The centre of the unit cube, and then random points."""
    yield np.full(dim, 0.5)
    while True:
        yield rng.random(dim)


def pycma(fun: Counted, seed: int) -> None:
    """IPOP-CMA-ES on the unit cube."""
    rng, width = np.random.default_rng(seed), fun.upper - fun.lower
    starts = unit_starts(fun.dim, rng)
    while True:
        options = {"bounds": [0, 1], "verbose": -9, "seed": int(rng.integers(1, 2**31))}
        cma.fmin2(
            lambda u: fun.finite(fun.lower + width * u), lambda: next(starts), 0.25, options,
            restarts=9,
        )  # fmt: skip


def differential_evolution(fun: Counted, seed: int) -> None:
    """Leaves its polish a tenth of what remains, and at least 20 evaluations per dimension."""
    rng = np.random.default_rng(seed)
    while True:
        generations = (fun.left - max(fun.left // 10, 20 * fun.dim)) // (15 * fun.dim)
        optimize.differential_evolution(
            fun.finite, fun.bounds, maxiter=max(generations - 1, 0), rng=rng
        )


def dual_annealing(fun: Counted, seed: int) -> None:
    rng = np.random.default_rng(seed)
    while fun.left:
        optimize.dual_annealing(fun.finite, fun.bounds, maxfun=fun.left, rng=rng)


def cobyqa(fun: Counted, seed: int) -> None:
    for start in unit_starts(fun.dim, np.random.default_rng(seed)):
        optimize.minimize(
            fun.finite, fun.lower + (fun.upper - fun.lower) * start, method="COBYQA",
            bounds=fun.bounds, options={"scale": True},
        )  # fmt: skip


class DirectPowell:
    """Nevergrad's Powell on a surrogate, without a thread's round trip for each point."""

    def __init__(self, parametrization: int, budget: int) -> None:
        self.dim, self.budget = parametrization, budget

    def register_callback(self, *_: object) -> None:
        pass

    def minimize(self, surrogate: Callable[[Floats], float]) -> SimpleNamespace:
        seen: list[tuple[float, Floats]] = []

        def noted(x: Floats) -> float:
            if len(seen) == self.budget:
                raise Spent
            seen.append((min(surrogate(x), 5e20), x.copy()))
            return seen[-1][0]

        least, start = math.inf, np.zeros(self.dim)
        with contextlib.suppress(Spent):
            while True:
                result = optimize.minimize(noted, start, method="Powell", tol=0)
                if result.fun < least:
                    least, start = result.fun, result.x
        return SimpleNamespace(value=min(reversed(seen), key=lambda pair: pair[0])[1])


class Quadratic:
    """Scikit-learn's PolynomialFeatures of degree 2, without its checks of the input."""

    def __init__(self, degree: int) -> None:
        assert degree == 2
        self.pairs: tuple = ()

    def fit_transform(self, x: Floats) -> Floats:
        self.pairs = self.pairs or np.triu_indices(x.shape[1] + 1)
        padded = np.concatenate((np.ones((len(x), 1)), x), axis=1)
        return padded.take(self.pairs[0], axis=1) * padded.take(self.pairs[1], axis=1)


@contextlib.contextmanager
def nevergrad_repairs(shortcuts: bool) -> Iterator[None]:
    """Makes Nevergrad 1.0.12 run on NumPy 2.4, and give the same run for the same seed.

    The shortcuts make its surrogate search about seven times as fast, and find the same points.
    They leave out one draw from the global generator, for a seed that Powell never uses.
    """
    model = "nevergrad.optimization.metamodel"
    with contextlib.ExitStack() as stack:
        # It calls float() on an array of one element, which NumPy now refuses.
        stack.enter_context(mock.patch(f"{model}.float", lambda v: v.item(), create=True))
        # It lets pycma reseed NumPy from the clock.
        stack.enter_context(mock.patch("numpy.random.seed", lambda *_: None))
        if shortcuts:
            solvers = sys.modules[model].registry.data | {"Powell": DirectPowell}
            for name, stand_in in {
                f"{model}.registry": solvers,
                "sklearn.preprocessing.PolynomialFeatures": Quadratic,
                "sklearn.linear_model.LinearRegression.predict": (
                    lambda self, x: x @ self.coef_ + self.intercept_
                ),
            }.items():
                stack.enter_context(mock.patch(name, stand_in))
        yield


def ngopt(fun: Counted, seed: int, shortcuts: bool = True) -> None:
    import nevergrad  # only this peer needs it

    np.random.seed(seed)  # noqa: NPY002 (some of its parts draw from the global generator)
    box = nevergrad.p.Array(shape=(fun.dim,), lower=fun.lower, upper=fun.upper)
    box.random_state = np.random.RandomState(seed)
    with nevergrad_repairs(shortcuts):
        nevergrad.optimizers.NGOpt(box, budget=fun.left).minimize(fun.finite)
    gc.collect()  # ends its threads


METHODS: dict[str, Callable[[Counted, int], None]] = {
    "learned": learned,
    "pycma": pycma,
    "differential_evolution": differential_evolution,
    "dual_annealing": dual_annealing,
    "COBYQA": cobyqa,
    "NGOpt": ngopt,
}


def cache_name(method: str) -> str:
    if method == "learned":
        return f"learned@{hashlib.sha256(POLICY.read_bytes()).hexdigest()[:16]}"
    return method


def load() -> dict[Key, float]:
    results = {}
    for line in CACHE.read_text(encoding="utf-8").splitlines() if CACHE.exists() else ():
        with contextlib.suppress(json.JSONDecodeError):  # a kill may have cut it short
            run = json.loads(line)
            results[tuple(run["key"])] = run["best"]
    return results


def fill(results: dict[Key, float], method: str, budget: int, seeds: int) -> None:
    """Makes the missing runs, and stores each as it ends."""
    label = cache_name(method)
    CACHE.parent.mkdir(parents=True, exist_ok=True)
    for seed, (name, problem) in itertools.product(range(seeds), PROBLEMS.items()):
        if (key := (label, name, budget, seed)) in results:
            continue
        print(f"{method}, {budget:,} per dimension, seed {seed}: {name}", file=sys.stderr)
        fun, began = Counted(problem, budget * len(problem.bounds)), time.process_time()
        with contextlib.suppress(Spent):
            METHODS[method](fun, seed)
        results[key], seconds = fun.best, round(time.process_time() - began, 3)
        run = {"key": key, "best": fun.best, "unspent": fun.left, "seconds": seconds}
        with CACHE.open("a", encoding="utf-8") as file:
            file.write(f"\n{json.dumps(run)}")


def finished(results: dict[Key, float], method: str, budget: int) -> Floats:
    """The results (seed, problem) of the seeds that have run on every problem."""
    label, rows = cache_name(method), []
    while all((label, name, budget, len(rows)) in results for name in PROBLEMS):
        rows.append([results[label, name, budget, len(rows)] for name in PROBLEMS])
    return np.array(rows)


def beats(a: Floats, b: Floats) -> Floats:
    return (a < b) & ~(np.isclose(a, b, rtol=TIE, atol=0) | np.isclose(b, a, rtol=TIE, atol=0))


def mean_ranks(values: dict[str, Floats]) -> dict[str, Floats]:
    """Each method's rank on each problem, averaged over seeds. A tie costs half a place."""
    count = math.lcm(*map(len, values.values()))
    runs = np.array([np.tile(each, (count // len(each), 1)) for each in values.values()])
    lost = beats(runs[None], runs[:, None]).sum(axis=1)
    won = beats(runs[:, None], runs[None]).sum(axis=1)
    return dict(zip(values, ((len(runs) + 1 + lost - won) / 2).mean(axis=1), strict=True))


def with_interval(sample: Floats, form: str = ".2f") -> str:
    """The mean over problems, with its 95% bootstrap interval."""
    means = np.random.default_rng(0).choice(sample, (10_000, len(sample))).mean(axis=1)
    low, high = np.quantile(means, [0.025, 0.975])
    return f"{sample.mean():{form}} ({low:{form}} to {high:{form}})"


def print_table(heading: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    print(f"\n| {' | '.join(heading)} |\n{'|---' * len(heading)}|")
    for row in rows:
        print(f"| {' | '.join(row)} |")


def losses(values: dict[str, Floats], budget: int) -> Iterator[tuple[str, ...]]:
    """The problems on which some peer has a better median than `learned`."""
    for column, name in enumerate(PROBLEMS):
        medians = {method: np.median(each[:, column]) for method, each in values.items()}
        ours = medians.pop("learned")
        if ahead := [peer for peer in medians if beats(medians[peer], ours)]:
            best = min(ahead, key=medians.__getitem__)
            yield name, f"{budget:,}", f"{ours:.8g}", best, f"{medians[best]:.8g}", str(len(ahead))


def report(results: dict[Key, float], methods: list[str], budgets: list[int]) -> None:
    gaps, lost = [], []
    for budget in budgets:
        values = {method: finished(results, method, budget) for method in methods}
        print(f"\n### {budget:,} evaluations per dimension")
        ranks = mean_ranks(values)
        order = sorted(ranks, key=lambda method: ranks[method].mean())
        rows = [
            (method, str(len(values[method])), with_interval(ranks[method])) for method in order
        ]
        print_table(("Method", "Seeds", "Mean rank (95%)"), rows)
        if "learned" in values:
            peer = next(method for method in order if method != "learned")
            gap = with_interval(ranks["learned"] - ranks[peer], "+.2f")
            gaps.append((f"{budget:,}", peer, gap))
            lost.extend(losses(values, budget))
    if gaps:
        print("\n### Against the best peer")
        print_table(("Budget", "Best peer", "`learned`'s rank minus the peer's (95%)"), gaps)
        print("\n### Where `learned` loses")
        heading = "Problem", "Budget", "`learned`'s median", "Best peer", "Its median"
        print_table((*heading, "Peers ahead"), lost)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers-only", action="store_true", help="leave `learned` out")
    parser.add_argument("--budgets", nargs="+", type=int, choices=BUDGETS, default=BUDGETS)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    methods = [method for method in METHODS if method != "learned" or not options.peers_only]
    results = load()
    for budget, method in itertools.product(options.budgets, methods):
        fill(results, method, budget, SEEDS[method][BUDGETS.index(budget)])
    report(results, methods, options.budgets)


if __name__ == "__main__":
    main()
