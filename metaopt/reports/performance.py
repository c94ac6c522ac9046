"""Plots of how well methods did: progress against evaluations, final errors, ranks and ratings."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, NullLocator

from metaopt.inputs.errors import InputError
from metaopt.kernels.arrays import Floats
from metaopt.reports.charts import (
    CROSS_SIZE,
    MARKER_GAP,
    TICK_STEPS,
    ChartMaker,
    descent_chart,
    ecdf_chart,
    first_marker,
    log_error_chart,
    restarts_chart,
)
from metaopt.reports.style import (
    add_legend,
    add_method_legend,
    label_axes,
    label_rows,
    method_style,
    numbered_style,
    row_places,
    set_literal_text,
)
from metaopt.results.aligned import AlignedResults, Names, ResultsLike
from metaopt.results.elo import Rating
from metaopt.results.intervals import ALPHA
from metaopt.results.statistics import friedman, function_standings

_LONGEST = 52  # characters in a line of a critical-difference diagram's labels


def plot_log_error(
    ax: Axes,
    results: ResultsLike,
    methods: Names | None = None,
    functions: Names | None = None,
    *,
    legend: bool = True,
) -> None:
    """Mean log10 error, or rank if an optimum is unknown, with 95% bands. It ends at the score."""
    plot_chart(ax, log_error_chart, results, methods, functions, legend)


def plot_descent(
    ax: Axes,
    results: ResultsLike,
    methods: Names | None = None,
    functions: Names | None = None,
    *,
    legend: bool = True,
) -> None:
    """Mean normalised descent with 95% bands. `functions` are names such as "bbob:f3:d10"."""
    plot_chart(ax, descent_chart, results, methods, functions, legend)


def plot_ecdf(
    ax: Axes,
    results: ResultsLike,
    methods: Names | None = None,
    functions: Names | None = None,
    *,
    legend: bool = True,
) -> None:
    """The share of (run, target) pairs reached, over COCO's 51 targets from 1e2 to 1e-8."""
    plot_chart(ax, ecdf_chart, results, methods, functions, legend)


def plot_runtimes(
    ax: Axes,
    results: ResultsLike,
    methods: Names | None = None,
    functions: Names | None = None,
    *,
    legend: bool = True,
) -> None:
    """As `plot_ecdf`, with COCO's simulated restarts. A cross marks each method's budget."""
    plot_chart(ax, restarts_chart, results, methods, functions, legend)


def plot_chart(
    ax: Axes,
    make: ChartMaker,
    results: ResultsLike,
    methods: Names | None = None,
    functions: Names | None = None,
    legend: bool = True,
) -> None:
    chart = make(aligned := AlignedResults.of(results), methods, functions)
    if chart.is_log:
        ax.set_xscale("log")
        ax.xaxis.set_minor_locator(NullLocator())
    else:
        ax.xaxis.set_major_locator(MaxNLocator(4, integer=True, steps=TICK_STEPS))
        ax.yaxis.set_major_locator(MaxNLocator("auto", steps=TICK_STEPS))
    ax.xaxis.set_major_formatter(chart.xformatter)
    for name, style, y, *_ in chart.curves:
        spacing = first_marker(len(ax.lines)), MARKER_GAP
        ax.plot(chart.x, y, label=name, markevery=spacing, **style)
    ax.set_ylim(chart.ylim or ax.get_ylim())
    for _, style, _, band, cross in chart.curves:
        if cross:
            ax.scatter(*cross, CROSS_SIZE**2, color=style["color"], marker="x", zorder=4)
        if band is not None:
            ax.fill_between(chart.x, *band, color=style["color"], alpha=chart.band_opacity, lw=0)
    label_axes(ax, chart.xlabel, chart.ylabel)
    if legend:
        add_method_legend(ax, aligned, aligned.ranked([curve.name for curve in chart.curves]))


def plot_final_errors(
    ax: Axes,
    results: ResultsLike,
    methods: Names | None = None,
    functions: Names | None = None,
) -> None:
    """Boxes of the quartiles, whiskers to the extremes, and a marker at the score."""
    aligned = AlignedResults.of(results)
    part = aligned.on_functions(functions)
    names = part.ranked(aligned.chosen(methods, aligned.shown))
    for row, name in zip(row_places(names), names, strict=True):
        style, scores = method_style(aligned, name), part.run_scores(name)
        low, first, median, third, high = np.quantile(scores, np.linspace(0, 1, 5))
        ax.hlines([row, row], [low, third], [first, high], color=style["color"])
        outline = {"edgecolor": style["color"], "facecolor": (style["color"], 0.35)}
        ax.barh(row, third - first, 0.6, first, **outline)
        ax.vlines(median, row - 0.3, row + 0.3, color=style["color"], linewidth=2.5)
        ax.plot(
            part.score(name),
            row,
            **method_style(aligned, name, markersize=7, markeredgecolor="white"),
        )
    ax.use_sticky_edges = False
    label_rows(ax, names)
    label_axes(ax, "share of runs that ended better" if part.is_ranked else "log10 final error", "")


def plot_critical_difference(ax: Axes, results: ResultsLike, methods: Names | None = None) -> None:
    """Mean ranks over the functions. A bar joins methods that Nemenyi's test cannot tell apart."""
    aligned = AlignedResults.of(results)
    names = aligned.chosen(methods, aligned.shown)
    if len(names) < 2:
        raise InputError("a critical-difference diagram needs at least two methods")
    test = friedman(function_standings(aligned, names))
    order, count = np.argsort(test.mean_ranks, kind="stable"), len(names)
    ranks = test.mean_ranks[order]
    # Nemenyi's test is a follow-up, which holds only where Friedman's finds a difference.
    joined = [(0, count - 1)] if test.p_value >= ALPHA else cliques(ranks, test.critical_difference)
    for level, (first, last) in enumerate(joined):
        depth = 0.6 + 0.35 * level
        ax.plot(ranks[[first, last]], [depth, depth], color="#444444", linewidth=3.5, zorder=4)
    top, margin = 1.1 + 0.35 * len(joined), 0.04 * count
    texts, half = [f"{names[k]} ({test.mean_ranks[k]:.2f})" for k in order], (count + 1) // 2
    left, right = row_places(texts[:half], _LONGEST), row_places(texts[half:][::-1], _LONGEST)
    depths = top + np.append(left, right[::-1])
    for place, (rank, column, depth) in enumerate(zip(ranks, order, depths, strict=True)):
        is_left = place < half
        end, style = 1 - margin if is_left else count + margin, method_style(aligned, names[column])
        ax.plot([rank, rank, end], [0, depth, depth], markevery=[2], clip_on=False, **style)
        side, offset = ("right", -6) if is_left else ("left", 6)
        label = ax.annotate("", (end, depth), (offset, 0), textcoords="offset points", ha=side)
        set_literal_text(label, texts[place], _LONGEST).set(va="center", fontsize=9)
    ax.set(xlim=(1 - margin, count + margin), ylim=(depths.max() + 1, 0), yticks=[])
    ax.set_xlabel(f"mean rank (critical difference {test.critical_difference:.2f})")
    ax.xaxis.set_major_locator(MaxNLocator(15, integer=True))
    ax.xaxis.tick_top()
    ax.xaxis.set_label_position("top")
    ax.spines[["left", "right", "bottom"]].set_visible(False)


def cliques(ranks: Floats, difference: float) -> list[tuple[int, int]]:
    """The first and last of each longest stretch of sorted ranks within `difference`."""
    lasts = np.searchsorted(ranks, ranks + difference, side="right") - 1
    return [(k, int(last)) for k, last in enumerate(lasts) if last > max([k, *lasts[:k]])]


def plot_ratings(ax: Axes, ratings: Sequence[Rating]) -> None:
    """Each player's rating and its 95% interval."""
    styles = _styles(ratings)
    for row, each in zip(row_places([each.method for each in ratings]), ratings, strict=True):
        style = styles[each.training or each.method]
        ax.hlines(row, each.low, each.high, color=style["color"], linewidth=2)
        ax.plot(each.rating, row, **style)
    label_rows(ax, [each.method for each in ratings])
    label_axes(ax, "Elo rating", "")


def plot_rating_over_time(ax: Axes, ratings: Sequence[Rating]) -> None:
    """A line through each training's checkpoints, and a level for every other player."""
    styles, families = _styles(ratings), defaultdict(list)
    for each in ratings:
        families[each.training or each.method].append(each)
    span = [0.0, max((each.seconds or 0.0 for each in ratings if each.training), default=1.0)]
    for name, players in families.items():
        players.sort(key=lambda each: each.steps or 0)
        seconds = [each.seconds or 0.0 for each in players] if players[0].training else span
        figures = np.resize([(p.rating, p.low, p.high) for p in players], (len(seconds), 3)).T
        ax.plot(seconds, figures[0], **styles[name])
        ax.fill_between(seconds, *figures[1:], color=styles[name]["color"], alpha=0.12, lw=0)
    label_axes(ax, "training time (s)", "Elo rating")
    add_legend(ax, [Line2D([], [], **styles[name]) for name in families], list(families))


def _styles(ratings: Sequence[Rating]) -> dict[str, dict]:
    """A training's checkpoints share one look."""
    families = sorted({(not each.training, each.training or each.method) for each in ratings})
    return {
        name: numbered_style(number, "baseline" if is_alone else "agent")
        for number, (is_alone, name) in enumerate(families)
    }
