"""Sets our DE baselines beside their published results, and beside minionpy's versions.

    python benchmarks/published.py FOLDER [--methods NAME...] [--every-setting] [--cache FILE]

FOLDER holds cec_published.csv and the official data, in cec2021/ and cec2022/. For each function a
one-sided test asks whether our final errors are larger. Holm's correction is applied to each table.
"""

import argparse
import csv
import json
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import stats

import metaopt
from metaopt.files.folders import write_whole
from metaopt.inputs.errors import InputError
from metaopt.kernels.arrays import Floats
from metaopt.kernels.cache import source_digest
from metaopt.objectives.cec.suite import SWITCHES
from metaopt.objectives.problem import TARGET_ERROR, Problem
from metaopt.optimizers.catalogue import optimizer_class
from metaopt.results.statistics import holm
from metaopt.solvers.lookup import find_method
from metaopt.solvers.method import Run

RUNS = 30
LEVEL = 0.05
BUDGETS = {10: 200_000, 20: 1_000_000}
# The name in cec_published.csv, and how many significant digits its figures have.
PUBLISHED = {
    "madde": ("MadDE", 6),
    "nl-shade-rsp": ("NL-SHADE-RSP", 3),
    "nl-shade-lbc": ("NL-SHADE-LBC", 6),
}
MINION = {"jade": "JADE", "l-shade": "LSHADE", "jso": "jSO", "l-srtde": "LSRTDE"}


class Row(NamedTuple):
    function: int
    ours: Floats
    their_mean: float
    their_deviation: float
    p_worse: float
    p_better: float


Table = tuple[str, list[Row]]


class Cache:
    """Final errors by key, kept in a JSON file if one is named."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._errors = json.loads(path.read_bytes()) if path and path.exists() else {}

    def errors(self, key: str, compute: Callable[[], Sequence[float]]) -> Floats:
        """Errors at the competitions' resolution: one within the target counts as 0."""
        if key not in self._errors:
            self._errors[key] = list(compute())
            if self._path:
                write_whole(self._path, json.dumps(self._errors))
        errors = np.array(self._errors[key])
        return np.where(errors <= TARGET_ERROR, 0.0, errors.round(8))


def our_errors(cache: Cache, method: str, problem: Problem) -> Floats:
    runs = [Run(problem, seed) for seed in range(RUNS)]
    key = f"{method} {source_digest(optimizer_class(method).__module__)} {problem}"
    return cache.errors(key, lambda: find_method(method).run(runs, BUDGETS[problem.dim]).errors)


def minion_errors(cache: Cache, algorithm: str, problem: Problem) -> Floats:
    import minionpy

    function = minionpy.CEC2022Functions(problem.function, problem.dim)

    def error(seed: int) -> float:
        minimizer = minionpy.Minimizer(
            function,
            function.bounds,
            algo=algorithm,
            maxevals=BUDGETS[problem.dim],
            callback=lambda state: state.fun - function.f_opt <= TARGET_ERROR,
            seed=seed,
            options={"x_tol": -1.0},  # or it stops as soon as its population is small and close
        )
        return minimizer.optimize().fun - function.f_opt

    key = f"minionpy {version('minionpy')} {algorithm} {problem}"
    return cache.errors(key, lambda: [error(seed) for seed in range(1, RUNS + 1)])


def welch_p(
    ours: Floats, mean: float, deviation: float, runs: int, digits: int
) -> tuple[float, float]:
    """One-sided p-values that we are worse, and better, than a mean printed to `digits` digits."""
    rounding = 0.5 * 10.0 ** (math.floor(math.log10(mean)) + 1 - digits) if mean else 0.0
    if abs(ours.mean() - mean) <= rounding:
        return 0.5, 0.5
    nearest = mean + math.copysign(rounding, ours.mean() - mean)
    worse = stats.ttest_ind_from_stats(
        *(ours.mean(), ours.std(ddof=1), len(ours)),
        *(nearest, deviation, runs),
        equal_var=False,
        alternative="greater",
    ).pvalue
    return worse, 1.0 - worse


def beside_published(cache: Cache, method: str, folder: Path, every: bool) -> Iterator[Table]:
    """Only means and deviations were published, so the test is Welch's."""
    name, digits = PUBLISHED[method]
    tables = defaultdict(list)
    with (folder / "cec_published.csv").open(encoding="utf-8-sig") as file:
        for line in csv.DictReader(file):
            if line["algorithm"] == name and (every or line["setting"] == "+".join(SWITCHES)):
                tables[line["suite"], int(line["dim"]), line["setting"]].append(line)
    if not tables:
        raise InputError(f"{folder / 'cec_published.csv'} has no results of {name}")
    for (suite, dim, setting), lines in tables.items():
        switches = {switch: switch in setting for switch in SWITCHES}
        rows = []
        for line in lines:
            problem = metaopt.problem(suite, int(line["function"]), 0, dim, data=folder, **switches)
            ours = our_errors(cache, method, problem)
            theirs = float(line["mean"]), float(line["std"])
            p_values = welch_p(ours, *theirs, int(line["runs"]), digits)
            rows.append(Row(problem.function, ours, *theirs, *p_values))
        yield f"{method} and its published results: {suite}, {dim}-D, {setting}", rows


def beside_minion(cache: Cache, method: str, folder: Path) -> Iterator[Table]:
    """Every run is at hand, so the test is Mann and Whitney's."""
    rows = []
    for function in range(1, 13):
        problem = metaopt.problem("cec2022", function, 0, 10, data=folder)
        ours = our_errors(cache, method, problem)
        theirs = minion_errors(cache, MINION[method], problem)
        worse, better = (
            stats.mannwhitneyu(ours, theirs, alternative=side).pvalue
            for side in ("greater", "less")
        )
        rows.append(Row(function, ours, theirs.mean(), theirs.std(ddof=1), worse, better))
    yield f"{method} and minionpy's {MINION[method]}: cec2022, 10-D", rows


def print_table(title: str, rows: list[Row]) -> None:
    print(
        f"\n{title}\n\n| f | Ours | Theirs | Adjusted p, worse | Verdict |\n|---|---|---|---|---|"
    )
    adjusted = holm([row.p_worse for row in rows]), holm([row.p_better for row in rows])
    for row, worse, better in zip(rows, *adjusted, strict=True):
        verdict = "worse" if worse < LEVEL else "better" if better < LEVEL else ""
        ours = f"{row.ours.mean():.4g} ± {row.ours.std(ddof=1):.2g}"
        theirs = f"{row.their_mean:.4g} ± {row.their_deviation:.2g}"
        print(f"| {row.function} | {ours} | {theirs} | {worse:.2g} | {verdict} |", flush=True)


def main() -> None:
    names = [*PUBLISHED, *MINION]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="holds cec_published.csv, cec2021/ and cec2022/")
    parser.add_argument("--methods", nargs="+", choices=names, default=names, metavar="NAME")
    parser.add_argument("--every-setting", action="store_true", help="all eight of CEC2021's")
    parser.add_argument("--cache", type=Path, help="a JSON file that keeps finished runs")
    arguments = parser.parse_args()
    try:
        cache = Cache(arguments.cache)
        for method in arguments.methods:
            if method in PUBLISHED:
                tables = beside_published(cache, method, arguments.folder, arguments.every_setting)
            else:
                tables = beside_minion(cache, method, arguments.folder)
            for title, rows in tables:
                print_table(title, rows)
    except (InputError, OSError) as error:
        parser.exit(2, f"error: {error}\n")


if __name__ == "__main__":
    main()
