"""Runs a comparison, or reads stored ones, and writes the folder of results and report."""

import os
from collections.abc import Sequence

from metaopt.evaluation.experiment import run_experiment
from metaopt.evaluation.plan import Plan
from metaopt.evaluation.study import Study
from metaopt.objectives.parsing import ProblemsLike, problem_set
from metaopt.solvers.lookup import MethodLike, find_methods
from metaopt.storage.files import PathLike, check_output_folder, make_output_folder
from metaopt.storage.merging import Source, load_results
from metaopt.storage.results import Results
from metaopt.workers.pool import Workers


def _write(study: Study, out: PathLike) -> None:
    from metaopt.reports.writer import write_report  # matplotlib is slow to import

    write_report(study, out)


def compare(
    methods: Sequence[MethodLike],
    problems: ProblemsLike,
    budget: int,
    *,
    runs: int = 3,
    seed: int = 0,
    workers: int | None = None,
    ray: str | None = None,
    controls: bool = True,
    out: PathLike | None = None,
    cec_data: PathLike | None = None,
    progress: bool = True,
) -> Results:
    """Run every method `runs` times on every problem, with the seeds `seed`, `seed + 1`, …

    A method is a built-in name, a training folder, a checkpoint file or your own optimizer. With
    `controls`, each of your agents is joined by random actions, constant actions and a blind
    schedule. With `out`, a new or empty folder, the results and the report are written there.

    `workers` is a number of processes, by default the usable cores. `ray` is "local" or a Ray
    cluster's address. Neither changes a result.
    """
    if out is not None:
        check_output_folder(out)
    plan = Plan(problem_set(problems, cec_data), budget, runs, seed)
    pool = Workers(workers, ray)
    results = run_experiment(find_methods(methods), plan, pool, controls, out is not None, progress)
    if out is not None:
        results.save(make_output_folder(out))  # first, so that no failure to plot loses a run
        _write(Study.of(results), out)
    return results


def report(results: Source | Sequence[Source], out: PathLike) -> Results:
    """Merge stored results, and write them and their report into `out`. Nothing is run.

    Each of `results` is a folder written by `compare`, a runs.csv, or what `compare` returned.
    """
    check_output_folder(out)
    sources = [results] if isinstance(results, str | os.PathLike | Results) else results
    study = Study.of(load_results(*sources))
    study.results.save(make_output_folder(out))
    _write(study, out)
    return study.results
