"""The results of a comparison, in memory and as a folder.

The folder has runs.csv, curves.npz (the arrays), traces.npz (for plots) and results.json.
"""

import contextlib
import datetime
import functools
import importlib.metadata
import platform
import subprocess
import sys
import warnings
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from metaopt.agents.config import recipe_of
from metaopt.engine.ledger import TARGETS, curve_marks, excess, log_error
from metaopt.files.fingerprints import Fingerprint, Fingerprints, as_stored, from_stored, subject
from metaopt.files.folders import JOB_FILE
from metaopt.files.formats import (
    Unfit,
    check_shape,
    read_arrays,
    read_json,
    write_arrays,
    write_json,
)
from metaopt.inputs.errors import InputError
from metaopt.kernels.arrays import Flags, Floats, Ints, Records
from metaopt.objectives.problem_set import PROBLEMS_SHAPE
from metaopt.results.ranks import run_ranks, run_spans
from metaopt.results.runs_csv import (
    COLUMNS,
    FUNCTION_COLUMNS,
    PROBLEM_COLUMNS,
    find_runs,
    number_rows,
    problem_name,
    read_runs,
    runs_table,
    write_runs,
)
from metaopt.solvers.method import CONTROLS, About
from metaopt.solvers.shipped import LEARNED, policy_digest
from metaopt.solvers.tester import UNDERCUT, Tester

FORMAT, CURVES_FORMAT = 1, 2
RUNS_FILE, CURVES_FILE = "runs.csv", "curves.npz"
TRACES_FILE, ABOUT_FILE = "traces.npz", "results.json"
PER_RUN = ("curves", "hits", "seconds", "exposure", "best_seen", "best_sample")
POLICY_PART = "its policy"  # of the fingerprint of `learned`, in a runs.csv that is named alone
TIMES = "times on "  # and a function's name: the key of CEC's T0, T1 and T2 in a trace
LARGEST_ERROR = 1e100  # stands in for infinity, so that means and variances stay finite

_LIBRARIES = ("numpy", "scipy", "numba", "torch", "gymnasium", "matplotlib")
_ROWS_AT_ONCE = 256
_JOB_SHAPE = {
    "date": str, "commit": str | None, "versions": {str: str}, "platform": str,
    "settings": {
        "methods": [str], "problems": PROBLEMS_SHAPE, "budget": int, "seeds": [int],
        "agents": {str: dict},
    },
}  # fmt: skip
_ABOUT_SHAPE = {"role": str, "agent": str, "recipe": str, "training": dict}
_TRAINING_SHAPE = {
    "config": {"agent": str, "env": str, "seed": int}, "steps": int, "weights": str,
    "trained_on": PROBLEMS_SHAPE,
}  # fmt: skip

Trace = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Results:
    """Row k of `runs` and of each array in `PER_RUN` belongs to run k. NaN is not known."""

    runs: Records  # the columns of runs.csv
    marks: Ints  # evaluation counts
    curves: Floats  # the best error after each of those counts
    hits: Ints  # the evaluation that first reached each of `engine.ledger.TARGETS`; 0 if none did
    seconds: Floats  # of CPU time
    exposure: Ints  # an index into `overlap.LABELS`, or −1
    best_seen: Flags  # the optimum is unknown, so errors count from the best value of any run
    best_sample: Floats  # under noise, the lowest true error of any point, as COCO judges; else NaN
    about: dict[str, About] = field(default_factory=dict)
    traces: dict[str, Trace] = field(default_factory=dict)  # what plots show of a method's conduct
    jobs: tuple[dict[str, Any], ...] = ()  # the versions and settings that made the runs
    notes: tuple[str, ...] = ()  # what a reader should know, such as how they were merged
    fingerprints: Fingerprints = field(default_factory=dict)  # by `subject`
    source: str = ""  # what to call them in a message about merging

    @classmethod
    def bare(
        cls, runs: Records, best_seen: Flags | None = None, best_sample: Floats | None = None
    ) -> "Results":
        """Runs of which only the final figures are known."""
        count, marks = len(runs), curve_marks(int(runs["budget"].max()))
        curves, hits = np.full((count, len(marks)), np.nan), np.zeros((count, len(TARGETS)), int)
        best_seen = np.zeros(count, np.bool_) if best_seen is None else best_seen
        seconds, exposure = np.full(count, np.nan), np.full(count, -1)
        best_sample = seconds.copy() if best_sample is None else best_sample
        return cls(runs, marks, curves, hits, seconds, exposure, best_seen, best_sample)

    @property
    def methods(self) -> list[str]:
        return list(dict.fromkeys(self.runs["method"].tolist()))

    @property
    def has_curve(self) -> Flags:
        return ~np.isnan(self.curves[:, -1])

    @property
    def is_logged(self) -> Flags:
        """The runs that were read from COCO's or IOHprofiler's data."""
        return np.isnan(self.seconds) & self.has_curve

    def scores(self) -> dict[str, float]:
        """Each method's mean log10 error, with errors kept in [1e-8, 1e100]. Lower is better.

        If some optimum is unknown, it is the mean share of runs on a problem that ended better.
        Every run counts to its end. `summary` has the scores on shared problems and budgets.
        """
        functions = number_rows(self.runs, FUNCTION_COLUMNS)
        if number_rows(self.runs, (*FUNCTION_COLUMNS, "budget")).max() > functions.max():
            warnings.warn(
                "each score is after its method's own budget, and those differ; "
                "`metaopt.summary` compares them at a common one",
                stacklevel=2,
            )
        each, names = log_error(np.minimum(self.runs["error"], LARGEST_ERROR)), self.runs["method"]
        if self.best_seen.any():
            each = run_ranks(self.runs, run_spans(self.runs, self.best_seen, self.curves))
        return {method: float(each[names == method].mean()) for method in self.methods}

    def take(self, rows: Ints) -> "Results":
        return replace(self, **{name: getattr(self, name)[rows] for name in ("runs", *PER_RUN)})

    def save(self, folder: Path) -> None:
        """runs.csv comes last, so that a folder which has it is whole."""
        arrays = {name: getattr(self, name) for name in ("runs", "marks", *PER_RUN)}
        if not (has_noise := not np.isnan(self.best_sample).all()):
            del arrays["best_sample"]  # so that every release can open it
        write_arrays(folder / CURVES_FILE, "curves file", CURVES_FORMAT if has_noise else 1, arrays)
        traces = {
            f"{number}.{key}": array
            for number, trace in enumerate(self.traces.values())
            for key, array in trace.items()
        }
        traces["methods"] = np.array([*self.traces], str)
        write_arrays(folder / TRACES_FILE, "traces file", FORMAT, traces)
        methods = {name: asdict(about) for name, about in self.about.items()}
        # Beside the methods, so that every reader of this format can open the file.
        parameters = {name: each.pop("parameters") for name, each in methods.items()}
        document = {"jobs": self.jobs, "notes": self.notes, "methods": methods}
        document["parameters"] = {name: each for name, each in parameters.items() if each}
        document["fingerprints"] = as_stored(self.fingerprints)
        write_json(folder / ABOUT_FILE, "results file", FORMAT, document)
        write_runs(folder / RUNS_FILE, self.runs, self.best_seen, self.best_sample)


def collect_results(tester: Tester) -> Results:
    """The runs that it has made, by method and then in the order of its list."""
    runs, table = tester.runs, tester.table.ravel()
    labels = [
        (name, each.suite.name, each.function, each.instance, each.dim, 0, runs.budget, 0, 0, 0)
        for name in tester.names
        for each in runs.listed
    ]
    rows = runs_table(labels).repeat(runs.repeats)
    rows["seed"] = np.tile(runs.seeds, len(labels))
    for column in ("evaluations", "best", "error"):
        rows[column] = table[column]
    arrays: Any = {name: table[name] for name in PER_RUN if name != "exposure"}
    results = Results(rows, curve_marks(runs.budget), exposure=np.full(len(rows), -1), **arrays)
    if not rows["evaluations"].all():
        results = results.take(np.flatnonzero(rows["evaluations"]))
    measure_from_best_seen(results)
    return results


def measure_from_best_seen(results: Results) -> None:
    """Recompute, in place, every run on a problem whose optimum some run did not know."""
    if not results.best_seen.any():
        return
    runs, problems = results.runs, number_rows(results.runs, PROBLEM_COLUMNS)
    rows = np.flatnonzero(np.isin(problems, problems[results.best_seen]))
    if len(lacking := runs[rows[np.isnan(runs["best"][rows])]]):
        raise InputError(
            f"errors on {problem_name(lacking[0])} count from the best value seen, so the runs of "
            f"{lacking['method'][0]} need the column best"
        )
    lowest = np.full(problems.max() + 1, np.inf)
    np.minimum.at(lowest, problems[rows], runs["best"][rows])
    results.best_seen[rows] = True
    for part in np.split(rows, range(_ROWS_AT_ONCE, len(rows), _ROWS_AT_ONCE)):
        _set_errors(results, part, excess(runs["best"][part], lowest[problems[part]]))


def _set_errors(results: Results, rows: Ints, errors: Floats) -> None:
    """Shift these runs' curves so that they end at `errors`."""
    old, curves = results.runs["error"][rows, None], results.curves[rows]
    is_moved = (old != errors[:, None]) & ~np.isnan(curves)
    curves = np.where(is_moved, excess(curves, old) + errors[:, None], curves)
    is_kept = np.isnan(results.seconds[rows]) & ~is_moved.any(axis=1)  # a log's hits are exact
    results.curves[rows] = curves
    results.runs["error"][rows] = errors
    # No run knew its targets, so a hit is dated to the first mark that shows it.
    is_hit = curves[:, :, None] <= TARGETS
    hits = results.marks[is_hit.argmax(axis=1)] * is_hit[:, -1]
    results.hits[rows[~is_kept]] = hits[~is_kept]


def describe_job(**settings: Any) -> dict[str, Any]:
    """An entry of `Results.jobs`: when and with which software these settings ran."""
    return {
        "date": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
        "commit": _commit(),
        "versions": dict(_versions()),
        "platform": platform.platform(),
        "settings": settings,
    }


@functools.cache
def _versions() -> dict[str, str]:
    versions = {"metaopt": sys.modules["metaopt"].__version__, "python": platform.python_version()}
    return versions | {name: importlib.metadata.version(name) for name in _LIBRARIES}


@functools.cache  # the code in memory stays what it was
def _commit() -> str | None:
    """metaopt's own commit, if it runs from a clone."""
    root = Path(__file__).parents[2]
    if not (root / ".git").exists():
        return None
    command = ["git", "-C", str(root), "describe", "--always", "--dirty", "--abbrev=40"]
    try:
        return subprocess.check_output(command, stderr=subprocess.DEVNULL, encoding="utf-8").strip()
    except (OSError, subprocess.CalledProcessError):
        return None


def read_results(path: Path) -> Results:
    """A folder that `save` wrote, or a bare runs.csv."""
    file = path / RUNS_FILE if path.is_dir() else path
    if not file.is_file() and (path / JOB_FILE).is_file():
        raise InputError(f"the run in {path} is unfinished; `metaopt resume` finishes it")
    if not file.is_file():
        raise InputError(f"there are no results at {path}: {file} is not a file")
    if file.suffix in (".npz", ".json", ".pt"):
        raise InputError(f"{file} is no table of runs; name a folder of results, or its runs.csv")
    runs, best_seen, best_sample, notes = read_runs(file)
    if file == path or not any((path / name).exists() for name in (CURVES_FILE, ABOUT_FILE)):
        bare = Results.bare(runs, best_seen, best_sample)
        return replace(bare, notes=notes, fingerprints=_fingerprints_beside(file))
    # runs.csv says which runs count, so a user may sort it or delete rows.
    stored = _read_folder(path)
    rows, is_same = find_runs(runs, stored.runs, stored.best_seen)
    if len(changed := runs[~is_same]):
        raise InputError(
            f"{file} has a run of {changed['method'][0]} that differs from {CURVES_FILE}; "
            "name the file itself to report on it without curves"
        )
    if absent := len(stored.runs) - len(np.unique(rows)):
        notes += (f"{file} lacks {absent:,} of the runs in {CURVES_FILE}, so they do not count.",)
    return _without_false_optima(replace(stored.take(rows), notes=stored.notes + notes))


def _read_folder(folder: Path) -> Results:
    try:
        about, traces = _read_about(folder / ABOUT_FILE), _read_traces(folder / TRACES_FILE)
        return replace(_read_curves(folder / CURVES_FILE), traces=traces, **about)
    except InputError as error:
        raise InputError(f"{error}; name {folder / RUNS_FILE} to report without curves") from None


def _read_about(path: Path) -> dict[str, Any]:
    """The fields of `Results` that results.json holds."""
    with read_json(path, "results file", FORMAT) as stored:
        check_shape(stored, {"jobs": [_JOB_SHAPE], "notes": [str], "methods": {str: _ABOUT_SHAPE}})
        check_shape(parameters := stored.get("parameters", {}), {str: dict}, "parameters")
        about = {
            name: _checked_about(name, About(**each, parameters=parameters.get(name, {})))
            for name, each in stored["methods"].items()
        }
        for job in stored["jobs"]:
            trained = {name: each for name, each in job["settings"]["agents"].items() if each}
            check_shape(trained, {str: _TRAINING_SHAPE})
        found = {"about": about, "jobs": tuple(stored["jobs"]), "notes": tuple(stored["notes"])}
        return found | {"fingerprints": from_stored(stored)}


def _checked_about(name: str, about: About) -> About:
    if about.role not in ("baseline", "agent", *CONTROLS):
        raise Unfit(f"{name} has the unknown role {about.role!r}")
    if about.training:
        check_shape(about.training, _TRAINING_SHAPE, name)
        # The recipe is worked out anew, so that seeds group whichever release ran them.
        if about.recipe and not about.training.get("unfinished"):
            return replace(about, recipe=recipe_of(about.training))
    return about


def _read_traces(path: Path) -> dict[str, Trace]:
    with read_arrays(path, "traces file", FORMAT) as arrays:
        methods, traces = arrays.pop("methods").tolist(), dict[str, Trace]()
        for key, array in arrays.items():
            number, _, name = key.partition(".")
            traces.setdefault(methods[int(number)], {})[name] = np.asarray(array)
        return traces


def _read_curves(path: Path) -> Results:
    with read_arrays(path, "curves file", CURVES_FORMAT) as arrays:
        arrays.setdefault("best_sample", np.full(len(arrays["runs"]), np.nan))
        stored = Results(**arrays)
        widths = {"curves": [len(stored.marks)], "hits": [len(TARGETS)]}
        for name in PER_RUN:
            if arrays[name].shape != (len(stored.runs), *widths.get(name, [])):
                raise Unfit(f"{name} has the wrong shape")
        if stored.runs.dtype.names != tuple(COLUMNS) or len(stored.runs) == 0:
            raise Unfit("it holds no runs")
        return stored


def _fingerprints_beside(file: Path) -> Fingerprints:
    """A folder's runs.csv keeps them when it is named alone. Each of its methods gets one."""
    with contextlib.suppress(InputError):  # naming it is the way around a damaged folder
        if file.name == RUNS_FILE:
            found = _read_about(file.with_name(ABOUT_FILE))
            ours = {subject("method", name): Fingerprint() for name in found["about"]}
            ours |= found["fingerprints"]
            if policy := policy_digest(LEARNED, found["about"].get(LEARNED, About())):
                ours[subject("method", LEARNED)] = Fingerprint({POLICY_PART: policy})
            return ours
    return {}


def _without_false_optima(results: Results) -> Results:
    """Release 0.1.0 noted an optimum that was undercut, but counted such runs as solved."""
    if wrong := {note.partition(UNDERCUT)[0] for note in results.notes if UNDERCUT in note}:
        results.best_seen[[problem_name(run) in wrong for run in results.runs]] = True
    notes = tuple(note.replace(" and count as solved", "") for note in results.notes)
    return replace(results, notes=notes)
