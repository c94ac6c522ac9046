"""Results whose runs had different budgets: their common marks, and their cut to one budget."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from metaopt.engine.ledger import TARGETS, curve_marks, excess
from metaopt.inputs.errors import InputError
from metaopt.kernels.arrays import Flags, Floats, Ints
from metaopt.objectives.problem import TARGET_ERROR
from metaopt.results.ranks import groups_of
from metaopt.results.results import PER_RUN, Results, measure_from_best_seen
from metaopt.results.runs_csv import FUNCTION_COLUMNS, function_name, number_rows

_MARKS_IN_A_DECADE = 40
# With a dimension, the key in a logged method's trace of the marks at which its curves are exact.
EXACT = "exact in "
_NO_TARGET = TARGETS[0] ** 2 / TARGETS[1]  # the error of a run that has reached none: one step up


def exact_key(dim: int) -> str:
    return f"{EXACT}{dim}-D"


def marks_for(budgets: Iterable[int]) -> Ints:
    """Counts at which to keep the curves of runs with these budgets, however many those are."""
    if len(ends := sorted({*budgets})) == 1:
        return curve_marks(ends[0])
    powers = np.arange(0, np.log10(ends[-1]), 1 / _MARKS_IN_A_DECADE)
    return np.union1d(np.rint(10**powers).astype(np.int64), ends)


def targets_hit(hits: Ints, marks: Ints) -> Ints:
    """By run and mark, how many of `TARGETS` had been reached."""
    # A hit counts from its first mark on. Those of no mark go into a last column.
    firsts = np.where(hits > 0, marks.searchsorted(hits), len(marks))
    shape = len(hits), len(marks) + 1
    places = firsts + shape[1] * np.arange(len(hits))[:, None]
    return (
        np.bincount(places.ravel(), minlength=shape[0] * shape[1]).reshape(shape)[:, :-1].cumsum(1)
    )


def targets_met(errors: Floats) -> Ints:
    """How many of `TARGETS` each error meets."""
    return (errors[:, None] <= TARGETS).sum(axis=1)


def last_target(hits: Ints, marks: Ints) -> Floats:
    """By run and mark, the lowest target reached, which the best error cannot exceed."""
    return np.append(np.inf, TARGETS)[targets_hit(hits, marks)]


def on_marks(results: Results, marks: Ints) -> Results:
    """Between its own marks, a curve is the lowest that its run is known to have reached."""
    if np.array_equal(marks, results.marks):
        return results
    curves = results.curves[:, np.searchsorted(results.marks, marks, "right") - 1]
    is_exact = np.isnan(results.best_sample) & ~results.best_seen  # its hits are its curve's
    curves[is_exact] = np.minimum(curves, last_target(results.hits, marks))[is_exact]
    has_ended = (marks >= results.runs["evaluations"][:, None]) & ~np.isnan(curves)
    return replace(results, marks=marks, curves=np.where(has_ended, results.curves[:, -1:], curves))


def check_budgets(parts: Sequence[Results]) -> None:
    """Methods and functions may differ in their budgets, but a method has one on each function."""
    runs = np.concatenate([part.runs for part in parts])
    if np.ptp(runs["budget"]) == 0:
        return
    groups = number_rows(runs, ("method", *FUNCTION_COLUMNS))
    firsts = np.unique(groups, return_index=True)[1][groups]
    if len(odd := np.flatnonzero(runs["budget"] != runs["budget"][firsts])):
        sources = np.repeat([part.source for part in parts], [len(part.runs) for part in parts])
        pair = firsts[odd[0]], odd[0]
        listed = ", ".join(f"{runs['budget'][row]:,} in {sources[row]}" for row in pair)
        raise InputError(
            f"cannot pool different budgets ({listed}) of {runs['method'][odd[0]]} on "
            f"{function_name(runs[odd[0]])}; report each budget alone"
        )


class Comparable(NamedTuple):
    results: Results
    is_by_targets: bool = False  # on some function, an error is the last target that was reached


def comparable(results: Results) -> Comparable:
    """The runs as they stood at each function's common budget, judged by what all of them show.

    A method is left out if it has no curves that would tell where it stood then.
    """
    is_bare, names = ~results.has_curve, results.runs["method"]
    if (is_by_sample := _known_by_best_sample(results)).any():
        results = _copy(results)
        results.runs["error"][is_by_sample] = results.best_sample[is_by_sample]
        steps = np.minimum(last_target(results.hits, results.marks), results.curves[:, :1])
        has_ended = results.marks >= results.runs["evaluations"][:, None]
        curves = np.where(has_ended, results.best_sample[:, None], steps)
        results.curves[is_by_sample & ~is_bare] = curves[is_by_sample & ~is_bare]
    if np.array_equal(budgets := _common_budgets(results), results.runs["budget"]):
        return Comparable(results)
    is_over = (results.runs["evaluations"] > budgets) & (budgets < results.runs["budget"])
    if (is_unknown := is_over & is_bare).any():
        return comparable(results.take(np.flatnonzero(~np.isin(names, names[is_unknown]))))
    cut, is_vague = _cut(results, budgets), is_over & (is_by_sample | ~_is_exact(results, budgets))
    if len(odd := np.flatnonzero(is_vague & results.best_seen)):
        raise InputError(
            f"{function_name(results.runs[odd[0]])} has no known optimum, and nothing shows where "
            f"{names[odd[0]]} stood there after {budgets[odd[0]]:,} evaluations; report each "
            "budget alone"
        )
    # The last value known before the cut would count against the longer runs alone. Hitting
    # times are exact, so every run on such a function goes by those.
    functions = number_rows(results.runs, FUNCTION_COLUMNS)
    rows = np.flatnonzero(np.isin(functions, functions[is_vague]))
    met = targets_met(np.fmin(cut.best_sample, cut.runs["error"])[rows])
    cut.runs["error"][rows] = np.append(_NO_TARGET, TARGETS)[met]
    is_noisy = rows[~np.isnan(cut.best_sample[rows])]
    cut.best_sample[is_noisy] = cut.runs["error"][is_noisy]
    return Comparable(cut, bool(len(rows)))


def _is_exact(results: Results, counts: Ints) -> Flags:
    """Whether each run's curve was recorded at its count, rather than carried on from before."""
    runs, is_logged, exact = results.runs, results.is_logged, np.zeros(len(counts), np.bool_)
    for rows in groups_of(2 * number_rows(runs, ("method", "dim", "budget")) + is_logged):
        method, dim, budget = runs[["method", "dim", "budget"]][rows[0]].item()
        logged = results.traces.get(method, {}).get(exact_key(dim), counts[:0])
        exact[rows] = np.isin(counts[rows], logged if is_logged[rows[0]] else curve_marks(budget))
    return exact


def is_judged_by_best_sample(results: Results) -> bool:
    return bool((_known_by_best_sample(results) & ~results.is_logged).any())


def _known_by_best_sample(results: Results) -> Flags:
    """Under noise, other tools record the best point evaluated, and not the one returned."""
    is_noisy = ~np.isnan(results.best_sample)
    if not (is_foreign := is_noisy & results.is_logged & np.isnan(results.runs["best"])).any():
        return is_foreign
    functions = number_rows(results.runs, FUNCTION_COLUMNS)
    return is_noisy & np.isin(functions, functions[is_foreign])


def _common_budgets(results: Results) -> Ints:
    """By run, the lowest budget on its function. One that never held its method back is none."""
    runs = results.runs
    if np.ptp(runs["budget"]) == 0:
        return runs["budget"]
    functions, blocks = (
        number_rows(runs, columns) for columns in (FUNCTION_COLUMNS, ("method", "suite", "dim"))
    )
    binds = np.isin(blocks, blocks[(runs["error"] > TARGET_ERROR) | results.best_seen])
    common = np.zeros(functions.max() + 1, np.int64)
    np.maximum.at(common, functions, runs["budget"])
    np.minimum.at(common, functions[binds], runs["budget"][binds])
    return common[functions]


def _copy(results: Results) -> Results:
    arrays: Any = {name: getattr(results, name).copy() for name in ("runs", *PER_RUN)}
    return replace(results, **arrays)


def _cut(results: Results, budgets: Ints) -> Results:
    marks = np.union1d(results.marks[results.marks <= budgets.max()], budgets)
    cut = _copy(on_marks(results, marks))
    runs, finals = cut.runs, cut.curves[np.arange(len(budgets)), np.searchsorted(marks, budgets)]
    is_over = (runs["evaluations"] > budgets) & ~np.isnan(finals)
    runs["best"][is_over] += excess(finals, runs["error"])[is_over]
    runs["error"][is_over] = finals[is_over]
    cut.seconds[is_over] *= (budgets / runs["evaluations"])[is_over]
    runs["evaluations"][is_over], runs["budget"] = budgets[is_over], budgets
    cut.curves[:] = np.where(marks > budgets[:, None], finals[:, None], cut.curves)
    cut.hits[cut.hits > budgets[:, None]] = 0
    lowest = np.minimum(last_target(cut.hits, marks[-1:])[:, 0], cut.curves.min(axis=1))
    is_noisy = is_over & ~np.isnan(cut.best_sample)
    cut.best_sample[is_noisy] = lowest[is_noisy]
    measure_from_best_seen(cut)
    return cut
