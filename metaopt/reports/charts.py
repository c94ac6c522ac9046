"""What the plots of progress against evaluations show, apart from how they are drawn."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from matplotlib.ticker import EngFormatter

from metaopt.engine.ledger import TARGETS, excess, log_error
from metaopt.inputs.errors import InputError
from metaopt.kernels.arrays import Floats, Ints
from metaopt.reports.style import method_style
from metaopt.results.aligned import AlignedResults, Names
from metaopt.results.intervals import allow_for_unseen, t_interval
from metaopt.results.ranks import groups_of, ranks_among, spans_of
from metaopt.results.results import LARGEST_ERROR
from metaopt.results.runs_csv import PROBLEM_COLUMNS, number_rows
from metaopt.results.runtimes import restart_shares, runtimes

CROSS_SIZE = 11  # in points
MARKER_GAP = 0.22  # along a line, as a share of the plot's diagonal
TICK_STEPS = [1, 2, 5, 10]
_RESTARTS_SHOWN = 100  # times the largest budget


class Curve(NamedTuple):
    name: str
    style: dict[str, Any]
    y: Floats
    band: Floats | None = None  # its low and its high edge
    cross: tuple[float, float] | None = None  # where its budget ends


class Chart(NamedTuple):
    x: Floats
    curves: list[Curve]
    ylabel: str
    is_log: bool = True  # the x axis
    is_per_dim: bool = False
    ylim: tuple[float, float] | None = None  # else the curves set it, however wide a band is

    @property
    def xlabel(self) -> str:
        return "evaluations" + " ÷ dimension" * self.is_per_dim

    @property
    def xformatter(self) -> Callable[..., str]:
        is_plain = self.is_per_dim and self.x[0] < 1 and self.x[-1] < 1e5
        return "{:g}".format if is_plain else EngFormatter(sep="")

    @property
    def band_opacity(self) -> float:
        return min(0.15, 0.8 / len(self.curves))


# Takes the results, the methods and the functions.
ChartMaker = Callable[[AlignedResults, Names | None, Names | None], Chart]


def first_marker(number: int) -> float:
    """Where the markers of a plot's n-th line begin, so that they do not pile up."""
    return 0.02 + 0.03 * (number % 7)


def log_error_chart(
    aligned: AlignedResults, methods: Names | None, functions: Names | None
) -> Chart:
    part, names = _select(aligned, methods, functions)
    curves = _mean_curves(aligned, part, names, partial(_score_curves, part), part.is_ranked)
    ylabel = "share of runs that ended better" if part.is_ranked else "log10 error"
    return Chart(_marks(part), curves, ylabel, is_log=False)


def descent_chart(aligned: AlignedResults, methods: Names | None, functions: Names | None) -> Chart:
    part, names = _select(aligned, methods, functions)
    curves = _mean_curves(aligned, part, names, lambda name: normalised_descent(part.curves(name)))
    return Chart(_marks(part), curves, "normalised descent")


def ecdf_chart(aligned: AlignedResults, methods: Names | None, functions: Names | None) -> Chart:
    part, names = _select(aligned, methods, functions)
    dims, curves = part.cases["dim"][:, None], []
    per_dim = part.cases["budget"] / part.cases["dim"]
    x = np.geomspace(min(1, per_dim.min() / 10), per_dim.max(), 200)
    counts = part.counted_targets.sum(axis=1)
    for name in names:
        hits = _hits(part, name) * part.counted_targets
        shares = np.searchsorted(np.sort((hits / dims)[hits > 0]), x, side="right") / (
            len(hits) * counts.sum()
        )
        curves.append(Curve(name, method_style(aligned, name), shares))
    ylabel = f"share of {' or '.join(map(str, np.unique(counts)))} targets reached"
    return Chart(x, curves, ylabel, is_per_dim=True, ylim=(-0.02, 1.02))


def restarts_chart(
    aligned: AlignedResults, methods: Names | None, functions: Names | None
) -> Chart:
    part, names = _select(aligned, methods, functions)
    budgets = {
        name: [each.budget / each.dim for each in runtimes(part, name).values()] for name in names
    }
    if not budgets[names[0]]:
        raise InputError("restarts can be simulated only on functions with a known optimum")
    x, curves = np.geomspace(1, _RESTARTS_SHOWN * max(1, *map(max, budgets.values())), 200), []
    for name in names:
        shares, end = restart_shares(part, name, x), max(1, float(np.median(budgets[name])))
        cross = end, float(np.interp(end, x, shares))
        curves.append(Curve(name, method_style(aligned, name), shares, cross=cross))
    return Chart(x, curves, "share of targets reached", is_per_dim=True, ylim=(-0.02, 1.02))


def _marks(part: AlignedResults) -> Floats:
    return part.results.marks[part.results.marks <= part.budget].astype(float)


def _select(
    aligned: AlignedResults, methods: Names | None, functions: Names | None
) -> tuple[AlignedResults, Sequence[str]]:
    """The part of the results on `functions`, and the methods to draw."""
    part = aligned.on_functions(functions)
    names = aligned.chosen(methods, aligned.shown_with_curves)
    if not names or not all(map(part.has_curves, names)):
        raise InputError("a bare runs.csv holds no curves to plot; use the folder of results")
    return part, names


def _mean_curves(
    aligned: AlignedResults,
    part: AlignedResults,
    names: Sequence[str],
    measure: Callable[[str], Floats],
    are_ranks: bool = False,
) -> list[Curve]:
    intervals, extremes = [], []
    for name in names:
        values = measure(name)[..., : len(_marks(part))]
        band = t_interval(values, part.sampling_of(name))
        intervals.append(allow_for_unseen(band, part.problems, 0, 1) if are_ranks else band)
        extremes += [values.min(axis=(0, 1)), values.max(axis=(0, 1))]
    # Cut to its own few runs, a band would part from an equal method's far too often.
    limits = np.min(extremes, axis=0), np.max(extremes, axis=0)
    return [
        Curve(name, method_style(aligned, name), mean, np.clip(band, *limits))
        for name, (mean, *band) in zip(names, intervals, strict=True)
    ]


def _score_curves(aligned: AlignedResults, name: str) -> Floats:
    """The score that each run would have had, had it ended at each mark."""
    scores = log_error(aligned.curves(name))
    for cases, spans, finals in _against_finals(aligned, name) if aligned.is_ranked else ():
        scores[:, cases] = ranks_among(spans, finals)
    return scores


def _hits(aligned: AlignedResults, name: str) -> Ints:
    """Without an optimum, the targets are quantiles of all runs' final values on the problem."""
    hits = aligned.results.hits[aligned.groups[name].rows]
    for cases, spans, finals in _against_finals(aligned, name) if aligned.is_ranked else ():
        if aligned.best_seen[cases[0]]:
            targets = np.quantile(finals[:, 1], np.linspace(0, 1, len(TARGETS)), method="nearest")
            is_hit = spans[..., :1] <= np.minimum(targets, LARGEST_ERROR)
            hits[:, cases] = aligned.results.marks[is_hit.argmax(axis=2)] * is_hit[:, :, -1]
    return hits


def _against_finals(aligned: AlignedResults, name: str) -> Iterator[tuple[Ints, Floats, Floats]]:
    """Each problem's cases, the spans of the method's curves there, and those of all runs' ends."""
    results, rows = aligned.results, aligned.groups[name].rows
    problems = number_rows(results.runs, PROBLEM_COLUMNS)
    fields = groups_of(problems)
    for cases in groups_of(aligned.problems):
        picked, is_known = rows[:, cases], not aligned.best_seen[cases[0]]
        curves, runs = results.curves[picked], results.runs[picked][..., None]
        if not is_known:
            curves = excess(curves, runs["error"]) + np.maximum(runs["best"], -LARGEST_ERROR)
        yield cases, spans_of(curves, is_known), aligned.spans[fields[problems[picked[0, 0]]]]


def normalised_descent(curves: Floats) -> Floats:
    """1 − best error ÷ the first point's error. All methods share a run's first point."""
    return 1 - curves / np.maximum(curves[..., :1], 1e-300)
