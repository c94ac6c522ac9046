"""Runs a comparison and writes its folder."""

from collections.abc import Sequence

from metaopt.evaluation.study import Study
from metaopt.evaluation.tester import run_methods
from metaopt.objectives.parsing import ProblemsLike, problem_set
from metaopt.solvers.lookup import MethodLike, find_methods
from metaopt.storage.files import PathLike, check_output_folder, make_output_folder
from metaopt.storage.results import Results


def compare(
    methods: Sequence[MethodLike],
    problems: ProblemsLike,
    budget: int,
    *,
    runs: int = 3,
    seed: int = 0,
    workers: int = 1,
    out: PathLike | None = None,
    cec_data: PathLike | None = None,
    progress: bool = False,
) -> Results:
    """Run every method `runs` times on every problem, with the seeds `seed`, `seed + 1`, …

    A method is a built-in name, a training folder or a checkpoint file. With `out`, a new or empty
    folder, the results and the report are written there.
    """
    if out is not None:
        check_output_folder(out)
    chosen = problem_set(problems, cec_data)
    results = run_methods(find_methods(methods), chosen, budget, runs, seed, workers, progress)
    if out is not None:
        folder = make_output_folder(out)
        results.save(folder)
        from metaopt.reports.writer import write_report  # matplotlib is slow to import

        write_report(Study.of(results), folder)
    return results
