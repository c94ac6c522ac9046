"""Runs a plan: the methods and the fixed controls, then the controls that follow from them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from metaopt.experiments.best_constant import ConstantSearch
from metaopt.experiments.journal import BatchJournal, first_values
from metaopt.experiments.plan import Plan
from metaopt.experiments.timing import competition_times
from metaopt.experiments.traces import Recorder, trace_population
from metaopt.files.fingerprints import (
    Fingerprint,
    Fingerprints,
    subject,
    with_values,
    without_parts,
    without_state,
)
from metaopt.inputs.errors import attach_result
from metaopt.results.overlap import measure_overlap
from metaopt.results.results import Results, Trace, collect_results, describe_job
from metaopt.solvers.method import Method
from metaopt.solvers.tester import RunBatch, Tester
from metaopt.workers.local import ProgressBar, one_thread
from metaopt.workers.pool import Workers


@one_thread()
def run_plan(
    plan: Plan,
    workers: Workers,
    journal: BatchJournal | None,
    progress: bool,
    with_extra_runs: bool = False,
) -> Results:
    """Make the plan's runs, but for those in the journal. An exception carries the finished ones.

    With `with_extra_runs`, each method also makes one run in 2-D, for the plot of its points, and
    on CEC problems those that time it.
    """
    runs, controls = plan.runs, plan.controls
    searches = {k: ConstantSearch(c, runs, workers, journal) for k, c in controls.searched.items()}
    total = (len(plan.about) - len(controls.copies)) * len(runs)
    total += sum(search.size for search in searches.values())
    workers.fit((plan.methods, runs), total * runs.effort / len(runs))
    collector = _Collector(plan, workers, journal)
    try:
        with workers, ProgressBar(total=total, unit="run", disable=not progress) as bar:
            collector.measure([*plan.methods, *controls.fixed], bar)
            if with_extra_runs:
                collector.traces |= competition_times(plan.methods, runs)
                for method in plan.methods:
                    collector.traces[method.name] |= trace_population(method, runs.budget)
            tuned = [
                controls.tuned(name, search.run(bar, collector.tester.undercut))
                for name, search in searches.items()
            ]
            schedules = {name: each.schedule() for name, each in collector.recorders.items()}
            if fitted := [*tuned, *controls.blind(schedules)]:
                collector.measure(fitted, bar)
    except BaseException as error:
        attach_result(error, collector.results_so_far(error))
        raise
    return collector.results()


class _Collector:
    """Takes in each finished batch: for the journal, the results, the traces and fingerprints."""

    def __init__(self, plan: Plan, workers: Workers, journal: BatchJournal | None) -> None:
        self._plan, self._workers, self._journal = plan, workers, journal
        runs, agents = plan.runs, plan.agents
        self.tester = Tester(
            runs, [*plan.about], workers, is_timed=True, is_saved=bool(journal), recorded=agents
        )
        self.recorders = {name: Recorder(agent, runs) for name, agent in agents.items()}
        self.traces: dict[str, Trace] = {method.name: {} for method in plan.methods}
        self._overlap = {k: measure_overlap(k, plan.about[k], runs.listed) for k in agents}
        self._fingerprints = dict(journal.fingerprints if journal else plan.fingerprints)

    def measure(self, methods: Sequence[Method], bar: ProgressBar) -> None:
        tester, journal = self.tester, self._journal

        def keep(batch: RunBatch) -> None:
            if journal:
                journal.check_values(batch)
                journal.write(batch, (tester.runs[k] for k in batch.runs.tolist()))
            self._note(batch, bar)

        if journal:
            for batch in (batch for method in methods for batch in journal.read(method.name)):
                tester.add(batch)
                self._note(batch, bar)
            journal.probe_values(tester.due(methods))
        tester.run(methods, keep)

    def _note(self, batch: RunBatch, bar: ProgressBar) -> None:
        if batch.recording:
            self.recorders[batch.method].add(batch.recording)
        known = self._fingerprints
        for name, rows in first_values(self._plan.runs, batch).items():
            values = rows[["point", "value"]].tolist()
            known[name] = with_values(known.get(name, Fingerprint()), values)
        for name, changed in (batch.state or {}).items():
            if name in known:  # controls have none
                known[name] = without_parts(known[name], changed)
        bar.update(0 if batch.is_rerun else len(batch.runs))

    def results(self) -> Results:
        plan, tester, runs = self._plan, self.tester, self._plan.runs
        for target, source in plan.controls.copies.items():
            tester.rows(target)[:] = tester.rows(source)
        results = collect_results(tester)
        for name, recorder in self.recorders.items():
            self.traces[name] |= recorder.trace()
            is_its_run = results.runs["method"] == name
            results.exposure[is_its_run] = self._overlap[name].repeat(runs.repeats)
        traces = {name: trace for name, trace in self.traces.items() if trace}
        traces |= {name: {"action": np.array(a)} for name, a in plan.controls.constants.items()}
        job = describe_job(
            methods=[method.name for method in plan.methods],
            problems=plan.stored_problems,
            budget=runs.budget,
            seeds=[runs.seeds[0], runs.seeds[-1]],
            controls=plan.has_controls,
            workers=self._workers.count,
            agents={name: agent.about.training for name, agent in plan.agents.items()},
        )
        notes = [*sorted(tester.undercut.values()), *plan.controls.notes()]
        notes += [
            f"{name} reads the optimum, which a real problem does not give."
            for name, agent in plan.agents.items()
            if agent.unstarted_run(runs.problems.dims[0], runs.budget).features.needs_optimum
        ]
        return self._described(replace(results, traces=traces, jobs=(job,)), notes)

    def results_so_far(self, cause: BaseException) -> Results | None:
        if not (done := np.count_nonzero(self.tester.table["evaluations"])):
            return None
        total = self.tester.table.size
        note = f"{type(cause).__name__} ended the job after {done:,} of {total:,} runs."
        return self._described(collect_results(self.tester), [note])

    def _described(self, results: Results, notes: list[str]) -> Results:
        about = {name: self._plan.about[name] for name in results.methods}
        notes += [
            f"{name} is from step {each.training['steps']:,} of a training that has not reached "
            f"its {each.training['config']['steps']:,} steps; `metaopt resume` finishes it."
            for name, each in about.items()
            if each.training.get("unfinished")
        ]
        return replace(results, about=about, notes=(*notes,), fingerprints=self._steady_parts())

    def _steady_parts(self) -> Fingerprints:
        """The fingerprints, without whatever the code has changed in itself."""
        found = without_state(self._fingerprints, self._plan.take_fingerprints())
        if self._journal:
            found = without_state(found, self._journal.fingerprints)
        for name in self._plan.agents:  # its name may stand for several, as folds do
            found.pop(subject("method", name), None)
        return found
