"""Which run of each method stands beside which runs of the others."""

from typing import NamedTuple

import numpy as np

from metaopt.inputs.errors import InputError
from metaopt.kernels.arrays import Flags, Ints
from metaopt.results.ranks import groups_of
from metaopt.results.results import Results
from metaopt.results.runs_csv import (
    FUNCTION_COLUMNS,
    PROBLEM_COLUMNS,
    function_name,
    number_rows,
    problem_name,
)


class Gap(NamedTuple):
    """A method has fewer runs on a problem than another method has."""

    method: str
    problem: str
    seeds: list[int]  # that the other method has and this one lacks; none for a whole function


def can_be_paired(results: Results) -> bool:
    """Runs are paired on the instances that all methods share, and the rest count as missing.

    That fails if they share none of some function's, and it would waste most of another tool's
    runs. Without an optimum, though, values on different instances have nothing in common.
    """
    functions, on_function = _run_by_all(results, FUNCTION_COLUMNS)
    on_problem = _run_by_all(results, PROBLEM_COLUMNS)[1]
    if np.array_equal(on_function, on_problem) or results.best_seen[on_function].any():
        return True
    has_pairs = np.isin(functions[on_function], functions[on_problem]).all()
    return bool(has_pairs) and not results.is_logged.any()


def _run_by_all(results: Results, columns: tuple[str, ...]) -> tuple[Ints, Flags]:
    """By run, a number for these columns, and whether every method has a run with that number."""
    numbers = number_rows(results.runs, columns)
    names, methods = np.unique(results.runs["method"], return_inverse=True)
    counts = np.bincount(np.unique(numbers * len(names) + methods) // len(names))
    return numbers, counts[numbers] == len(names)


def pair_runs(results: Results) -> tuple[dict[str, Ints], list[Gap]]:
    """Each method's row for each case, and the runs that are missing.

    A problem gives as many cases as the method with the fewest runs on it has. Seeds that all
    methods share are taken first; runs with other seeds are paired in order.
    """
    runs, names = results.runs, results.methods
    sorted_names, method = np.unique(runs["method"], return_inverse=True)
    problem = number_rows(runs, PROBLEM_COLUMNS)
    seeded = number_rows(runs, (*PROBLEM_COLUMNS, "seed"))
    order = np.lexsort((runs["seed"], -np.bincount(seeded)[seeded], problem, method))
    shape = len(names), problem.max() + 1
    counts = np.bincount(method * shape[1] + problem, minlength=np.prod(shape)).reshape(shape)
    firsts = (counts.cumsum() - counts.ravel()).reshape(shape)

    def rows_of(m: int, p: int) -> Ints:
        return order[firsts[m, p] : firsts[m, p] + counts[m, p]]

    gaps = []
    for m, p in np.argwhere(counts < counts.max(axis=0)):
        fullest = runs[rows_of(int(counts[:, p].argmax()), p)]
        lacking = np.setdiff1d(fullest["seed"], runs["seed"][rows_of(m, p)])
        gaps.append(Gap(str(sorted_names[m]), problem_name(fullest[0]), lacking.tolist()))
    shared = counts.min(axis=0)
    if not shared.any():
        first = gaps[0]
        raise InputError(
            f"no problem was run by every method: {first.method} lacks {first.problem}, for one. "
            f"The methods are {', '.join(names)}"
        )
    place = np.arange(len(runs)) - firsts[method[order], problem[order]]
    kept = order[place < shared[problem[order]]].reshape(len(names), -1)
    by_name = dict(zip(sorted_names.tolist(), kept, strict=True))
    return {name: by_name[name] for name in names}, gaps


def match_by_function(results: Results) -> tuple[dict[str, Ints], list[Gap]]:
    """As `pair_runs`, but a case is only on the same function. Runs are spread over instances."""
    runs, names = results.runs, results.methods
    kept, gaps = {name: list[Ints]() for name in names}, []
    for rows in groups_of(number_rows(runs, FUNCTION_COLUMNS)):
        rows = rows[np.lexsort((runs["seed"][rows], runs["instance"][rows]))]
        methods = runs["method"][rows]
        parts = {name: rows[methods == name] for name in names}
        count = min(map(len, parts.values()))
        for name, part in parts.items():
            instances = runs["instance"][part]
            repeat = np.arange(len(part)) - np.searchsorted(instances, instances)
            kept[name].append(part[np.sort(np.argsort(repeat, kind="stable")[:count])])
            gaps += [Gap(name, function_name(runs[rows[0]]), [])] * (len(part) == 0)
    return {name: np.concatenate(each) for name, each in kept.items()}, gaps
