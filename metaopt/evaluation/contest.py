"""What `compare` and `league` are asked to run, and the journal that lets them resume."""

import contextlib
from collections.abc import Sequence
from contextlib import AbstractContextManager

from metaopt.evaluation.arguments import as_text, problem_digests
from metaopt.evaluation.experiment import run_experiment
from metaopt.evaluation.plan import Plan
from metaopt.objectives.parsing import ProblemsLike, problem_set
from metaopt.objectives.problem_set import DEFAULT_TEST_INSTANCES
from metaopt.reading import PathLike
from metaopt.solvers.lookup import MethodLike, listed_methods
from metaopt.solvers.method import Method
from metaopt.storage.journal import Job, Journal, new_journal
from metaopt.storage.provenance import describe_problems
from metaopt.storage.results import Results
from metaopt.workers.pool import Workers


class Contest:
    def __init__(
        self,
        methods: Sequence[MethodLike],
        problems: ProblemsLike,
        budget: int,
        runs: int,
        seed: int,
        cec_data: PathLike | None,
        controls: bool = False,
    ) -> None:
        self.plan = Plan(problem_set(problems, cec_data), budget, runs, seed)
        self.methods, self._problems, self._cec_data = listed_methods(methods), problems, cec_data
        self._controls = bool(controls)

    def journal(
        self, command: str, out: PathLike | None, workers: Workers
    ) -> AbstractContextManager[Journal | None]:
        """None without a folder."""
        if out is None:
            return contextlib.nullcontext()
        named = {"methods": self.methods, "problems": self._problems, "cec_data": self._cec_data}
        arguments = {key: as_text(key, given) for key, given in named.items()}
        arguments |= {"budget": self.plan.budget, "runs": len(self.plan.seeds)}
        arguments |= {"seed": self.plan.seeds[0], "controls": self._controls}
        return new_journal(out, Job(command, arguments, workers.asked_here))

    def run(
        self,
        line_up: Sequence[Method],
        workers: Workers,
        journal: Journal | None,
        progress: bool,
        showcase: bool = False,
    ) -> Results:
        """Also saves the results in the journal's folder, so that no failure to plot loses them."""
        if journal:
            described = describe_problems(self.plan.problems, DEFAULT_TEST_INSTANCES)
            journal.hold_to(problem_digests(as_text("problems", self._problems), described))
        results = run_experiment(
            line_up, self.plan, workers, self._controls, showcase, progress, journal
        )
        if journal:
            results.save(journal.folder)
        return results
