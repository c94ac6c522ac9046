"""Progress against evaluations."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, MaxNLocator, NullLocator

from metaopt.engine.ledger import TARGETS
from metaopt.engine.outcome import excess, log_error
from metaopt.errors import InputError
from metaopt.evaluation.intervals import allow_for_unseen, t_interval
from metaopt.evaluation.study import Names, ResultsLike, Study
from metaopt.kernels.arrays import Floats, Ints
from metaopt.reports.plots.style import add_method_legend, look, tidy
from metaopt.storage.ranks import groups_of, ranks_among, spans_of
from metaopt.storage.results import LARGEST_ERROR
from metaopt.storage.runs_csv import PROBLEM_COLUMNS, number_rows


def normalised_descent(curves: Floats) -> Floats:
    """1 − best error ÷ the first point's error. All methods share a run's first point."""
    return 1 - curves / np.maximum(curves[..., :1], 1e-300)


def _against_finals(study: Study, name: str) -> Iterator[tuple[Ints, Floats, Floats]]:
    """Each problem's cases, the spans of the method's curves there, and those of all runs' ends."""
    results, rows = study.results, study.entrants[name].rows
    problems = number_rows(results.runs, PROBLEM_COLUMNS)
    fields = groups_of(problems)
    for cases in groups_of(study.problems):
        own, is_known = rows[:, cases], not study.best_seen[cases[0]]
        curves, runs = results.curves[own], results.runs[own][..., None]
        if not is_known:
            curves = excess(curves, runs["error"]) + np.maximum(runs["best"], -LARGEST_ERROR)
        yield cases, spans_of(curves, is_known), study.spans[fields[problems[own[0, 0]]]]


def _score_curves(study: Study, name: str) -> Floats:
    """The score that each run would have had, had it ended at each mark."""
    scores = log_error(study.curves(name))
    for cases, spans, finals in _against_finals(study, name) if study.is_ranked else ():
        scores[:, cases] = ranks_among(spans, finals)
    return scores


def _hits(study: Study, name: str) -> Ints:
    """Without an optimum, the targets are quantiles of all runs' final values on the problem."""
    hits = study.results.hits[study.entrants[name].rows]
    for cases, spans, finals in _against_finals(study, name) if study.is_ranked else ():
        if study.best_seen[cases[0]]:
            targets = np.quantile(finals[:, 1], np.linspace(0, 1, len(TARGETS)), method="nearest")
            is_hit = spans[..., :1] <= np.minimum(targets, LARGEST_ERROR)
            hits[:, cases] = study.results.marks[is_hit.argmax(axis=2)] * is_hit[:, :, -1]
    return hits


def _select(
    results: ResultsLike, methods: Names | None, functions: Names | None
) -> tuple[Study, Study, Sequence[str]]:
    """The whole study, its part on `functions`, and the methods to draw."""
    study = Study.of(results)
    part = study.on_functions(functions)
    names = study.chosen(methods, study.shown_with_curves)
    if not names or not all(map(part.has_curves, names)):
        raise InputError("a bare runs.csv holds no curves to plot; use the folder of results")
    return study, part, names


def _draw(ax: Axes, study: Study, name: str, x: Floats, y: Floats) -> None:
    style = look(study, name)
    offset = 0.02 + 0.03 * (len(ax.lines) % 7)  # so that markers do not pile up
    ax.plot(x, y, label=name, markevery=(offset, 0.22), **style)


def _mean_curves(
    ax: Axes,
    study: Study,
    part: Study,
    names: Sequence[str],
    measure: Callable[[str], Floats],
    are_ranks: bool = False,
) -> None:
    marks, bands, extremes = study.results.marks, [], []
    for name in names:
        values = measure(name)
        band = t_interval(values, part.sampling)
        mean, low, high = allow_for_unseen(band, part.problems, 0, 1) if are_ranks else band
        _draw(ax, study, name, marks.astype(float), mean)
        bands.append([low, high])
        extremes += [values.min(axis=(0, 1)), values.max(axis=(0, 1))]
    ax.set_ylim(ax.get_ylim())  # the means set the scale, however wide a band is
    opacity = min(0.15, 0.8 / len(names))
    # Cut to its own few runs, a band would part from an equal method's far too often.
    cut = np.clip(bands, np.min(extremes, axis=0), np.max(extremes, axis=0))
    for name, (low, high) in zip(names, cut, strict=True):
        ax.fill_between(marks, low, high, color=look(study, name)["color"], alpha=opacity, lw=0)


def _log_axis(ax: Axes) -> None:
    ax.set_xscale("log")
    ax.xaxis.set_minor_locator(NullLocator())
    ax.xaxis.set_major_formatter(EngFormatter(sep=""))


def plot_descent(
    ax: Axes,
    results: ResultsLike,
    methods: Names | None = None,
    functions: Names | None = None,
    *,
    legend: bool = True,
) -> None:
    """Mean normalised descent with 95% bands. `functions` are names such as "bbob:f3:d10"."""
    study, part, names = _select(results, methods, functions)
    _log_axis(ax)
    _mean_curves(ax, study, part, names, lambda name: normalised_descent(part.curves(name)))
    tidy(ax, "evaluations", "normalised descent")
    if legend:
        add_method_legend(ax, study, study.ranked(names))


def plot_log_error(
    ax: Axes,
    results: ResultsLike,
    methods: Names | None = None,
    functions: Names | None = None,
    *,
    legend: bool = True,
) -> None:
    """Mean log10 error, or rank if an optimum is unknown, with 95% bands. It ends at the score."""
    study, part, names = _select(results, methods, functions)
    _mean_curves(ax, study, part, names, partial(_score_curves, part), part.is_ranked)
    ax.xaxis.set_major_locator(MaxNLocator(4, integer=True, steps=[1, 2, 5, 10]))
    ax.yaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10]))
    ax.xaxis.set_major_formatter(EngFormatter(sep=""))
    tidy(ax, "evaluations", "share of runs that ended better" if part.is_ranked else "log10 error")
    if legend:
        add_method_legend(ax, study, study.ranked(names))


def plot_ecdf(
    ax: Axes,
    results: ResultsLike,
    methods: Names | None = None,
    functions: Names | None = None,
    *,
    legend: bool = True,
) -> None:
    """The share of (run, target) pairs reached, over COCO's 51 targets from 1e2 to 1e-8."""
    study, part, names = _select(results, methods, functions)
    _log_axis(ax)
    dims = part.cases["dim"][:, None]
    x = np.geomspace(min(1, part.budget / dims.max() / 10), part.budget / dims.min(), 200)
    for name in names:
        hits = _hits(part, name)
        reached = np.sort((hits / dims)[hits > 0])
        _draw(ax, study, name, x, np.searchsorted(reached, x, side="right") / hits.size)
    ax.xaxis.set_major_formatter("{x:g}")
    ax.set_ylim(-0.02, 1.02)
    tidy(ax, "evaluations ÷ dimension", f"share of {len(TARGETS)} targets reached")
    if legend:
        add_method_legend(ax, study, study.ranked(names))
