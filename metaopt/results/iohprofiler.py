"""Exports runs in the IOHprofiler format, which IOHanalyzer and iohinspector read."""

import itertools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from metaopt.engine.ledger import TARGETS, excess
from metaopt.files.folders import slug, write_whole
from metaopt.kernels.arrays import Ints
from metaopt.results.results import LARGEST_ERROR, Results
from metaopt.solvers.method import About

_LAYOUT_VERSION = "0.3.18"  # readers go by the version of ioh whose layout this is


def write_iohprofiler(results: Results, folder: Path) -> None:
    """A subfolder for each method on each suite."""
    keys = results.runs[["method", "suite", "function"]].tolist()
    numbers = {pair: k for k, pair in enumerate(dict.fromkeys(key[:2] for key in keys), 1)}
    order = sorted(range(len(keys)), key=keys.__getitem__)
    for (method, suite, _), rows in itertools.groupby(order, key=keys.__getitem__):
        name = slug(numbers[method, suite], f"{method}-{suite}")
        _write_function(results, np.array(list(rows)), folder / name)


def _write_function(results: Results, rows: Ints, folder: Path) -> None:
    method, suite, function = results.runs[["method", "suite", "function"]][rows[0]].tolist()
    scenarios, dims = [], results.runs["dim"][rows]
    for dim in np.unique(dims).tolist():
        entries, blocks = zip(*_runs(results, rows[dims == dim]), strict=True)
        path = f"data_f{function}/IOHprofiler_f{function}_DIM{dim}.dat"
        write_whole(folder / path, "".join(blocks))
        scenarios.append({"dimension": dim, "path": path, "runs": entries})
    figure = "value" if results.best_seen[rows].any() else "error"
    parameters = results.about.get(method, About()).spelt_parameters.items()
    info = ", ".join([f"raw_y is the best {figure} so far", *map("=".join, parameters)])
    index = {
        "version": _LAYOUT_VERSION,
        "suite": suite,
        "function_id": function,
        "function_name": f"{suite}:f{function}",
        "maximization": False,
        "algorithm": {"name": method, "info": info},
        "attributes": ["evaluations", "raw_y"],
        "scenarios": scenarios,
    }
    write_whole(folder / f"IOHprofiler_f{function}.json", json.dumps(index))


def _runs(results: Results, rows: Ints) -> Iterator[tuple[dict[str, Any], str]]:
    """Each run's entry in the index, and its block of the data file."""
    runs, curves, unknown = results.runs[rows], results.curves[rows], results.best_seen[rows]
    finals = np.where(unknown, runs["best"], runs["error"]).clip(-LARGEST_ERROR, LARGEST_ERROR)
    # Under noise, the best so far is COCO's best sample, of which the targets hit are known.
    is_noisy, hits = ~np.isnan(results.best_sample[rows]) & ~unknown, results.hits[rows]
    for k in np.flatnonzero(is_noisy):
        count = np.searchsorted(hits[k, hits[k] > 0], results.marks, side="right")
        curves[k], finals[k] = (
            np.append(LARGEST_ERROR, TARGETS)[count],
            results.best_sample[rows[k]],
        )
    # An error of 0 would tell readers that the problem was solved.
    values = excess(curves, runs["error"][:, None]) + finals[:, None]
    curves = np.where(unknown[:, None] & ~np.isnan(curves), values, curves).clip(max=LARGEST_ERROR)
    # Readers start a new run at evaluation 1. A bare run only shows that it ended as it did.
    curves[np.isnan(curves[:, 0]), 0] = LARGEST_ERROR
    improves = (np.diff(curves, prepend=np.inf) < 0) & (
        results.marks < runs["evaluations"][:, None]
    )
    ends = zip(runs[["instance", "evaluations"]].tolist(), finals.tolist(), strict=True)
    for ((instance, spent), final), curve, kept in zip(ends, curves, improves, strict=True):
        counts, lowest = [*results.marks[kept].tolist(), spent], [*curve[kept].tolist(), final]
        reached = next(count for count, value in zip(counts, lowest, strict=True) if value <= final)
        entry = {
            "instance": instance,
            "evals": spent,
            "best": {"evals": reached, "y": final, "x": []},
        }
        yield entry, "evaluations raw_y\n" + "".join(map("{} {!r}\n".format, counts, lowest))
