"""Runs a comparison, or reads stored ones, and writes the folder of results and report."""

from collections.abc import Sequence

from metaopt.errors import true_or_false
from metaopt.evaluation.contest import Contest
from metaopt.evaluation.study import Study
from metaopt.objectives.parsing import ProblemsLike
from metaopt.reading import PathLike
from metaopt.solvers.lookup import MethodLike, find_methods
from metaopt.storage.files import check_output_folder, whole_folder
from metaopt.storage.journal import Journal
from metaopt.storage.merging import Source, load_results
from metaopt.storage.results import Results
from metaopt.workers.pool import Workers


def _write(study: Study, out: PathLike) -> None:
    from metaopt.reports.writer import write_report  # matplotlib is slow to import

    write_report(study, out)


def run_comparison(
    contest: Contest, workers: Workers, journal: Journal | None, progress: bool
) -> Results:
    line_up = find_methods(contest.methods)
    results = contest.run(line_up, workers, journal, progress, showcase=journal is not None)
    if journal:
        _write(Study.of(results), journal.folder)
    return results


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
    schedule. With `out`, a new or empty folder, the results and the report are written there,
    and `resume` can continue an interrupted comparison.

    `workers` is a number of processes, by default the usable cores. `ray` is "local" or a Ray
    cluster's address. Neither changes a result.
    """
    contest = Contest(methods, problems, budget, runs, seed, cec_data, controls)
    pool, progress = Workers(workers, ray), true_or_false("progress", progress)
    with contest.journal("compare", out, pool) as journal:
        return run_comparison(contest, pool, journal, progress)


def report(results: Source | Sequence[Source], out: PathLike) -> Results:
    """Merge stored results, and write them and their report into `out`. Nothing is run.

    Each of `results` is a folder written by `compare`, a runs.csv, or what `compare` returned.
    """
    check_output_folder(out)
    study = Study.of(load_results(results))
    with whole_folder(out) as folder:
        study.results.save(folder)
        _write(study, folder)
    return study.results
