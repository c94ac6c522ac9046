"""`compare`: plan the runs, make them, save the results, and write their report.

`resume` calls it again with the stored arguments, and with the reopened journal as `out`.
"""

from collections.abc import Sequence

from metaopt.experiments.journal import open_journal
from metaopt.experiments.plan import Plan
from metaopt.experiments.run import run_plan
from metaopt.files.journal import Journal
from metaopt.inputs.errors import true_or_false
from metaopt.inputs.text_files import PathLike
from metaopt.objectives.parsing import ProblemsLike
from metaopt.results.results import Results
from metaopt.solvers.lookup import MethodLike
from metaopt.workers.pool import Workers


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
    out: PathLike | Journal | None = None,
    cec_data: PathLike | None = None,
    progress: bool = True,
) -> Results:
    """Run every method `runs` times on every problem, with the seeds `seed`, `seed + 1`, …

    A method is a built-in name, a training folder, a checkpoint file or your own optimizer. With
    `controls`, `learned` and each of your agents are joined by random actions, constant actions
    and a blind schedule. With `out`, a new or empty folder, the results and the report are
    written there, and `resume` can continue an interrupted comparison.

    `workers` is a number of processes, by default the usable cores. `ray` is "local" or a Ray
    cluster's address. Neither changes a result.
    """
    processes, progress = Workers(workers, ray), true_or_false("progress", progress)
    plan = Plan(methods, problems, budget, runs, seed, cec_data, controls, out=out)
    with open_journal(out, "compare", plan, processes) as journal:
        results = run_plan(plan, processes, journal, progress, with_extra_runs=out is not None)
        if journal:
            results.save(journal.folder)  # first, so that no failure to plot loses them
            from metaopt.reports.writer import write_report  # matplotlib is slow to import

            write_report(results, journal.folder)
    return results
