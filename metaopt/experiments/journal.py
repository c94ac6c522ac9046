"""What an unfinished comparison or league keeps in its folder, and holds to when it resumes."""

import contextlib
import itertools
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from metaopt.engine.ledger import Outcome
from metaopt.experiments.plan import CONTROLS_INPUT, Plan
from metaopt.files.fingerprints import UNTRIED, Fingerprint, difference, subject, with_values
from metaopt.files.formats import read_arrays, write_arrays
from metaopt.files.journal import FORMAT, Job, Journal, digest, new_journal
from metaopt.inputs.errors import InputError
from metaopt.inputs.text_files import PathLike
from metaopt.kernels.arrays import Records
from metaopt.objectives.code_digest import READS_FILES
from metaopt.solvers.arguments import as_text, problem_digests
from metaopt.solvers.fingerprints import FIRST_VALUE, evaluate_first_point, user_problems
from metaopt.solvers.method import UNFINISHED, Run
from metaopt.solvers.run_list import RunList
from metaopt.solvers.shipped import LEARNED
from metaopt.solvers.tester import Recording, RunBatch
from metaopt.workers.pool import Workers

SEARCH = "/search"  # after a control's name, for the batches of the search that finds it
_KIND = "batch of runs"
_TRIES_FOR_NOISE = 8  # evaluations of one point, before a function is refused for its values


@contextlib.contextmanager
def open_journal(
    out: PathLike | Journal | None, command: str, plan: Plan, workers: Workers
) -> Iterator["BatchJournal | None"]:
    """Begin a journal in the folder `out`, or go on with one that `resume` has reopened."""
    if out is None:
        yield None
    elif isinstance(out, Journal):
        yield BatchJournal(out, plan)
    else:
        runs, arguments = plan.runs, {key: as_text(key, each) for key, each in plan.given.items()}
        arguments |= {"budget": runs.budget, "runs": runs.repeats, "seed": runs.seeds[0]}
        arguments["controls"] = plan.has_controls
        with new_journal(out, Job(command, arguments, workers.asked_here)) as journal:
            yield BatchJournal(journal, plan)


def unmarked(name: str) -> str:
    """An agent stays the same one when its training finishes without better weights."""
    return name.replace(UNFINISHED, "")


class BatchJournal:
    """A file for each finished batch, named by its method's number and its first run.

    It refuses a plan whose problems, code, methods or weights are not those that the job began
    with, and a user's function that no longer gives the values in the saved batches.
    """

    def __init__(self, journal: Journal, plan: Plan) -> None:
        self._journal, self._runs, self.folder = journal, plan.runs, journal.folder
        self.fingerprints = journal.job.fingerprints  # less what the code turns out to change
        self._written: list[Path] = []  # by this process
        self._earlier: dict[str, Fingerprint] = {}  # with the values in the batches that were read
        self._samples: dict[str, tuple[int, Records]] = {}  # one of those runs, and its values
        # The controls that follow from a search come last, and then the searches themselves.
        controls = plan.controls
        names = [name for name in plan.about if not controls.is_tuned(name)]
        searches = [name + SEARCH for name in controls.searched]
        self._numbers = {name: k for k, name in enumerate([*names, *controls.searched, *searches])}
        self._hold_to(plan, [unmarked(controls.in_full(name)) for name in names])

    def _hold_to(self, plan: Plan, names: list[str]) -> None:
        journal, text = self._journal, as_text("problems", plan.given["problems"])
        journal.hold_to(problem_digests(text, plan.stored_problems), is_last=False)
        journal.hold_to_code(plan.take_fingerprints, plan.fingerprints)
        inputs = {"the list of methods": digest(names)}
        for name, about in plan.about.items():
            if weights := about.training.get("weights"):
                inputs[f"the agent {unmarked(name)}"] = weights
        if f"{LEARNED}/random" in plan.controls.about:
            inputs[CONTROLS_INPUT] = "yes"
        journal.hold_to(inputs)

    def read(self, method: str) -> Iterator[RunBatch]:
        """Its saved batches. A rerun comes after the batch whose runs it replaces."""
        for path in sorted(self._journal.work_folder.glob(f"batch-{self._numbers[method]}-*.npz")):
            try:
                batch = _read_batch(path, method)
            except InputError as error:
                warnings.warn(f"{error}; its runs are made again", stacklevel=2)
                path.unlink()
                continue
            for name, rows in first_values(self._runs, batch).items():
                known = self._earlier.get(name) or self.fingerprints.get(name, Fingerprint())
                self._earlier[name] = with_values(known, rows[["point", "value"]].tolist())
                last = int(rows["run"].max())
                self._samples[name] = last, rows[rows["run"] == last]
            yield batch

    def write(self, batch: RunBatch, runs: Iterable[Run] = ()) -> None:
        """Save the batch of these runs, and hold no longer to what their code changed itself."""
        held, tried = self.fingerprints, user_problems(runs)
        first_tried = [name for name in tried if name in held and UNTRIED in held[name].parts]
        self._journal.forget(batch.state or {})
        if first_tried or not self._written:
            self._journal.forget_state(first_tried)
        name = f"batch-{self._numbers[batch.method]}-{'second-' * batch.is_rerun}{batch.runs[0]}"
        _write_batch(path := self._journal.work_folder / f"{name}.npz", batch)
        self._written.append(path)

    def check_values(self, batch: RunBatch) -> None:
        """Refuse a function whose values differ from the saved ones, unless it proves noisy."""
        for name, rows in first_values(self._runs, batch).items():
            earlier = self._earlier.get(name, Fingerprint())
            if part := _suspicion(earlier, dict(rows[["point", "value"]].tolist())):
                if not _is_noisy(self._runs[rows["run"].min()]):
                    while self._written:  # they may stem from the changed function too
                        self._written.pop().unlink()
                    raise self._journal.changed(name, part)
                self._earlier[name] = replace(earlier, noise="seen")

    def probe_values(self, due: Mapping[str, NDArray[np.bool_]]) -> None:
        """Evaluate a saved point again, where no due run would begin at one.

        That is done only for a function that may read more than its code shows.
        """
        by_problem = np.reshape([*due.values()], (len(due), -1, self._runs.repeats))
        while self._samples:
            name, (number, rows) = self._samples.popitem()
            known, run = self._earlier[name], self._runs[number]
            may_hide = known.noise not in ("unlikely", "seen") or READS_FILES in known.parts
            waiting = by_problem[:, number // self._runs.repeats].sum(axis=0)  # methods, by seed
            if may_hide and waiting.any() and np.isin(waiting, (0, len(due))).all():
                then = with_values(replace(known, values={}), rows[["point", "value"]].tolist())
                now = evaluate_first_point(run, 2)  # two values tell most noise from a change
                if (part := difference(then, now)) and not _is_noisy(run):
                    raise self._journal.changed(name, part)


def first_values(runs: RunList, batch: RunBatch) -> dict[str, Records]:
    """The batch's, by the name of each problem's fingerprint."""
    rows = defaultdict(list)
    for row, number in enumerate(batch.first_values["run"].tolist()):
        rows[subject("problem", runs[number].problem)].append(row)
    return {name: batch.first_values[each] for name, each in rows.items()}


def _is_noisy(run: Run) -> bool:
    return evaluate_first_point(run, _TRIES_FOR_NOISE).noise == "seen"


def _suspicion(known: Fingerprint, values: dict[str, float]) -> str | None:
    """What differs, unless the function is noisy. If it may be, every known value must."""
    if known.noise != "possible":
        return difference(known, Fingerprint(values=values))
    exact, shared = replace(known, noise="none"), sorted(values.keys() & known.values.keys())
    found = [difference(exact, Fingerprint(values={point: values[point]})) for point in shared]
    return found[0] if found and all(found) else None


def _write_batch(path: Path, batch: RunBatch) -> None:
    arrays: dict[str, Any] = {"runs": batch.runs, "seconds": np.array(batch.seconds)}
    arrays |= vars(batch.outcome) | {"first_values": batch.first_values}
    if batch.recording:
        taken, states = batch.recording
        arrays["taken_at"] = np.array([(*place, len(flat)) for *place, flat in taken], np.int64)
        arrays["taken"] = np.concatenate([flat for *_, flat in taken] or [np.zeros(0)])
        arrays["seen_at"] = np.array([*states], np.int64)
        arrays["seen"] = np.array([observation for observation, _ in states.values()])
        arrays["chosen"] = np.array([action for _, action in states.values()])
    write_arrays(path, _KIND, FORMAT, arrays)


def _read_batch(path: Path, method: str) -> RunBatch:
    with read_arrays(path, _KIND, FORMAT) as arrays:
        arrays.setdefault("best_sample", np.full(len(arrays["runs"]), np.nan))
        outcome, recording = Outcome(*(arrays[field.name] for field in fields(Outcome))), None
        if "taken" in arrays:
            places = arrays["taken_at"].tolist()
            parts = np.split(arrays["taken"], [*itertools.accumulate(n for *_, n in places)])
            states = zip(arrays["seen_at"].tolist(), arrays["seen"], arrays["chosen"], strict=True)
            recording = Recording(
                [(dim, step, flat) for (dim, step, _), flat in zip(places, parts, strict=False)],
                {(run, step): (seen, action) for (run, step), seen, action in states},
            )
        values = arrays.get("first_values", np.zeros(0, FIRST_VALUE))
        seconds, is_rerun = float(arrays["seconds"]), "second" in path.name
        return RunBatch(method, arrays["runs"], outcome, seconds, recording, values, is_rerun)
