"""COCO's data folders, from those of 2009 to today's.

An .info file lists the runs. A .dat file has a row whenever a run's error crosses a level, and a
.tdat file has rows at fixed counts and at the end.
"""

import math
import re
from pathlib import Path

import numpy as np

from metaopt.files.archives import FileTree
from metaopt.files.folders import write_whole
from metaopt.inputs.errors import InputError, located
from metaopt.kernels.arrays import Floats, Ints
from metaopt.results.budgets import targets_met
from metaopt.results.logs.runs import LoggedRun, best_so_far, folders_of, logged_steps, write_record
from metaopt.results.logs.text import (
    IndexEntry,
    Listed,
    RunBlock,
    data_lines,
    listed_blocks,
    read_blocks,
)
from metaopt.results.results import Results

_NOISY = range(101, 131)
_COLUMNS = 4  # one more than is used, so that a row that was cut in its third shows
_POWERS_OF_TEN, _ROUNDING = [float(f"1e{k}") for k in range(-8, 3)], 1e-10
_OPTIMUM = re.compile(r"Fopt \(([-+]?\d+\.?\d*(e[-+]?\d+)?)\)")
_HEADER = (
    "% f evaluations | g evaluations | best noise-free fitness - Fopt ({:.12e}) + sum g_i+ | "
    "measured fitness | best measured fitness or single-digit g-values\n"
)


def read_coco(files: FileTree, entry: IndexEntry, notes: list[str]) -> list[LoggedRun]:
    with located(files.path(entry.listed_in)):
        function, dim = entry.number("funcId"), entry.number("DIM", 1)
    suite = entry.header.get("suite", "bbob")
    suite = "bbob-noisy" if suite == "bbob" and function in _NOISY else suite
    by_level, by_count = _read_data(files, entry.data, entry, notes), list[Floats]()
    if (timed := files.beside("", entry.data[:-3] + "tdat")) in files:
        by_count = [block.rows for _, block in _read_data(files, timed, entry, [])]
    else:
        notes.append(f"{files.path(timed)} is missing, so its runs' curves are coarser.")
    runs = []
    for number, (listed, levels) in enumerate(by_level):
        counted = by_count[number] if number < len(by_count) else levels.rows[:0]
        # An error may have been rounded down onto a target, which only the .dat file can confirm.
        counted[np.isin(counted[:, 2], _POWERS_OF_TEN), 2] *= 1 + _ROUNDING
        rows = np.vstack([levels.rows, counted])
        if rows[:, 0].max() < (listed.evaluations or 0):
            raise InputError(
                f"{files.path(timed)} is {'cut short' if timed in files else 'missing'}: nothing "
                f"shows how run {number + 1} ended after {listed.evaluations:,} evaluations"
            )
        met, confirmed = targets_met(rows[:, 2]), targets_met(levels.rows[:, 2])
        if listed.evaluations and met.max() > confirmed.max():
            raise InputError(
                f"{files.path(entry.data)} is cut short: run {number + 1} lacks its last targets"
            )
        # COCO adds the calls of the constraints, as metaopt does. Old data have an error there.
        is_new = entry.header.get("data_format", "").startswith("bbob-new")
        calls = rows[:, 0] + (rows[:, 1] if is_new else 0)
        # As in COCO, the .dat file alone dates the targets: in some archives the two disagree.
        known, best = best_so_far(levels.rows[:, 0], -confirmed.astype(float))
        is_borne_out = met <= -np.append(0, best)[known.searchsorted(rows[:, 0], "right")]
        counts, errors = best_so_far(calls[is_borne_out], rows[is_borne_out, 2])
        final, found = max(errors[-1], 0.0), _OPTIMUM.search(levels.header)
        is_noisy = suite == "bbob-noisy"
        runs.append(
            LoggedRun(
                entry.header.get("algid", ""), suite, function, listed.instance, dim,
                int(calls.max()), counts, errors,
                best=float(found[1]) + errors[-1] if found and not is_noisy else math.nan,
                best_sample=final if is_noisy else math.nan, exact_at=calls.astype(np.int64),
            )
        )  # fmt: skip
    return runs


def _read_data(
    files: FileTree, name: str, entry: IndexEntry, notes: list[str]
) -> list[tuple[Listed, RunBlock]]:
    lines = data_lines(files, name, entry.listed_in)
    if any("algorithm type = best" in line for line in lines[:3]):
        raise InputError(f"{files.path(name)} holds COCO's virtual best algorithm, and no runs")
    blocks = read_blocks(lines, files.path(name), lambda word: word[0] == "%", _COLUMNS)
    return listed_blocks(blocks, entry.runs, files.path(name), notes)


def write_coco(results: Results, out: Path) -> None:
    """A folder for each method on each suite, which is what cocopp takes for one algorithm."""
    for name, functions in folders_of(results):
        written: dict[str, Ints] = {}
        for function, dims in functions.items():
            entries = []
            for dim, rows in dims.items():
                written[data := f"data_f{function}/bbobexp_f{function}_DIM{dim}.dat"] = rows
                listed = _write_data(results, rows, out / name / data)
                entries.append(f"{_info_header(results, rows[0])}\n{', '.join([data, *listed])}")
            write_whole(out / name / f"bbobexp_f{function}.info", "\n".join(entries) + "\n")
        write_record(results, written, out / name)


def _info_header(results: Results, row: int) -> str:
    method, suite, function, dim = results.runs[["method", "suite", "function", "dim"]][row].item()
    method, suite = (name.replace("'", "’").replace("\\", "/") for name in (method, suite))
    origin = "the best value seen" if results.best_seen[row] else "the optimum"
    return (
        f"suite = '{suite}', funcId = {function}, DIM = {dim}, Precision = 1.000e-08, "
        f"algId = '{method}', coco_version = '', logger = 'bbob', data_format = 'bbob-new2'\n"
        f"% Exported by metaopt. Errors count from {origin}."
    )


def _write_data(results: Results, rows: Ints, path: Path) -> list[str]:
    """Both data files. Returns what the index says of each run."""
    runs, by_level, by_count, listed = results.runs[rows], [], [], []
    # Each point of this suite costs one call of the objective, and one of the constraints.
    is_constrained = runs["suite"][0].endswith("bbob-constrained")
    with np.errstate(invalid="ignore"):
        optima = np.nan_to_num(runs["best"] - runs["error"], posinf=0, neginf=0).tolist()

    def block(counts: list[int], errors: list[float], optimum: float) -> str:
        calls = ((n - n // 2, n // 2) if is_constrained else (n, 0) for n in counts)
        return _HEADER.format(optimum) + "".join(
            f"{f} {g} {error:+.16e} {optimum + error:+.9e} {optimum + error:+.9e}\n"
            for (f, g), error in zip(calls, errors, strict=True)
        )

    steps = logged_steps(results, rows)
    for run, optimum, (counts, errors) in zip(runs, optima, steps, strict=True):
        by_level.append(block(counts, errors, optimum))
        fixed = _fixed_counts(counts[-1], int(run["dim"]))
        then: Floats = np.array(errors)[np.searchsorted(counts, fixed, "right") - 1]
        by_count.append(block(fixed.tolist(), then.tolist(), optimum))
        calls = counts[-1] - counts[-1] // 2 * is_constrained
        listed.append(f"{run['instance']}:{calls}|{errors[-1]:.1e}")
    write_whole(path, "".join(by_level))
    write_whole(path.with_suffix(".tdat"), "".join(by_count))
    return listed


def _fixed_counts(last: int, dim: int) -> Ints:
    """COCO's: 20 to a decade, 1, 2 and 5 times each power of ten times the dimension, the last."""
    decades = np.arange(math.ceil(math.log10(last)) + 1)
    counts = np.append(
        10 ** (np.arange(20 * len(decades)) / 20), np.outer(10**decades, [1, 2, 5]) * dim
    )
    return np.unique(np.minimum(counts.astype(np.int64), last))
