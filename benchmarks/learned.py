"""Prints the tables of docs/results/learned.md that are not the leaderboard's or the folds'.

    python benchmarks/learned.py [TABLE ...] [--cec-data FOLDER --cec-results FILE]

The CEC table needs the organisers' files, and a CSV of the entrants' mean errors with the columns
suite, algorithm, function, dim and mean.
"""

import argparse
import csv
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy import stats
from speed_timing import print_table
from wider_problems import with_interval

import metaopt
from metaopt.engine.ledger import log_error
from metaopt.envs.episodes import Budgets
from metaopt.kernels.arrays import Floats
from metaopt.objectives.problem import Problem
from metaopt.solvers.learned import LearnedPolicy, read_policy
from metaopt.solvers.method import Method, Run
from metaopt.solvers.shipped import LEARNED, shipped_file

Rows = Iterator[tuple[str, ...]]
PER_DIM, RUNS = (20, 200, 2_000), 5
SUPPLY = Path(__file__).parent.parent / "problems" / "learned-train.toml"


def archive(options: argparse.Namespace) -> Rows:
    """Shares of COCO's targets. Intervals are over the 15 test instances."""
    yield "Dimension", "Runs", *(f"{each:,} per dimension" for each in PER_DIM)
    for dim in (5, 10, 20):
        hits = [
            metaopt.compare(
                [options.policy], f"bbob:i1-15:d{dim}", each * dim, runs=RUNS, controls=False,
                progress=False,
            ).hits.reshape(24, 15, -1)
            for each in PER_DIM
        ]  # fmt: skip
        for label, runs in ("told each budget", hits), ("one run", hits[-1:] * 3):
            pairs = zip(runs, PER_DIM, strict=True)
            shares = (((h > 0) & (h <= each * dim)).mean(axis=(0, 2)) for h, each in pairs)
            yield str(dim), label, *(with_interval(each, ".3f") for each in shares)


def cec(options: argparse.Namespace) -> Rows:
    """The competition's own 10-D problems, budget and 30 runs. The interval resamples our runs."""
    means: dict[str, list[float]] = defaultdict(lambda: [0.0] * 12)
    with options.cec_results.open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            if (row["suite"], row["dim"]) == ("cec2022", "10"):
                means[row["algorithm"]][int(row["function"]) - 1] = float(row["mean"])
    errors = metaopt.compare(
        [options.policy], "cec2022:i0:d10", 200_000, runs=30, cec_data=options.cec_data,
        controls=False, progress=False,
    ).runs["error"].reshape(12, 30)  # fmt: skip

    def ranks(ours: Floats) -> Floats:
        table = np.array([ours.mean(axis=1), *means.values()])
        return stats.rankdata(np.where(table <= 1e-8, 0.0, table), axis=0)

    rng, table = np.random.default_rng(0), ranks(errors)
    again = [ranks(errors[:, rng.integers(30, size=30)])[0].mean() for _ in range(1_000)]
    low, high = np.quantile(again, [0.025, 0.975])
    yield "Method", "Mean rank", *(f"f{k}" for k in range(1, 13))
    for k in np.argsort(table.mean(axis=1), kind="stable"):
        name, values = [("`learned`", errors.mean(axis=1)), *means.items()][k]
        rank = f"{table[k].mean():.2f}" + f" ({low:.2f} to {high:.2f})" * bool(k == 0)
        yield name, rank, *(f"{each * (each > 1e-8):.3g}" for each in values)


@dataclass
class _Without:
    """The policy, with some actions ruled out."""

    policy: LearnedPolicy
    ruled_out: Floats

    def __post_init__(self) -> None:
        self.layout = self.policy.layout

    def act(self, observations: Floats, uniforms: Floats) -> Floats:
        logits = self.policy.logits(observations) - 1e3 * self.ruled_out
        return self.layout.sample(logits, np.zeros(0), uniforms)


def members(options: argparse.Namespace) -> Rows:
    """The decades lost without each member, on validation instances of the training supply."""
    method, rng = options.policy, np.random.default_rng(0)
    budgets = Budgets(None, [10, 20_000], 1_200_000)
    supply = metaopt.problem_set(SUPPLY).for_validation(2_000).problems()
    high = metaopt.problem_set("synthetic:f1,2,4,5,7:i1001-1012:d100").problems()
    composed = metaopt.problem_set("synthetic:f2,3:i1001-1250:d10").problems()
    sets = {
        "The whole supply": [(p, budgets.draw_for_validation(p.dim, rng)) for p in supply],
        "Up to 10-D, 20 per dimension": [(p, 20 * p.dim) for p in supply if p.dim <= 10],
        "Hybrid and composed, 2,000": [(p, 20_000) for p in composed],
        "100-D, 100": [(p, 10_000) for p in high],
    }

    def scores(method: Method, cases: list[tuple[Problem, int]]) -> Floats:
        runs = defaultdict(list)
        for problem, budget in cases:
            runs[problem.dim, budget].append(Run(problem, 0))
        parts = [method.run(its, budget).errors for (_, budget), its in runs.items()]
        return log_error(np.concatenate(parts)).clip(max=9)

    actions = method.action_set(10, 1_000)
    whole = {name: scores(method, cases) for name, cases in sets.items()}
    yield "Left out", *sets
    for number, member in enumerate(actions.members):
        chooser = _Without(method.chooser, actions.member_of_action == number)
        lost = (scores(replace(method, chooser=chooser), sets[k]) - whole[k] for k in sets)
        yield f"`{member.prefix.rstrip('-')}`", *map(with_interval, lost)


def overhead(options: argparse.Namespace) -> Rows:
    """All the time of `minimize` on 10-D BBOB but the function's own, with one point a call."""
    yield "Evaluations", "Mean µs an evaluation", "On the worst function"
    problems = metaopt.problem_set("bbob:i1:d10").problems()
    for budget in (100, 200, 2_000, 20_000):
        costs = []
        for problem in [*problems[:6], *problems]:  # the first ones load the kernels
            inside = 0.0

            def timed(x: Floats, problem: Problem = problem) -> float:
                nonlocal inside
                began, value = time.perf_counter(), problem(x)
                inside += time.perf_counter() - began
                return value

            began = time.perf_counter()
            metaopt.minimize(timed, problem.bounds, budget=budget, seed=0, method=options.policy)
            costs.append(1e6 * (time.perf_counter() - began - inside) / budget)
        yield f"{budget:,}", with_interval(costs[6:], ".1f"), f"{max(costs[6:]):.1f}"


TABLES = {each.__name__: each for each in (archive, cec, members, overhead)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tables", nargs="*", default=[*TABLES], help=", ".join(TABLES))
    parser.add_argument("--policy", type=read_policy, default=str(shipped_file(LEARNED)))
    parser.add_argument("--cec-data", type=Path)
    parser.add_argument("--cec-results", type=Path)
    options = parser.parse_args()
    for name in options.tables:
        if name != "cec" or options.cec_results:
            print_table(TABLES[name](options))


if __name__ == "__main__":
    main()
