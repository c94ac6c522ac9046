"""Finds the logged runs in a folder or an archive, and names their methods, seeds and budgets."""

import functools
import posixpath
import re
import unicodedata
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from metaopt.files.archives import FileTree, is_archive
from metaopt.files.folders import EXPERIMENT_FILE, JOB_FILE
from metaopt.files.formats import making_sense, read_json
from metaopt.inputs.errors import InputError, first_few, is_name, name_key
from metaopt.inputs.limits import require_memory
from metaopt.results.logs.coco import read_coco
from metaopt.results.logs.iohprofiler import read_iohprofiler, read_json_index
from metaopt.results.logs.runs import (
    RECORD_FILE,
    RECORD_FORMAT,
    RECORD_KIND,
    LoggedRun,
    with_record,
)
from metaopt.results.logs.text import IndexEntry, read_info
from metaopt.results.results import CURVES_FILE, RUNS_FILE
from metaopt.solvers.run_list import results_needs

_ENDINGS = (".info", ".json", ".dat", ".tdat", RECORD_FILE, CURVES_FILE)
_UNNAMED = ("", "ALG", "algorithm_name", "not-specified", "PUT ALGORITHM NAME")  # the tools' own
_MOST_NOTES, _MOST_NAMED = 3, 6


class Logs(NamedTuple):
    source: str
    runs: list[LoggedRun]
    notes: tuple[str, ...]


def _is_index(name: str) -> bool:
    name = posixpath.basename(name).lower()
    return name.endswith(".info") or (name.startswith("iohprofiler") and name.endswith(".json"))


def read_logs(path: Path) -> Logs | None:
    """None if it is no data of COCO or IOHprofiler. An index may also be named alone."""
    is_alone = path.is_file() and _is_index(path.name)
    is_ours = any((path / name).is_file() for name in (RUNS_FILE, JOB_FILE))
    if not (is_alone or (path.is_file() and is_archive(path.name)) or path.is_dir()) or is_ours:
        return None
    files = FileTree(path.parent if is_alone else path, _ENDINGS)
    indices = [path.name] if is_alone else [*filter(_is_index, files.names)]
    if not is_alone:
        _refuse_our_results(files)
    data = [name for name in files.names if name.lower().endswith(".dat")]
    if not indices and (data or path.is_file()):
        found = f"to list {files.path(data[0])}" if data else "in it, nor any results"
        raise InputError(f"{path} has no index (.info or IOHprofiler_*.json) {found}")
    if not indices:
        return None
    runs, notes, listed = list[LoggedRun](), list[str](), set[str]()
    pooled: dict[str, str] = {}  # a note, by method
    homes: dict[tuple, str] = {}  # the folder of a method's first run on each problem
    record_in = functools.lru_cache(1)(functools.partial(_read_record, files))  # one to a folder
    for index in indices:
        read = read_info if index.lower().endswith(".info") else read_json_index
        for entry in (entry for entry in read(files, index) if entry.data not in listed):
            listed.add(entry.data)
            runs += (found_runs := _read_entry(files, entry, notes, record_in))
            require_memory(results_needs(len(runs)))
            home = posixpath.dirname(index)
            for run in (run for run in found_runs if run.seed is None):
                if homes.setdefault((run.method, *run.problem), home) != home:
                    pooled[run.method] = f"{path} has {run.method} in several folders, as repeats."
    for name in () if is_alone else sorted({*data} - listed):
        notes.append(f"No index lists {files.path(name)}, so the results leave it out.")
    if not runs:
        raise InputError(f"{path} holds no finished run{f': {notes[0]}' if notes else ''}")
    notes = [*_shortened([*dict.fromkeys(notes)], path), *pooled.values()]
    for note in notes:
        warnings.warn(note, stacklevel=3)
    return Logs(str(path), _with_seeds(runs), (*notes,))


def _shortened(notes: list[str], path: Path) -> list[str]:
    """Of many faults, the later ones only have their files named."""
    if len(notes) <= _MOST_NOTES:
        return notes
    kept, rest = notes[: _MOST_NOTES - 1], notes[_MOST_NOTES - 1 :]
    named = first_few(re.findall(r"[^/\\ ]+\.t?dat\b", " ".join(rest)), _MOST_NAMED)
    return [*kept, f"{path} has {len(rest):,} more such faults: {named}"]


def _refuse_our_results(files: FileTree) -> None:
    """Their exports would be read in their place."""
    for name in (name for name in files.names if posixpath.basename(name) == CURVES_FILE):
        found, advice = files.path(name).parent, "name such a folder itself"
        if (files.root / EXPERIMENT_FILE).is_file():
            found, advice = files.root / "tests", "name one test set's folder there"
        unpack = "unpack it, and " * files.root.is_file()
        raise InputError(f"{files.root} holds metaopt's results, in {found}; {unpack}{advice}")


def _read_record(files: FileTree, name: str) -> dict[str, Any]:
    """What an export noted, by data file."""
    with read_json(files.path(name), RECORD_KIND, RECORD_FORMAT, files.read(name)) as record:
        return {files.beside(name, data): each for data, each in record["files"].items()}


def _read_entry(
    files: FileTree, entry: IndexEntry, notes: list[str], record_in: Callable[[str], dict[str, Any]]
) -> list[LoggedRun]:
    is_info = entry.listed_in.lower().endswith(".info") and entry.data in files
    is_coco = is_info and files.read(entry.data).lstrip(b"\xef\xbb\xbf \r\n").startswith(b"%")
    runs = (read_coco if is_coco else read_iohprofiler)(files, entry, notes)
    name = files.beside(entry.listed_in, RECORD_FILE)
    if name in files and entry.data in (record := record_in(name)):
        with making_sense(files.path(name), RECORD_KIND):
            runs = with_record(runs, record[entry.data])
    return [_with_names(run, files, entry.listed_in) for run in runs]


def _with_names(run: LoggedRun, files: FileTree, index: str) -> LoggedRun:
    """A method that its experiment did not name is called after its folder."""
    method = files.path(index).absolute().parent.name if run.method in _UNNAMED else run.method
    method, suite = (" ".join(unicodedata.normalize("NFC", n).split()) for n in (method, run.suite))
    if not (is_name(method) and is_name(suite)):
        raise InputError(f"{files.path(index)}: {method!r} or {suite!r} is no usable name")
    return replace(run, method=method, suite=suite)


def _with_seeds(runs: Sequence[LoggedRun]) -> list[LoggedRun]:
    """A method's runs on one problem are numbered from 0."""
    counts, seeded = Counter[tuple](), []
    for run in runs:
        key = name_key(run.method), *run.problem
        seeded.append(replace(run, seed=counts[key]) if run.seed is None else run)
        counts[key] += 1
    return seeded


def with_budgets(sources: Sequence[Logs]) -> list[Logs]:
    """A budget is taken to be the longest run of its method in that dimension."""
    sources = _namesakes_apart(sources)
    longest: dict[tuple, int] = defaultdict(int)

    def key(run: LoggedRun) -> tuple:
        return name_key(run.method), run.suite, run.dim

    for run in (run for logs in sources for run in logs.runs):
        longest[key(run)] = max(longest[key(run)], run.evaluations)
    return [
        logs._replace(runs=[replace(r, budget=r.budget or longest[key(r)]) for r in logs.runs])
        for logs in sources
    ]


def _namesakes_apart(sources: Sequence[Logs]) -> list[Logs]:
    """Batches of one experiment hold different problems. Otherwise a name was used twice."""
    ends: dict[tuple, tuple[int, float]] = {}
    found, folders = [], [Path(logs.source).name for logs in sources]
    for logs, folder in zip(sources, folders, strict=True):
        label = " ".join((folder if folders.count(folder) == 1 else logs.source).split())
        keys = [(name_key(run.method), *run.problem, run.seed) for run in logs.runs]
        finals = [(run.evaluations, float(run.values[-1])) for run in logs.runs]
        names = {
            run.method: f"{run.method} ({label})"
            for run, key, final in zip(logs.runs, keys, finals, strict=True)
            if ends.get(key, final) != final
        }
        ends = dict(zip(keys, finals, strict=True)) | ends
        runs = [replace(run, method=names.get(run.method, run.method)) for run in logs.runs]
        notes = [
            f"Two sources have different runs of {a}, so one is {b}." for a, b in names.items()
        ]
        found.append(Logs(logs.source, runs, (*logs.notes, *notes)))
    return found
