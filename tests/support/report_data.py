"""Made-up results with known properties."""

import itertools
from dataclasses import replace

import numpy as np

from metaopt.results.results import Results, measure_from_best_seen
from metaopt.results.runs_csv import runs_table
from metaopt.solvers.method import About

BUDGET = 100


def made_up(logs, about=None, spent=BUDGET):
    """Results from each method's log errors, as `[function, instance, seed]`."""
    rows = [
        (name, "bbob", f + 1, i + 1, 10, seed, BUDGET, spent, np.nan, 10.0 ** each[f, i, seed])
        for name, each in ((name, np.array(each, float)) for name, each in logs.items())
        for f, i, seed in itertools.product(*map(range, each.shape))
    ]
    return replace(Results.bare(runs_table(rows)), about=about or {})


def without_optimum(values):
    """Results from each method's best values, as `[function, instance, seed]`."""
    results = made_up({name: np.zeros(np.shape(each)) for name, each in values.items()})
    results.runs["best"] = np.concatenate([np.ravel(each) for each in values.values()])
    results.best_seen[:] = True
    measure_from_best_seen(results)
    return results


def seeds_of_a_recipe(*names, recipe="recipe"):
    return {
        name: About("agent", "", recipe, {"config": {"agent": "ppo", "seed": seed}})
        for seed, name in enumerate(names)
    }
