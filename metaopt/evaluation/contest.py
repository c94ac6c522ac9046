"""What `compare` and `league` are asked to run, and the journal that lets them resume."""

import contextlib
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import replace

from metaopt.errors import InputError, attach_result, true_or_false
from metaopt.evaluation.arguments import as_text, problem_digests
from metaopt.evaluation.experiment import run_experiment
from metaopt.evaluation.fingerprinting import method_fingerprints, problem_fingerprints
from metaopt.evaluation.plan import Plan
from metaopt.objectives.parsing import ProblemsLike, read_set, unread_data
from metaopt.objectives.problem_set import DEFAULT_TEST_INSTANCES
from metaopt.reading import PathLike
from metaopt.solvers.lookup import MethodLike, listed_methods
from metaopt.solvers.method import Method
from metaopt.storage.fingerprints import Fingerprints, joined, without_state
from metaopt.storage.journal import Job, Journal, new_journal
from metaopt.storage.provenance import describe_problems
from metaopt.storage.results import Results, subject
from metaopt.workers.pool import Workers


def _notes(results: Results) -> list[str]:
    return [
        f"{name} is from step {about.training['steps']:,} of a training that has not reached its "
        f"{about.training['config']['steps']:,} steps; `metaopt resume` finishes it."
        for name, about in results.about.items()
        if about.training.get("unfinished")
    ]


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
        self.plan = Plan(read_set(problems, cec_data), budget, runs, seed)
        self.methods, self._problems, self._cec_data = listed_methods(methods), problems, cec_data
        self._controls = true_or_false("controls", controls)

    def journal(
        self, command: str, out: PathLike | None, workers: Workers
    ) -> AbstractContextManager[Journal | None]:
        """None without a folder."""
        if fault := unread_data(self.plan.problems, self._cec_data):
            raise InputError(fault)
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

        def take() -> Fingerprints:
            return problem_fingerprints(self.plan.problems) | method_fingerprints(line_up)

        if journal:
            described = describe_problems(self.plan.problems, DEFAULT_TEST_INSTANCES)
            text = as_text("problems", self._problems)
            journal.hold_to(problem_digests(text, described), is_last=False)
            journal.hold_to_code(take)
        before = journal.job.fingerprints if journal else take()

        def marked(results: Results) -> Results:
            seen = results.fingerprints  # with the values, and the parts that changed in workers
            in_workers = {name: joined(each, seen.get(name, each)) for name, each in before.items()}
            steady = without_state(without_state(before, take()), in_workers)
            found = {
                name: replace(joined(each, seen.get(name, each)), parts=each.parts)
                for name, each in steady.items()
            }
            for name, about in results.about.items():
                if about.role == "agent":  # its name may stand for several, as folds do
                    found.pop(subject("method", name), None)
            return replace(results, fingerprints=found, notes=(*results.notes, *_notes(results)))

        try:
            results = marked(
                run_experiment(
                    line_up, self.plan, workers, self._controls, showcase, progress, journal
                )
            )
        except BaseException as error:
            if isinstance(finished := getattr(error, "metaopt_result", None), Results):
                attach_result(error, marked(finished))
            raise
        if journal:
            results.save(journal.folder)
        return results
