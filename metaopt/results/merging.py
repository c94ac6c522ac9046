"""Joins the results of separate jobs.

Finds slips of the pen in a bare CSV's names, which would make a second suite or method.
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

from metaopt.files.fingerprints import Fingerprints, difference, joined, subject
from metaopt.inputs.errors import InputError, name_key
from metaopt.inputs.limits import require_memory
from metaopt.inputs.text_files import PathLike, given_path
from metaopt.kernels.arrays import Ints
from metaopt.objectives.problem import TARGET_ERROR
from metaopt.objectives.suites import SUITES, split_label
from metaopt.results.results import PER_RUN, Results, Trace, measure_from_best_seen, read_results
from metaopt.results.runs_csv import (
    KEY,
    PROBLEM_COLUMNS,
    problem_name,
    run_keys,
    runs_table,
    same_figures,
)
from metaopt.solvers.method import TUNED, About
from metaopt.solvers.run_list import results_needs

_STRAY = ' .,;:!?"`“”'  # not ' * or +, which tell variants apart
_CLOSE = 0.7  # difflib's ratio; bbbo against bbob has 0.75


def _trimmed(name: str) -> str:
    name = re.sub(r"^([*_]+)(.+?)\1$", r"\2", re.sub(r"</?\w+>|&nbsp;", "", name))  # markup
    return "".join(c for c in name if unicodedata.category(c) != "Cf").strip(_STRAY)


def _built_in(name: str) -> str | None:
    """The suite that it spells but for marks and spaces, as `CEC 2021` does."""
    family = split_label(whole := name_key(_trimmed(name)))[0]
    letters = re.sub(r"[-\s.']", "", family)
    found = next((each for each in SUITES if each.replace("-", "") == letters), None)
    return found and found + whole.removeprefix(family)


def _refuse_typos(
    suites: Sequence[dict[str, str]], parts: Sequence[Results], sources: Sequence[str]
) -> None:
    """A suite with nearly another's name, whose runs are just those that the other lacks."""
    runs: dict[str, set[tuple]] = {}
    for part, meant in zip(parts, suites, strict=True):
        proper = {name_key(old): name_key(new) for old, new in meant.items()}
        for method, suite, *rest in run_keys(part.runs):
            runs.setdefault(proper.get(suite, suite), set()).add((method, *rest))
    for part, meant, source in zip(parts, suites, sources, strict=True):
        for name in {*part.runs["suite"].tolist()} - meant.keys() if not part.about else ():
            own = runs[key := name_key(name)]
            others = runs.keys() - {key} if not _built_in(name) else ()
            for other in difflib.get_close_matches(key, others, cutoff=_CLOSE):
                problems = {each[1:4] for each in runs[other]}
                if (
                    re.findall(r"\d+", key) == re.findall(r"\d+", other)
                    and abs(len(key) - len(other)) <= 1
                    and (len(own) <= len(runs[other]) or _built_in(other))
                    and own.isdisjoint(runs[other])
                    and any(each[1:4] in problems for each in own)
                ):
                    raise InputError(
                        f"{source} has the suite {name!r}, with only runs that {other} lacks; "
                        "correct the name, or make it more distinct"
                    )


def meant_names(
    parts: Sequence[Results], sources: Sequence[str]
) -> list[tuple[dict[str, str], dict[str, str]]]:
    """For each part, what its mistyped methods and suites stand for."""
    if all(part.about for part in parts):
        return [({}, {})] * len(parts)
    names = [{c: {*part.runs[c].tolist()} for c in ("method", "suite")} for part in parts]

    def meant(k: int, column: str) -> dict[str, str]:
        known = {name_key(name): name for each in names for name in sorted(each[column])}
        found = {
            name: (column == "suite" and _built_in(name))
            or known.get(name_key(_trimmed(name)), name)
            for name in sorted(names[k][column] if not parts[k].about else ())
        }
        return {old: new for old, new in found.items() if name_key(old) != name_key(new)}

    suites = [meant(k, "suite") for k in range(len(parts))]
    _refuse_typos(suites, parts, sources)
    return [(meant(k, "method"), each) for k, each in enumerate(suites)]


Source = PathLike | Results


def _check_one_budget(parts: Sequence[Results], sources: Sequence[str]) -> None:
    holders: dict[int, str] = {}
    for part, source in zip(parts, sources, strict=True):
        for budget in np.unique(part.runs["budget"]).tolist():
            holders.setdefault(budget, source)
    if len(holders) > 1:
        listed = ", ".join(f"{budget:,} in {source}" for budget, source in holders.items())
        raise InputError(f"cannot pool different budgets ({listed}); report each budget alone")


def _common_fingerprints(parts: Sequence[Results], sources: Sequence[str]) -> Fingerprints:
    """Refuses two different problems, or methods, of one name."""
    holders: dict[str, list[int]] = defaultdict(list)
    found: Fingerprints = {}
    for k, part in enumerate(parts):
        problems: Any = np.unique(part.runs[[*PROBLEM_COLUMNS]]) if part.fingerprints else []
        in_use = {subject("problem", problem_name(each)) for each in problems}
        in_use |= {subject("method", name) for name in part.methods}
        for name, own in (item for item in part.fingerprints.items() if item[0] in in_use):
            for other in holders[name]:
                if what := difference(parts[other].fingerprints[name], own):
                    raise InputError(
                        f"{name} is not the same in {sources[other]} and {sources[k]} (they "
                        f"differ in {what}); run them under different names, or report each alone"
                    )
            holders[name].append(k)
            found[name] = joined(found.get(name, own), own)
    return found


def _renamed(part: Results, names: Mapping[str, str], suites: Mapping[str, str] = {}) -> Results:
    """With some methods and suites under other names."""
    rows = [
        (names.get(name, name), suites.get(suite, suite), *rest)
        for name, suite, *rest in part.runs.tolist()
    ]
    return replace(
        part,
        runs=runs_table(rows),
        about={
            names.get(name, name): replace(each, agent=names.get(each.agent, each.agent))
            for name, each in part.about.items()
        },
        traces={names.get(name, name): trace for name, trace in part.traces.items()},
    )


def _respellings(names: Iterable[str]) -> dict[str, str]:
    """The first spelling, for each name that differs from an earlier one in its spelling alone."""
    first: dict[str, str] = {}
    proper = {name: first.setdefault(name_key(name), name) for name in names}
    for name, spelt in proper.items():  # a control follows its agent, as in ppo/random
        agent, slash, control = spelt.rpartition("/")
        proper[name] = first.get(name_key(agent), agent) + slash + control
    return {name: spelt for name, spelt in proper.items() if name != spelt}


def _in_one_spelling(parts: Sequence[Results]) -> list[Results]:
    """The spelling of a job that metaopt ran comes before that of a bare file."""
    ordered = sorted(parts, key=lambda part: not part.about)
    methods, suites = (
        _respellings(dict.fromkeys(name for part in ordered for name in part.runs[column].tolist()))
        for column in ("method", "suite")
    )
    if not (methods or suites):
        return list(parts)
    pairs = ", ".join(f"{old} as {new}" for old, new in (methods | suites).items())
    note = f"Names that differ only in letter case, or in - and _, count as one: {pairs}."
    return [replace(_renamed(each, methods, suites), notes=(*each.notes, note)) for each in parts]


def _without_slips(parts: Sequence[Results], sources: Sequence[str]) -> list[Results]:
    """Only a bare file can have any, since a folder's names are held against its curves."""
    found = []
    for part, names in zip(parts, meant_names(parts, sources), strict=True):
        if pairs := ", ".join(f"{old!r} as {new}" for each in names for old, new in each.items()):
            note = f"These names were read without their stray marks: {pairs}."
            part = replace(_renamed(part, *names), notes=(*part.notes, note))
        found.append(part)
    return found


def _is_ours(part: Results, name: str) -> bool:
    return name in part.about or subject("method", name) in part.fingerprints


def _runs_of(part: Results, name: str) -> Results:
    return part.take(np.flatnonzero(part.runs["method"] == name))


def _shares_a_run(first: Results, second: Results) -> bool:
    """One that ended alike and short of the optimum, as two methods' runs hardly do."""
    row_of = {key: row for row, key in enumerate(run_keys(second.runs))}
    rows = np.array([row_of.get(key, -1) for key in run_keys(first.runs)])
    same = (rows >= 0) & same_figures(first.runs, second.runs[rows], first.best_seen)
    return bool(same.all() or (same & (first.runs["error"] > TARGET_ERROR)).any())


def _keep_strangers_apart(parts: Sequence[Results], sources: Sequence[str]) -> list[Results]:
    """Another tool's `de` is not ours. A copy of our runs.csv shows itself by its runs."""
    found = []
    for k, part in enumerate(parts):
        names, notes, file = dict[str, str](), [], Path(sources[k])
        is_unique = [Path(each).name for each in sources].count(file.name) == 1
        label = " ".join((file.name if is_unique else sources[k]).split())
        for name in (name for name in part.methods if not _is_ours(part, name)):
            others = [each for each in parts if each is not part and name in each.runs["method"]]
            own, ours = _runs_of(part, name), [each for each in others if _is_ours(each, name)]
            if ours and not any(_shares_a_run(own, _runs_of(each, name)) for each in ours):
                family = (each for each in part.methods if f"{each}/".startswith(f"{name}/"))
                names = {e: f"{name} ({label}){e.removeprefix(name)}" for e in family} | names
                notes.append(
                    f"Nothing shows that {name} in {label} is the method that metaopt ran, so it "
                    f"stands apart as {names[name]}."
                )
            elif others and not ours:
                notes.append(f"The runs of {name} in several CSV files count as one method's.")
        part = replace(part, notes=(*part.notes, *notes))
        found.append(_renamed(part, names) if names else part)
    return found


def _tell_namesakes_apart(parts: list[Results]) -> list[Results]:
    """Different agents may share a name only on different functions, as folds do.

    Elsewhere they must be different training seeds, which then go into their names.
    """
    parts = list(parts)
    for name in dict.fromkeys(name for part in parts for name in part.about):
        holders = {k: part.about[name] for k, part in enumerate(parts) if name in part.about}
        functions: dict[object, set] = defaultdict(set)
        for k, about in holders.items():
            own = parts[k].runs[parts[k].runs["method"] == name]
            functions[about.training.get("weights")] |= {
                *own[["suite", "function", "dim"]].tolist()
            }
        are_folds = sum(map(len, functions.values())) == len(set().union(*functions.values()))
        if len(functions) == 1 or (are_folds and None not in functions):
            continue
        seeds = {k: about.training.get("config", {}).get("seed") for k, about in holders.items()}
        if None in functions or len(set(seeds.values())) < len(functions):
            raise InputError(
                f"{name} stands for different methods in different jobs; rename a training folder"
            )
        for k, seed in seeds.items():
            family = [own for own, each in parts[k].about.items() if name in (own, each.agent)]
            seeded = {own: f"{name}-seed{seed}{own.removeprefix(name)}" for own in family}
            parts[k] = _renamed(parts[k], seeded)
    return parts


def _join(parts: Sequence[Results]) -> Results:
    """Where parts describe the same method or job, the earliest counts."""
    about: dict[str, About] = {}
    traces: dict[str, Trace] = {}
    jobs: list[dict] = []
    notes: list[str] = []
    for part in parts:
        notes += part.notes
        jobs += [job for job in part.jobs if job not in jobs]
        traces |= {name: trace for name, trace in part.traces.items() if name not in traces}
        for name, each in part.about.items():
            if about.setdefault(name, each).training.get("weights") != each.training.get("weights"):
                notes.append(
                    f"{name} stands for different checkpoints in different jobs, as in "
                    "cross-validation; their runs are pooled."
                )
    if len({(job.get("commit"), job.get("versions", {}).get("metaopt")) for job in jobs}) > 1:
        notes.append("The jobs ran different versions of metaopt.")
    arrays = {n: np.concatenate([getattr(part, n) for part in parts]) for n in ("runs", *PER_RUN)}
    return Results(
        marks=parts[0].marks, about=about, traces=traces, jobs=tuple(jobs), notes=tuple(notes),
        fingerprints={}, **arrays,
    )  # fmt: skip


def _check_repeats_agree(results: Results, rows: Ints) -> None:
    """Run k must agree with run `rows[k]`."""
    repeats, originals = results.runs, results.runs[rows]
    best_seen = results.best_seen | results.best_seen[rows]
    # These controls are fitted to their own job, so two jobs may rightly disagree on them.
    fitted = [f"{name}/{end}" for name in results.methods for end in ("blind", TUNED)]
    clashes = ~same_figures(repeats, originals, best_seen) & ~np.isin(repeats["method"], fitted)
    for row in np.flatnonzero(clashes):
        run, original = repeats[row], originals[row]
        figure, noun = ("best", "best values") if best_seen[row] else ("error", "errors")
        raise InputError(
            "{method} has two different runs on {suite}:f{function}:i{instance}:d{dim} with seed "
            "{seed}".format_map(run)
            + f" ({noun} {original[figure]:.9g} and {run[figure]:.9g}); give different methods "
            "different names, and different runs different seeds"
        )


def _each_run_once(results: Results) -> Results:
    keys, has_curve = results.runs[KEY].tolist(), ~np.isnan(results.curves[:, -1])
    kept: dict[tuple, int] = {}
    for row, key in enumerate(keys):
        if has_curve[row] > has_curve[kept.setdefault(key, row)]:
            kept[key] = row
    if len(kept) == len(keys):
        return results
    _check_repeats_agree(results, np.array([kept[key] for key in keys]))
    note = f"{len(keys) - len(kept):,} repeated runs were counted once."
    return replace(results.take(np.array([*kept.values()])), notes=(*results.notes, note))


def load_results(*results: Source | Sequence[Source]) -> Results:
    """Read and merge folders written by `compare` and bare runs.csv files, or lists of them."""
    sources = [s for each in results for s in (each if isinstance(each, list | tuple) else [each])]
    if not sources:
        raise InputError("name at least one folder of results or runs.csv")
    parts: list[Results] = []
    for source in sources:
        if not isinstance(source, Results):
            source = read_results(given_path("results", source))
        parts.append(source)
        require_memory(results_needs(sum(len(part.runs) for part in parts)))
    names = [f"results {k}" if isinstance(s, Results) else str(s) for k, s in enumerate(sources, 1)]
    _check_one_budget(parts, names)
    parts = _in_one_spelling(_without_slips(parts, names))
    fingerprints = _common_fingerprints(parts, names)
    merged = _each_run_once(_join(_tell_namesakes_apart(_keep_strangers_apart(parts, names))))
    measure_from_best_seen(merged)
    return replace(merged, notes=tuple(dict.fromkeys(merged.notes)), fingerprints=fingerprints)
