"""Finished batches of runs, which an unfinished comparison keeps in its journal."""

import itertools
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from metaopt.engine.outcome import Outcome
from metaopt.errors import InputError
from metaopt.evaluation.fingerprinting import SEEN, State
from metaopt.evaluation.recording import Recording
from metaopt.kernels.arrays import Ints, Records
from metaopt.storage.array_files import read_arrays, write_arrays
from metaopt.storage.fingerprints import UNTRIED
from metaopt.storage.journal import FORMAT, Journal

_KIND = "batch of runs"


class Batch(NamedTuple):
    method: str
    runs: Ints  # their numbers in the plan
    outcome: Outcome
    seconds: float
    recording: Recording | None
    seen: Records = np.zeros(0, SEEN)  # the first values of the runs on users' functions
    state: State | None = None  # what a worker saw the code change in itself


def _as_arrays(recording: Recording) -> dict[str, Any]:
    taken, states = recording
    return {
        "taken_at": np.array([(dim, step, len(flat)) for dim, step, flat in taken], np.int64),
        "taken": np.concatenate([flat for *_, flat in taken] or [np.zeros(0)]),
        "seen_at": np.array([*states], np.int64),
        "seen": np.array([observation for observation, _ in states.values()]),
        "chosen": np.array([action for _, action in states.values()]),
    }


def _as_recording(arrays: dict[str, Any]) -> Recording:
    places = arrays["taken_at"].tolist()
    parts = np.split(arrays["taken"], [*itertools.accumulate(count for *_, count in places)])
    states = zip(arrays["seen_at"].tolist(), arrays["seen"], arrays["chosen"], strict=True)
    return Recording(
        [(dim, step, flat) for (dim, step, _), flat in zip(places, parts, strict=False)],
        {(run, step): (observation, action) for (run, step), observation, action in states},
    )


class KeptBatches:
    """A file for each batch, named by its method's place in `names` and its first run."""

    def __init__(self, journal: Journal, names: Sequence[str]) -> None:
        self._folder, self._numbers = journal.own_folder, {n: k for k, n in enumerate(names)}
        self.journal, self._added = journal, list[Path]()

    def add(self, batch: Batch, is_second: bool = False, problems: Iterable[str] = ()) -> None:
        """A second batch of the same runs is read after the first, and so replaces it."""
        held = self.journal.job.fingerprints
        tried = [name for name in problems if name in held and UNTRIED in held[name].parts]
        self.journal.forget(batch.state or {})
        if tried or not self._added:
            self.journal.forget_state(tried)
        arrays = {"runs": batch.runs, "seconds": np.array(batch.seconds)} | vars(batch.outcome)
        arrays["first_values"] = batch.seen
        if batch.recording:
            arrays |= _as_arrays(batch.recording)
        name = f"batch-{self._numbers[batch.method]}-{'second-' * is_second}{batch.runs[0]}.npz"
        write_arrays(self._folder / name, _KIND, FORMAT, arrays)
        self._added.append(self._folder / name)

    def take_back(self) -> None:
        """Remove those that this process added."""
        while self._added:
            self._added.pop().unlink()

    def of(self, methods: Sequence[str]) -> Iterator[Batch]:
        for method in methods:
            for path in sorted(self._folder.glob(f"batch-{self._numbers[method]}-*.npz")):
                try:
                    yield self._read(path, method)
                except InputError as error:
                    warnings.warn(f"{error}; its runs are made again", stacklevel=2)
                    path.unlink()

    @staticmethod
    def _read(path: Path, method: str) -> Batch:
        with read_arrays(path, _KIND, FORMAT) as arrays:
            outcome = Outcome(*(arrays[field.name] for field in fields(Outcome)))
            recording = _as_recording(arrays) if "taken" in arrays else None
            seconds, seen = float(arrays["seconds"]), arrays.get("first_values", np.zeros(0, SEEN))
            return Batch(method, arrays["runs"], outcome, seconds, recording, seen)
