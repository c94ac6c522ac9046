"""Score the built-in methods on each suite, and rewrite the tables beside this file.

    python baselines/leaderboard.py

Each method's runs are kept under --runs-in, and are not made again while they are there.
Likewise, a baseline is tuned for a board only if tuned.csv lacks it.
"""

import argparse
import csv
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

import metaopt
from metaopt.results.aligned import AlignedResults
from metaopt.results.intervals import t_interval
from metaopt.results.statistics import function_standings, rank_tests, ranks_by_function
from metaopt.solvers.lookup import find_method
from metaopt.solvers.method import Method

RUNS, RESAMPLES = 4, 400
# benchmarks/wider_problems.py measures these. With their models, two of them would take days here.
APART = ("bobyqa", "slsqp", "lq-cma-es", "sep-cma-es", "lm-ma-es")
TUNED = ("de", "l-shade", "cma-es")
MOST_WORK_TO_TUNE = 200_000  # evaluations times dimensions; tuning makes about 16,000 such runs
BOARDS = [
    ("bbob:f1-24:i1-15:d10", 20_000),
    *((f"bbob:f1-24:i1-5:d{dim}", 2_000 * dim) for dim in (2, 5)),
    *((f"bbob:f1-24:i1-3:d{dim}", 2_000 * dim) for dim in (20, 40)),
    *((f"bbob:f1-24:i1-5:d{dim}", 200 * dim) for dim in (2, 5, 10, 20, 40)),
    ("ma-bbob:i1-50:d10", 20_000),
    ("cec2021:i1-5:d10", 20_000),
    ("cec2021:i1-3:d10", 200_000),
    ("cec2022:i1-5:d10", 20_000),
    ("cec2022:i1-3:d10", 200_000),
    ("applied", 2_000),
    ("applied", 20_000),
    ("applied", 150_000),
]

Row = dict[str, str]


def tuned_methods(problems: str, budget: int, workers: int | None) -> Iterator[Method]:
    """Each is tuned for this board. Applied problems have no other instances to tune on."""
    if problems == "applied" or budget * metaopt.problem_set(problems).dims[0] > MOST_WORK_TO_TUNE:
        return
    text = Path(__file__).with_name("tuned.csv").read_text(encoding="utf-8")
    rows = list(csv.DictReader(text.splitlines()))
    for name in TUNED:
        key = {"problems": problems, "budget": str(budget), "baseline": name}
        if not (row := next((row for row in rows if key.items() <= row.items()), None)):
            row = key | {
                "method": metaopt.configure(name, problems, budget, workers=workers).method
            }
            write("tuned.csv", rows := [*rows, row])
        yield replace(find_method(row["method"]), name=f"{name}-tuned")


def measure(method: Method, problems: str, budget: int, root: Path, workers: int | None) -> Path:
    folder = root / f"{problems.replace(':', '_')}_{budget}" / method.name
    if not (folder / "runs.csv").exists():  # written last
        results = metaopt.compare(
            [method], problems, budget, runs=RUNS, workers=workers, controls=False
        )
        folder.mkdir(parents=True, exist_ok=True)
        results.save(folder)
    return folder


def mean_ranks(aligned: AlignedResults, names: list[str]) -> np.ndarray:
    return ranks_by_function(function_standings(aligned, names)).mean(axis=0)


def rank_intervals(aligned: AlignedResults, names: list[str]) -> np.ndarray:
    """Each mean rank with its 95% interval, when instances (or else runs) are resampled."""
    sampling = aligned.sampling
    resampled = []
    for weights in sampling.draw(np.random.default_rng(0), RESAMPLES):
        for units in sampling.strata:  # back from weights to whole numbers of picks
            weights[units] *= (len(units) - 1) / len(units)
        picks = np.repeat(np.rint(weights).astype(int), sampling.sizes)
        resampled.append(mean_ranks(aligned.on(np.repeat(np.arange(len(picks)), picks)), names))
    # Resampling makes and breaks ties, which moves the ranks' centre. Only their spread is kept.
    spread = np.quantile(resampled - np.mean(resampled, axis=0), [0.025, 0.975], axis=0)
    ranks = mean_ranks(aligned, names)
    return np.column_stack([ranks, *np.clip(ranks + spread, 1, len(names))])


def standings(aligned: AlignedResults) -> list[Row]:
    """`behind` is a method's score minus that of `learned`. Neither exists without optima."""
    names, rows = list(aligned.groups), []
    for name, rank in zip(names, rank_intervals(aligned, names), strict=True):
        logs = aligned.log_errors(name)
        figures = {
            "score": t_interval(logs, aligned.sampling),
            "behind": t_interval(logs - aligned.log_errors("learned"), aligned.sampling),
            "rank": rank,
        }
        row = {"method": name}
        for key, values in figures.items():
            is_known = key == "rank" or not aligned.is_ranked
            for ending, value in zip(("", "_low", "_high"), values, strict=True):
                row[key + ending] = f"{value:.2f}" if is_known else ""
        rows.append(row)
    return sorted(rows, key=lambda row: float(row["score"] or row["rank"]))


def losses(aligned: AlignedResults) -> Iterator[Row]:
    """Each function on which a rank-sum test puts `learned` behind some baselines.

    Without an optimum there is no score in decades.
    """
    rivals = [name for name in aligned.groups if name != "learned"]
    tests = {name: rank_tests(aligned, "learned", name) for name in rivals}
    for function, cases in aligned.functions.items():
        if winners := [name for name in rivals if tests[name][function].outcome == "loss"]:
            part = aligned.on(cases)
            winners = part.ranked(winners)
            yield {
                "function": function,
                "score": "" if part.is_ranked else f"{part.score('learned'):.2f}",
                "first_winners_score": "" if part.is_ranked else f"{part.score(winners[0]):.2f}",
                "winners": " ".join(winners),
            }


def write(name: str, rows: list[Row]) -> None:
    with Path(__file__).with_name(name).open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, rows[0], lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs-in", type=Path, default=Path("runs/out/leaderboard"))
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    leaders, lost = [], []
    for problems, budget in BOARDS:
        methods = [find_method(name) for name in metaopt.methods() if name not in APART]
        methods += tuned_methods(problems, budget, options.workers)
        folders = [
            measure(method, problems, budget, options.runs_in, options.workers)
            for method in methods
        ]
        aligned, board = AlignedResults.of(metaopt.load_results(*folders)), {"problems": problems}
        board |= {"budget": str(budget)}
        rows = [board | row for row in standings(aligned)]
        print(problems, budget, *(row["method"] for row in rows[:3]), sep="  ")
        leaders += rows
        lost += [board | row for row in losses(aligned)]
    write("leaderboard.csv", leaders)
    write("losses.csv", lost)


if __name__ == "__main__":
    main()
