"""Prints the tables of docs/results/wider-problems.md, but for that of wider_peers.py."""

import argparse
import subprocess
import sys
import time
import warnings

import cma
import cocoex
import numpy as np
from designs import DESIGNS
from scipy import stats
from speed_timing import print_table

import metaopt

# The best shares in COCO's archive, at 10-D after 200 and 2,000 evaluations per dimension.
ARCHIVE = {
    "bbob-noisy": (0.26, 0.50),
    "bbob-mixint": (0.28, 0.65),
    "bbob-constrained": (0.65, 0.73),
}
RIVALS = ["ipop-cma-es", "lq-cma-es", "l-shade", "slsqp", "learned"]


def with_interval(sample, form=".2f"):
    reach = stats.sem(sample) * stats.t.ppf(0.975, len(sample) - 1)
    return f"{np.mean(sample):{form}} ± {reach:{form}}"


def suite_speed():
    """Each function on 256 points, which cocoex takes one at a time. The least of three tries."""
    yield (
        "Suite",
        "Dimension",
        "Our µs a point",
        "cocoex's",
        "Times as fast",
        "On the worst function",
    )
    dims = {"bbob-noisy": (10, 40), "bbob-mixint": (10, 160), "bbob-constrained": (10, 40)}
    for suite, both in (dims | {"bbob-largescale": (80, 640)}).items():
        for dim in both:
            seconds = []
            for theirs in cocoex.Suite(suite, "instances:1", f"dimensions:{dim}"):
                ours = metaopt.problem(suite, theirs.id_function, 1, dim)
                points = np.random.default_rng(0).uniform(*ours.bounds.T, (256, dim))
                calls = [(ours, theirs), (ours.constraint, theirs.constraint)]
                tries = np.zeros((3, 2))
                for row in tries:
                    for our, their in calls[: 1 + bool(theirs.number_of_constraints)]:
                        times = [time.perf_counter(), our(points), time.perf_counter()]
                        [*map(their, points)]
                        row += times[2] - times[0], time.perf_counter() - times[2]
                seconds.append(tries.min(axis=0))
            (ours, theirs), worst = (
                1e6 / 256 * np.mean(seconds, axis=0),
                min(b / a for a, b in seconds),
            )
            yield (
                suite,
                str(dim),
                f"{ours:.2f}",
                f"{theirs:.1f}",
                f"{theirs / ours:.0f}",
                f"{worst:.0f}",
            )


def shares():
    """Each budget has runs of its own. Intervals are over the 15 instances."""
    yield "Suite", "Evaluations", "Archive's best", *(f"`{name}`" for name in RIVALS)
    for suite, records in ARCHIVE.items():
        for budget, record in zip((2_000, 20_000), records, strict=True):
            # lq-cma-es takes a second for each long run.
            names = [name for name in RIVALS if name != "lq-cma-es" or budget == 2_000]
            results = metaopt.compare(
                names, f"{suite}:i1-15:d10", budget, runs=1, controls=False, progress=False
            )
            reached = (results.hits[:, : 41 if "constrained" in suite else 51] > 0).mean(axis=1)
            by_instance = reached.reshape(len(names), -1, 15).mean(axis=1)
            cells = dict(
                zip(names, (with_interval(each, ".3f") for each in by_instance), strict=True)
            )
            yield suite, f"{budget:,}", f"{record:.2f}", *(cells.get(name, "") for name in RIVALS)


def clean_problems():
    """One run on each of five instances. The two methods with models are too slow for 40-D."""
    names = [
        "learned",
        "bfgs",
        "ipop-cma-es",
        "lq-cma-es",
        "bobyqa",
        "slsqp",
        "sep-cma-es",
        "lm-ma-es",
    ]
    yield "BBOB", *(f"`{name}`" for name in names)
    for dim, budget in (10, 200), (10, 2_000), (10, 20_000), (40, 80_000):
        run = [name for name in names if dim == 10 or name not in ("lq-cma-es", "bobyqa")]
        scores = metaopt.compare(
            run, f"bbob:i1-5:d{dim}", budget, runs=1, controls=False, progress=False
        ).scores()
        yield f"{dim}-D, {budget:,}", *(f"{scores[k]:.2f}" if k in scores else "" for k in names)


def designs():
    yield "Design", "Seeds within 1e-4, of 10", "Worst relative error", "Largest violation"
    for name, design in DESIGNS.items():
        results = [metaopt.minimize(design.cost, seed=k, **design.settings) for k in range(10)]
        errors = np.abs([each.fun / design.best - 1 for each in results])
        violation = max(max(*design.limits(each.x), 0) for each in results)
        yield name, str(np.sum(errors <= 1e-4)), f"{errors.max():.0e}", f"{violation:g}"


_ROSENBROCK = """
import sys, time
began = time.perf_counter()
import numpy as np
from scipy.optimize import rosen
name, place, seed = *sys.argv[1:3], int(sys.argv[3])
rng = np.random.default_rng(seed)
shift = rng.uniform(-4, 4, 1000) - 1 if place == "random" else 0.0
if name == "default":
    import metaopt
    value = metaopt.minimize(lambda x: rosen(x - shift), [(-5, 5)] * 1000, seed=seed).fun
else:
    import cma
    options = {"CMA_diagonal": True, "maxfevals": 20_000, "verbose": -9, "seed": seed}
    x0 = rng.uniform(-5, 5, 1000) * ("middle" not in name)
    found = cma.fmin2(lambda x: rosen(x - shift), x0, 2.0, options | {"bounds": [-5, 5]})
    value = found[1].result.fbest
peak = open("/proc/self/status").read().partition("VmHWM:")[2].split()[0]
print(value, time.perf_counter() - began, int(peak) / 1e3)
"""


def high_dimension():
    """Each of three runs is a process of its own, whose imports are timed too."""
    yield "Optimum", "Method", "Median value", "Highest", "Seconds", "Peak MB"
    metaopt.minimize(sum, [(0, 1)] * 101, budget=3_000)  # compiles
    for place in "usual", "random":
        for name in "default", "pycma from a random point", "pycma from the middle":
            command = [sys.executable, "-c", _ROSENBROCK, name, place]
            runs = [subprocess.check_output([*command, seed]).split()[-3:] for seed in "123"]
            values, seconds, memory = np.array(runs, float).T
            figures = (
                f"{np.median(values):,.0f}",
                f"{values.max():,.0f}",
                f"{np.median(seconds):.1f}",
            )
            yield place, name, *figures, f"{memory.max():.0f}"


def run_pycma(fun, seed, budget, **options):
    """It restarts if it stops early."""
    rng, used, lowest = np.random.default_rng(seed), 0, np.inf
    while used < budget:
        settings = {"bounds": [-5, 5], "verbose": -9, "seed": int(rng.integers(1, 2**31))} | options
        search = cma.CMAEvolutionStrategy(rng.uniform(-4, 4, 10), 2.0, settings)
        while used < budget and not search.stop():
            points = search.ask()
            search.tell(points, values := [float(fun(x)) for x in points])
            used, lowest = used + len(values), min(lowest, *values)
    return search.result.xfavorite, lowest


def batches():
    yield "100 batches of 32", "Score", "Lead of the default"
    problems = metaopt.problem_set("bbob:i1-5:d10").problems()
    settings = {"budget": 3_200, "batch_size": 32, "vectorized": True}
    values = {
        "default": [
            metaopt.minimize(each, seed=k, **settings).fun for k, each in enumerate(problems)
        ],
        "pycma": [run_pycma(each, k, 3_200, popsize=32)[1] for k, each in enumerate(problems)],
    }
    optima = [each.optimum for each in problems]
    logs = {
        k: np.log10(np.maximum(np.subtract(v, optima), 1e-8)).reshape(24, 5).mean(axis=0)
        for k, v in values.items()
    }
    yield "default", with_interval(logs["default"]), ""
    yield "pycma", with_interval(logs["pycma"]), with_interval(logs["pycma"] - logs["default"])


def noisy_sphere():
    yield "Noisy sphere", "True value at x", "`fun` less the true value"

    def sphere(x):
        return float(np.sum((x - 1.0) ** 2))

    def noisy(seed):
        rng = np.random.default_rng([seed, 1])
        return lambda x: sphere(x) + rng.normal()

    ours = [metaopt.minimize(noisy(k), [(-5, 5)] * 10, budget=3_000, seed=k) for k in range(20)]
    found = {
        "default": [(each.x, each.fun) for each in ours],
        "pycma's mean, and its best value": [run_pycma(noisy(k), k, 3_000) for k in range(20)],
    }
    for name, runs in found.items():
        truths, values = np.transpose([(sphere(x), value) for x, value in runs])
        yield name, with_interval(truths, ".3f"), with_interval(values - truths, ".3f")


TABLES = {
    each.__name__: each
    for each in (
        suite_speed,
        shares,
        clean_problems,
        designs,
        high_dimension,
        batches,
        noisy_sphere,
    )
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=[*TABLES], help=", ".join(TABLES))
    warnings.simplefilter("ignore")
    for name in parser.parse_args().tables:
        print_table(TABLES[name]())


if __name__ == "__main__":
    main()
