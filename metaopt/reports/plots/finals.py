"""How runs ended: final errors and mean ranks."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from metaopt.errors import InputError
from metaopt.evaluation.intervals import ALPHA
from metaopt.evaluation.statistics import friedman, function_standings
from metaopt.evaluation.study import Names, ResultsLike, Study
from metaopt.kernels.arrays import Floats
from metaopt.reports.plots.plain_text import plain
from metaopt.reports.plots.style import label_rows, look, tidy


def plot_final_errors(
    ax: Axes,
    results: ResultsLike,
    methods: Names | None = None,
    functions: Names | None = None,
) -> None:
    """Boxes of the quartiles, whiskers to the extremes, and a marker at the score."""
    study = Study.of(results)
    part = study.on_functions(functions)
    names = part.ranked(study.chosen(methods, study.shown))
    for row, name in enumerate(names):
        style, scores = look(study, name), part.run_scores(name)
        low, first, median, third, high = np.quantile(scores, np.linspace(0, 1, 5))
        ax.hlines([row, row], [low, third], [first, high], color=style["color"])
        outline = {"edgecolor": style["color"], "facecolor": (style["color"], 0.35)}
        ax.barh(row, third - first, 0.6, first, **outline)
        ax.vlines(median, row - 0.3, row + 0.3, color=style["color"], linewidth=2.5)
        ax.plot(part.score(name), row, **look(study, name, markersize=7, markeredgecolor="white"))
    ax.use_sticky_edges = False
    label_rows(ax, names)
    tidy(ax, "share of runs that ended better" if part.is_ranked else "log10 final error", "")


def cliques(ranks: Floats, difference: float) -> list[tuple[int, int]]:
    """The first and last of each longest stretch of sorted ranks within `difference`."""
    lasts = np.searchsorted(ranks, ranks + difference, side="right") - 1
    return [(k, int(last)) for k, last in enumerate(lasts) if last > max([k, *lasts[:k]])]


def plot_critical_difference(ax: Axes, results: ResultsLike, methods: Names | None = None) -> None:
    """Mean ranks over the functions. A bar joins methods that Nemenyi's test cannot tell apart."""
    study = Study.of(results)
    names = study.chosen(methods, study.shown)
    if len(names) < 2:
        raise InputError("a critical-difference diagram needs at least two methods")
    test = friedman(function_standings(study, names))
    order, count = np.argsort(test.mean_ranks, kind="stable"), len(names)
    ranks = test.mean_ranks[order]
    # Nemenyi's test is a follow-up, which holds only where Friedman's finds a difference.
    joined = [(0, count - 1)] if test.p_value >= ALPHA else cliques(ranks, test.critical_difference)
    for level, (first, last) in enumerate(joined):
        depth = 0.6 + 0.35 * level
        ax.plot(ranks[[first, last]], [depth, depth], color="#444444", linewidth=3.5, zorder=4)
    top, margin = 1.1 + 0.35 * len(joined), 0.04 * count
    for place, (rank, column) in enumerate(zip(ranks, order, strict=True)):
        is_left = place < count / 2
        depth = top + (place if is_left else count - 1 - place)
        end, style = 1 - margin if is_left else count + margin, look(study, names[column])
        ax.plot([rank, rank, end], [0, depth, depth], markevery=[2], clip_on=False, **style)
        side, offset = ("right", -6) if is_left else ("left", 6)
        label = ax.annotate("", (end, depth), (offset, 0), textcoords="offset points", ha=side)
        plain(label, f"{names[column]} ({rank:.2f})", longest=52).set(va="center", fontsize=9)
    ax.set(xlim=(1 - margin, count + margin), ylim=(top + count / 2, 0), yticks=[])
    ax.set_xlabel(f"mean rank (critical difference {test.critical_difference:.2f})")
    ax.xaxis.set_major_locator(MaxNLocator(15, integer=True))
    ax.xaxis.tick_top()
    ax.xaxis.set_label_position("top")
    ax.spines[["left", "right", "bottom"]].set_visible(False)
