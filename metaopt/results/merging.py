"""Merges the results of separate jobs and of other tools.

A method is known by its name. So names are first brought into one spelling, and then different
methods of one name are told apart or refused.
"""

import difflib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from metaopt.files.fingerprints import Fingerprint, Fingerprints, difference, joined, subject
from metaopt.inputs.errors import InputError, name_key
from metaopt.inputs.limits import require_memory
from metaopt.inputs.text_files import PathLike, given_path
from metaopt.kernels.arrays import Ints, Records
from metaopt.objectives.problem import TARGET_ERROR
from metaopt.objectives.suites import SUITES, split_label
from metaopt.results.budgets import EXACT, check_budgets, marks_for, on_marks
from metaopt.results.logs.folders import Logs, read_logs, with_budgets
from metaopt.results.logs.runs import as_results
from metaopt.results.results import (
    PER_RUN,
    POLICY_PART,
    TIMES,
    Results,
    Trace,
    measure_from_best_seen,
    read_results,
)
from metaopt.results.runs_csv import (
    KEY,
    PROBLEM_COLUMNS,
    find_runs,
    problem_name,
    run_keys,
    runs_table,
    same_figures,
)
from metaopt.solvers.method import TUNED, About
from metaopt.solvers.run_list import results_needs
from metaopt.solvers.shipped import EARLIER_POLICIES, LEARNED, policy_digest

Source = PathLike | Results

_STRAY = ' .,;:!?"`“”'  # not ' * or +, which tell variants apart
_BYTES_PER_MARK = 24  # of a curve, and the copies that a report makes
_CLOSE = 0.7  # difflib's ratio; bbbo against bbob has 0.75


def load_results(*results: Source | Sequence[Source]) -> Results:
    """Read and merge folders written by `compare`, bare runs.csv files, and the data folders of
    COCO and IOHprofiler, which may be packed. Each argument may also be a list of these.
    """
    sources = [s for each in results for s in (each if isinstance(each, list | tuple) else [each])]
    if not sources:
        raise InputError("name at least one folder of results or runs.csv")
    read: list[Results | Logs] = []
    for number, source in enumerate(sources, 1):
        if isinstance(source, Results):
            read.append(replace(source, source=f"results {number}"))
        else:
            path = given_path("results", source)
            read.append(read_logs(path) or replace(read_results(path), source=str(source)))
        require_memory(results_needs(sum(len(part.runs) for part in read)))
    parts = _in_one_spelling(_without_stray_marks(_on_common_marks(read)))
    fingerprints = _common_fingerprints(parts)
    parts = [_apart_from_ours(part, parts) for part in parts]
    check_budgets(parts := _with_seeds_in_names(_with_policies_apart(parts)))
    merged = _each_run_once(_join(parts))
    measure_from_best_seen(merged)
    return replace(merged, notes=tuple(dict.fromkeys(merged.notes)), fingerprints=fingerprints)


def _on_common_marks(read: Sequence[Results | Logs]) -> list[Results]:
    """Logs become arrays only now, so that they are known at each mark of the other parts."""
    stored = [part for part in read if isinstance(part, Results)]
    logs = with_budgets([part for part in read if isinstance(part, Logs)])
    budgets = {run.budget or 1 for each in logs for run in each.runs}
    marks = [part.marks for part in stored] + ([marks_for(budgets)] if logs else [])
    common, parts = np.unique(np.concatenate(marks)), []
    require_memory({"the curves": _BYTES_PER_MARK * len(common) * sum(len(p.runs) for p in read)})
    # Problems that came through ioh or cocoex have the library in their name.
    suites = {suite for part in stored for suite in _names(part, "suite")}
    wrapped = {re.sub("^(ioh|coco)-(?=bbob)", "", suite): suite for suite in sorted(suites)}
    for part in read:
        if isinstance(part, Logs):
            source, runs, notes = logs.pop(0)
            part = replace(as_results(runs, common), source=source, notes=notes)
            part = renamed(part, {}, {a: b for a, b in wrapped.items() if a not in suites})
        parts.append(on_marks(part, common))
    return parts


def _without_stray_marks(parts: list[Results]) -> list[Results]:
    """Reads `bbob.` as `bbob`. Only a bare file has any: a folder is held against its curves."""
    if all(part.about for part in parts):
        return parts
    methods, suites = (
        {name_key(name): name for part in parts for name in _names(part, column)}
        for column in ("method", "suite")
    )

    def corrected(part: Results) -> Results:
        meant = (
            {n: methods.get(_trimmed_key(n), n) for n in _names(part, "method")},
            {n: _built_in(n) or suites.get(_trimmed_key(n), n) for n in _names(part, "suite")},
        )
        names = [{a: b for a, b in each.items() if name_key(a) != name_key(b)} for each in meant]
        pairs = ", ".join(f"{old!r} as {new}" for each in names for old, new in each.items())
        note = f"These names were read without their stray marks: {pairs}."
        return renamed(part, names[0], names[1], [note]) if pairs else part

    parts = [part if part.about else corrected(part) for part in parts]
    _refuse_mistyped_suites(parts)
    return parts


def _names(part: Results, column: str) -> list[str]:
    return list(dict.fromkeys(part.runs[column].tolist()))


def _trimmed_key(name: str) -> str:
    name = re.sub(r"^([*_]+)(.+?)\1$", r"\2", re.sub(r"</?\w+>|&nbsp;", "", name))  # markup
    return name_key("".join(c for c in name if unicodedata.category(c) != "Cf").strip(_STRAY))


def _built_in(name: str) -> str | None:
    """The suite that it spells but for marks and spaces, as `CEC 2021` does."""
    family = split_label(whole := _trimmed_key(name))[0]
    letters = re.sub(r"[-\s.']", "", family)
    found = next((each for each in SUITES if each.replace("-", "") == letters), None)
    return found and found + whole.removeprefix(family)


def _refuse_mistyped_suites(parts: Sequence[Results]) -> None:
    """A suite with nearly another's name, whose runs are just those that the other lacks."""
    runs = defaultdict(set)
    for method, suite, *rest in (key for part in parts for key in run_keys(part.runs)):
        runs[suite].add((method, *rest))

    def is_typo(name: str, other: str) -> bool:
        problems = {run[1:4] for run in runs[other]}
        return (
            re.findall(r"\d+", name) == re.findall(r"\d+", other)
            and abs(len(name) - len(other)) <= 1
            and (len(runs[name]) <= len(runs[other]) or bool(_built_in(other)))
            and runs[name].isdisjoint(runs[other])
            and any(run[1:4] in problems for run in runs[name])
        )

    for part in (part for part in parts if not part.about):
        for name in (name for name in _names(part, "suite") if not _built_in(name)):
            key = name_key(name)
            for other in difflib.get_close_matches(key, runs.keys() - {key}, cutoff=_CLOSE):
                if is_typo(key, other):
                    raise InputError(
                        f"{part.source} has the suite {name!r}, with only runs that {other} lacks; "
                        "correct the name, or make it more distinct"
                    )


def _in_one_spelling(parts: list[Results]) -> list[Results]:
    """The spelling of a job that metaopt ran comes before that of a bare file."""
    ordered = sorted(parts, key=lambda part: not part.about)
    methods = _respellings(name for part in ordered for name in _names(part, "method"))
    suites = _respellings(name for part in ordered for name in _names(part, "suite"))
    pairs = ", ".join(f"{old} as {new}" for old, new in (methods | suites).items())
    note = f"Names that differ only in letter case, or in - and _, count as one: {pairs}."
    return [renamed(part, methods, suites, [note]) for part in parts] if pairs else parts


def _respellings(names: Iterable[str]) -> dict[str, str]:
    """The first spelling, for each name that differs from an earlier one in its spelling alone."""
    first: dict[str, str] = {}
    proper = {name: first.setdefault(name_key(name), name) for name in names}
    for name, spelt in proper.items():  # a control follows its agent, as in ppo/random
        agent, slash, control = spelt.rpartition("/")
        proper[name] = first.get(name_key(agent), agent) + slash + control
    return {name: spelt for name, spelt in proper.items() if name != spelt}


def _common_fingerprints(parts: Sequence[Results]) -> Fingerprints:
    """Refuses two problems or methods of one name that differ in code, data or parameters."""
    found: Fingerprints = {}
    holders: dict[str, list[Results]] = defaultdict(list)
    for part in (part for part in parts if part.fingerprints):
        problems: Any = np.unique(part.runs[[*PROBLEM_COLUMNS]])
        in_use = {subject("problem", problem_name(each)) for each in problems}
        in_use |= {subject("method", name) for name in part.methods}
        for name in (name for name in part.fingerprints if name in in_use):
            fingerprint = part.fingerprints[name]
            for other in holders[name]:
                if what := difference(other.fingerprints[name], fingerprint):
                    raise InputError(
                        f"{name} is not the same in {other.source} and {part.source} (they "
                        f"differ in {what}); run them under different names, or report each alone"
                    )
            holders[name].append(part)
            found[name] = joined(found.get(name, fingerprint), fingerprint)
    return found


def _apart_from_ours(part: Results, parts: Sequence[Results]) -> Results:
    """Another tool's `de` is not ours. A copy of our runs.csv shows itself by its runs."""
    names, notes, file = dict[str, str](), [], Path(part.source).name
    is_unique = [Path(each.source).name for each in parts].count(file) == 1
    label = " ".join((file if is_unique else part.source).split())
    for name in (name for name in part.methods if not _is_ours(part, name)):
        others = [each for each in parts if each is not part and name in each.runs["method"]]
        ours = [each for each in others if _is_ours(each, name)]
        if ours and not any(_shares_a_run(_runs_of(part, name), each) for each in ours):
            family = (each for each in part.methods if f"{each}/".startswith(f"{name}/"))
            names = {e: f"{name} ({label}){e.removeprefix(name)}" for e in family} | names
            notes.append(
                f"Nothing shows that {name} in {label} is the method that metaopt ran, so it "
                f"stands apart as {names[name]}."
            )
        elif others and not ours:
            notes.append(f"The runs of {name} in several files count as one method's.")
    return renamed(part, names, notes=notes)


def _is_ours(part: Results, name: str) -> bool:
    return name in part.about or subject("method", name) in part.fingerprints


def _runs_of(part: Results, name: str) -> Records:
    return part.runs[part.runs["method"] == name]


def _shares_a_run(runs: Records, other: Results) -> bool:
    """One that ended alike and short of the optimum, as two methods' runs hardly do."""
    among = np.flatnonzero(other.runs["method"] == runs["method"][0])
    is_same = find_runs(runs, other.runs[among], other.best_seen[among])[1]
    return bool(is_same.all() or (is_same & (runs["error"] > TARGET_ERROR)).any())


def _with_policies_apart(parts: list[Results]) -> list[Results]:
    """Beside another `learned`, an earlier one has its release in its name."""
    policies = [*map(_policy_in, parts)]
    if len({*policies} - {""}) < 2:
        return parts
    parts = list(parts)
    for k, policy in enumerate(policies):
        if release := EARLIER_POLICIES.get(policy):
            name = f"{LEARNED} ({release})"
            family = [old for old in parts[k].methods if old.partition("/")[0] == LEARNED]
            names = {old: name + old.removeprefix(LEARNED) for old in [LEARNED, *family]}
            note = f"{name} is the policy that {LEARNED} was in release {release}."
            parts[k] = renamed(parts[k], names, notes=[note])
    return parts


def _policy_in(part: Results) -> str:
    if LEARNED in part.about:
        return policy_digest(LEARNED, part.about[LEARNED])
    fingerprint = part.fingerprints.get(subject("method", LEARNED), Fingerprint())
    return fingerprint.parts.get(POLICY_PART, "") if LEARNED in part.methods else ""


def _with_seeds_in_names(parts: list[Results]) -> list[Results]:
    """Different agents may share a name only on different functions, as folds do.

    Elsewhere they must be different training seeds, which then go into their names.
    """
    parts = list(parts)
    for name in dict.fromkeys(name for part in parts for name in part.about):
        trainings = {k: p.about[name].training for k, p in enumerate(parts) if name in p.about}
        functions: dict[str | None, set] = defaultdict(set)  # by the digest of the weights
        for k, training in trainings.items():
            tested = _runs_of(parts[k], name)[["suite", "function", "dim"]]
            functions[training.get("weights")] |= {*tested.tolist()}
        are_folds = sum(map(len, functions.values())) == len(set().union(*functions.values()))
        if len(functions) == 1 or (are_folds and None not in functions):
            continue
        seeds = {k: training.get("config", {}).get("seed") for k, training in trainings.items()}
        if None in functions or len(set(seeds.values())) < len(functions):
            raise InputError(
                f"{name} stands for different methods in different jobs; rename a training folder"
            )
        for k, seed in seeds.items():
            family = [old for old, each in parts[k].about.items() if name in (old, each.agent)]
            seeded = {old: f"{name}-seed{seed}{old.removeprefix(name)}" for old in family}
            parts[k] = renamed(parts[k], seeded)
    return parts


def renamed(
    part: Results,
    methods: Mapping[str, str],
    suites: Mapping[str, str] = {},
    notes: Sequence[str] = (),
) -> Results:
    part = replace(part, notes=(*part.notes, *notes))
    if not (methods or suites):
        return part
    rows = [(methods.get(m, m), suites.get(s, s), *rest) for m, s, *rest in part.runs.tolist()]
    about = {
        methods.get(name, name): replace(each, agent=methods.get(each.agent, each.agent))
        for name, each in part.about.items()
    }
    traces = {methods.get(name, name): trace for name, trace in part.traces.items()}
    return replace(part, runs=runs_table(rows), about=about, traces=traces)


def _join(parts: Sequence[Results]) -> Results:
    """Where parts describe the same method or job, the earliest counts."""
    about: dict[str, About] = {}
    traces: dict[str, Trace] = {}
    jobs: list[dict] = []
    notes: list[str] = []
    for part in parts:
        notes += part.notes
        jobs += [job for job in part.jobs if job not in jobs]
        for name, trace in part.traces.items():
            traces[name] = _joined_trace(traces.get(name, trace), trace)
        for name, each in part.about.items():
            if about.setdefault(name, each).training.get("weights") != each.training.get("weights"):
                notes.append(
                    f"{name} stands for different checkpoints in different jobs, as in "
                    "cross-validation; their runs are pooled."
                )
    if len({(job.get("commit"), job.get("versions", {}).get("metaopt")) for job in jobs}) > 1:
        notes.append("The jobs ran different versions of metaopt.")
    arrays: Any = {n: np.concatenate([getattr(p, n) for p in parts]) for n in ("runs", *PER_RUN)}
    return replace(parts[0], about=about, traces=traces, jobs=(*jobs,), notes=(*notes,), **arrays)


def _joined_trace(first: Trace, later: Trace) -> Trace:
    """What is by dimension adds up."""
    joined = {key: each for key, each in later.items() if key.startswith((TIMES, EXACT))} | first
    for key in (key for key in later if key.startswith(EXACT)):
        joined[key] = np.intersect1d(joined[key], later[key])
    return joined


def _each_run_once(results: Results) -> Results:
    keys, has_curve = results.runs[KEY].tolist(), results.has_curve
    kept: dict[tuple, int] = {}
    for row, key in enumerate(keys):
        if has_curve[row] > has_curve[kept.setdefault(key, row)]:
            kept[key] = row
    if len(kept) == len(keys):
        return results
    _check_repeats_agree(results, np.array([kept[key] for key in keys]))
    note = f"{len(keys) - len(kept):,} repeated runs were counted once."
    return replace(results.take(np.array([*kept.values()])), notes=(*results.notes, note))


def _check_repeats_agree(results: Results, rows: Ints) -> None:
    """Run k must agree with run `rows[k]`."""
    repeats, originals = results.runs, results.runs[rows]
    best_seen = results.best_seen | results.best_seen[rows]
    # These controls are fitted to their own job, so two jobs may rightly disagree on them.
    fitted = [f"{name}/{end}" for name in results.methods for end in ("blind", TUNED)]
    clashes = ~same_figures(repeats, originals, best_seen) & ~np.isin(repeats["method"], fitted)
    if clashes.any():
        run, original = repeats[row := clashes.argmax()], originals[row]
        figure, noun = ("best", "best values") if best_seen[row] else ("error", "errors")
        raise InputError(
            f"{run['method']} has two different runs on {problem_name(run)} with seed "
            f"{run['seed']} ({noun} {original[figure]:.9g} and {run[figure]:.9g}); give different "
            "methods different names, and different runs different seeds"
        )
