"""IOHprofiler's data folders, with an index in JSON or, before 2022, in COCO's .info format.

A .dat file has a row for each of a run's improvements. On BBOB its values are errors.
"""

import itertools
import json
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from metaopt.engine.ledger import excess
from metaopt.files.archives import FileTree
from metaopt.files.folders import write_whole
from metaopt.files.formats import Unfit, check_shape
from metaopt.inputs.errors import InputError, located, whole_number
from metaopt.inputs.limits import MAX_BUDGET
from metaopt.inputs.text_files import decoded
from metaopt.kernels.arrays import Floats, Ints
from metaopt.results.logs.runs import LoggedRun, best_so_far, folders_of, logged_steps, write_record
from metaopt.results.logs.text import IndexEntry, Listed, data_lines, listed_blocks, read_blocks
from metaopt.results.results import LARGEST_ERROR, Results
from metaopt.solvers.method import About

_LAYOUT_VERSION = "0.3.18"  # readers go by the version of ioh whose layout this is
_LARGEST_ID = 2**16 - 1  # of a function or an instance, in iohinspector
_VALUE_COLUMNS = ("raw_y_best", "raw_y", "best-so-far f(x)")
_TRANSFORMED_COLUMN = "best af(x)+b"
_CONSTANTS = {"inf": "Infinity", "nan": "NaN", "-nan": "NaN"}
_ROUNDING = 1e-10  # today's data have ten decimals
# ioh names the suite only if a run was started through one, so BBOB shows by these names.
_BBOB = (
    "Sphere", "Ellipsoid", "Rastrigin", "BuecheRastrigin", "LinearSlope", "AttractiveSector",
    "StepEllipsoid", "Rosenbrock", "RosenbrockRotated", "EllipsoidRotated", "Discus", "BentCigar",
    "SharpRidge", "DifferentPowers", "RastriginRotated", "Weierstrass", "Schaffers10",
    "Schaffers1000", "GriewankRosenbrock", "Schwefel", "Gallagher101", "Gallagher21", "Katsuura",
    "LunacekBiRastrigin",
)  # fmt: skip
_RUN_SHAPE = {"instance": int, "evals": int, "best": {"evals": int, "y": float | int}}
_INDEX_SHAPE = {
    "function_id": int, "maximization": bool, "algorithm": {"name": str},
    "scenarios": [{"dimension": int, "path": str, "runs": [_RUN_SHAPE]}],
}  # fmt: skip


def read_json_index(files: FileTree, index: str) -> Iterator[IndexEntry]:
    """In the terms of an .info file."""
    text = decoded(files.read(index), files.path(index))
    # ioh writes C's names for numbers that are not finite, and a path as Windows spells it.
    text = re.sub(r'"[^"\n]*"|-?nan|inf', lambda word: _CONSTANTS.get(word[0], word[0]), text)
    text = re.sub(r"\\(?=IOHprofiler_)", "/", text)
    try:
        check_shape(table := json.loads(text), _INDEX_SHAPE)
    except (ValueError, Unfit, RecursionError) as error:
        raise InputError(f"{files.path(index)} is damaged or cut short: {error}") from None
    keys = {"suite": "suite", "funcid": "function_id", "funcname": "function_name"}
    header = {key: str(table.get(name, "")).strip() for key, name in keys.items()}
    header |= {"algid": table["algorithm"]["name"], "maximization": str(table["maximization"])}
    entries: dict[str, IndexEntry] = {}
    for scenario in table["scenarios"]:
        data = files.beside(index, scenario["path"])
        entry = IndexEntry(index, header | {"dim": str(scenario["dimension"])}, data, [])
        with located(files.path(index)):
            entries.setdefault(data, entry).runs.extend(map(_listed, scenario["runs"]))
    return iter(entries.values())


def _listed(run: dict[str, Any]) -> Listed:
    numbers = {"instance": run["instance"], "evals": run["evals"], "best": run["best"]["evals"]}
    instance, spent, found_at = (whole_number(*each, 0, MAX_BUDGET) for each in numbers.items())
    return Listed(instance, max(spent, found_at), run["best"]["y"], found_at)


def read_iohprofiler(files: FileTree, entry: IndexEntry, notes: list[str]) -> list[LoggedRun]:
    with located(files.path(entry.listed_in)):
        dim = entry.number("DIM", 1)
        suite, function, has_optimum = _problem(entry)
    lines, source = data_lines(files, entry.data, entry.listed_in), files.path(entry.data)
    header = next((line for line in lines if line.strip()), "evaluations raw_y")
    names = [quoted or plain for quoted, plain in re.findall(r'"(.*?)"|(\S+)', header.lower())]
    if not (columns := [names.index(name) for name in _VALUE_COLUMNS if name in names][:1]):
        raise InputError(f"{source}: its first line names no column raw_y or best-so-far f(x)")
    if "f2" in names:  # iohinspector's name for a second objective
        raise InputError(f"{source}: these runs have several objectives, and metaopt takes one")
    columns += [names.index(_TRANSFORMED_COLUMN)] if _TRANSFORMED_COLUMN in names else []
    # A row that was cut within a number could pass for a better one.
    if len(lines) > 1 and not re.search(rb"(\s|\.\d{5}\S*)$", files.read(entry.data)[-99:]):
        raise InputError(f"{source} is cut short in its last line")
    first_word = header.split()[0]
    blocks = read_blocks(lines, source, first_word.__eq__, max(columns) + 1)
    if (stated := entry.header.get("maximization")) is None:
        is_maximised = any(each.rows[-1, columns[0]] > each.rows[0, columns[0]] for each in blocks)
    else:
        is_maximised = stated.upper().startswith("T")
    runs, sign = list[LoggedRun](), -1.0 if is_maximised and not has_optimum else 1.0
    for listed, block in listed_blocks(blocks, entry.runs, source, notes):
        with located(f"{source}, run {len(runs) + 1}"):
            counts, values = _steps(listed, block.rows[:, 0], sign * block.rows[:, columns], sign)
        spent = max(listed.evaluations or 0, int(block.rows[:, 0].max()))
        labels = entry.header.get("algid", ""), suite, function, listed.instance, dim
        run = LoggedRun(*labels, spent, counts, values)
        runs.append(run if has_optimum else replace(run, best=values[-1], best_seen=True))
    return runs


def _problem(entry: IndexEntry) -> tuple[str, int, bool]:
    """The suite, the function, and whether ioh logs its errors rather than its values."""
    suite, name = entry.header.get("suite", ""), entry.header.get("funcname", "")
    if not (given := entry.header.get("funcid", "0")).isdecimal():  # early versions took any word
        return given, 1, False
    function, suite = entry.number("funcId"), suite.replace("unknown_suite", "")
    is_named_so = name.lower() in [each.lower() for each in _BBOB[function - 1 : function]]
    if suite.upper() in ("BBOB", "COCO") or (is_named_so and not suite):
        return "bbob", function, True
    if name == "ManyAffine" and function == 0:  # other numbers are of users' own mixtures
        return "ma-bbob", 1, True
    if suite.upper() == "SBOX":
        return "ioh-sbox", function, True
    if name.startswith(("ManyAffine", "CEC2013", "CEC2022")):  # the last is not quite the official
        return f"ioh-{name}", function, True
    return suite or name or "unnamed", function, False


def _steps(listed: Listed, counts: Floats, values: Floats, sign: float) -> tuple[Ints, Floats]:
    """The index holds the best value logged. That is a check, and in JSON it has all its digits."""
    final, found_at = sign * listed.final, listed.found_at
    if found_at is None:
        is_logged = np.isclose(values, final, rtol=1e-4, atol=1e-8, equal_nan=True).any()
        if listed.evaluations and not is_logged:
            raise InputError(f"it is cut short, or lacks the value {listed.final:g} of its index")
        return best_so_far(counts, values[:, 0])
    logged = values[:, 0]
    is_final = np.isclose(logged, final, rtol=1e-9, atol=_ROUNDING)
    # A run's last point is written whatever the logger's trigger, and the index may not know it.
    is_odd = (logged < final) & ~is_final & (counts < max(counts.max(), found_at + 1))
    if is_odd.any() or (counts.max() < found_at and not is_final.any()):
        raise InputError(
            f"it does not end at {listed.final:g} as its index does; it is cut short, or its "
            "logger lacked the trigger ON_IMPROVEMENT"
        )
    known = np.where(is_final, np.where(counts < found_at, np.fmax(logged, final), final), logged)
    return best_so_far(np.append(counts, found_at), np.append(known, final))


def write_iohprofiler(results: Results, out: Path) -> None:
    """A folder for each method on each suite."""
    ids, instances = _function_ids(results), _instance_ids(results)
    for name, functions in folders_of(results):
        written: dict[str, Ints] = {}
        for dims in functions.values():
            written |= _write_function(results, dims, ids, instances, out / name)
        write_record(results, written, out / name)


def _function_ids(results: Results) -> dict[tuple[str, int], int]:
    """Readers know a function by its number alone, so a further suite starts at a new hundred."""
    ids: dict[tuple[str, int], int] = {}
    pairs = np.unique(results.runs[["suite", "function"]]).tolist()
    for suite, its_pairs in itertools.groupby(pairs, key=lambda pair: pair[0]):
        functions, highest = [function for _, function in its_pairs], max(ids.values(), default=0)
        numbers = functions
        if not {*ids.values()}.isdisjoint(functions):
            numbers = [100 * (highest // 100 + 1) + each for each in functions]
        if numbers[-1] > _LARGEST_ID // 2:
            numbers = [*range(highest + 1, highest + 1 + len(functions))]
        ids |= {(suite, each): number for each, number in zip(functions, numbers, strict=True)}
    return ids


def _instance_ids(results: Results) -> dict[int, int]:
    """For those that are too large: unused numbers, from the largest down."""
    instances = np.unique(results.runs["instance"])
    free = np.setdiff1d(np.arange(_LARGEST_ID + 1), instances)[::-1].tolist() or [0]
    return dict(zip(instances[instances > _LARGEST_ID].tolist(), itertools.cycle(free)))


def _write_function(
    results: Results,
    dims: dict[int, Ints],
    ids: dict[tuple[str, int], int],
    instances: dict[int, int],
    folder: Path,
) -> dict[str, Ints]:
    """Returns the rows that each data file holds."""
    every = np.concatenate([*dims.values()])
    method, suite, function = results.runs[["method", "suite", "function"]][every[0]].item()
    number, scenarios, written = ids[suite, function], [], {}
    for dim, rows in dims.items():
        entries, blocks = zip(*_runs(results, rows, instances), strict=True)
        written[path := f"data_f{number}/IOHprofiler_f{number}_DIM{dim}.dat"] = rows
        write_whole(folder / path, "".join(blocks))
        scenarios.append({"dimension": dim, "path": path, "runs": entries})
    figure = "value" if results.best_seen[every].any() else "error"
    parameters = results.about.get(method, About()).spelt_parameters.items()
    info = ", ".join([f"raw_y is the best {figure} so far", *map("=".join, parameters)])
    index = {
        "version": _LAYOUT_VERSION,
        "suite": suite,
        "function_id": number,
        "function_name": f"{suite}:f{function}",
        "maximization": False,
        "algorithm": {"name": method, "info": info},
        "attributes": ["evaluations", "raw_y"],
        "scenarios": scenarios,
    }
    write_whole(folder / f"IOHprofiler_f{number}.json", json.dumps(index))
    return written


def _runs(
    results: Results, rows: Ints, instances: dict[int, int]
) -> Iterator[tuple[dict[str, Any], str]]:
    """Each run's entry in the index, and its block of the data file."""
    runs = results.runs[["instance", "best"]][rows].tolist()
    for (instance, best), is_unknown, (counts, lowest) in zip(
        runs, results.best_seen[rows], logged_steps(results, rows), strict=True
    ):
        if is_unknown:  # an error of 0 would tell readers that the problem was solved
            values = excess(np.array(lowest), np.array(lowest[-1])) + max(best, -LARGEST_ERROR)
            lowest = values.clip(max=LARGEST_ERROR).tolist()
        entry = {
            "instance": instances.get(instance, instance),
            "evals": counts[-1],
            "best": {"evals": counts[lowest.index(lowest[-1])], "y": lowest[-1], "x": []},
        }
        yield entry, "evaluations raw_y\n" + "".join(map("{} {!r}\n".format, counts, lowest))
