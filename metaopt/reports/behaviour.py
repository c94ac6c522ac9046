"""Plots of what a method did: its actions, its states, its training and its population."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator

from metaopt.inputs.errors import InputError, choose, whole_number
from metaopt.reports.style import (
    COLOURS,
    MARKERS,
    add_legend,
    add_method_legend,
    label_axes,
    method_style,
)
from metaopt.results.aligned import AlignedResults, Names, ResultsLike, spelt_as_in
from metaopt.results.results import Trace

_HISTORIES = {"score": "validation score", "mean_return": "mean return"}
_TRACES = {"shares": "actions", "embedding": "states", "snapshots": "run in 2-D"}


def plot_action_shares(ax: Axes, results: ResultsLike, method: str, *, legend: bool = True) -> None:
    """Each choice's share of the unfinished runs, and each parameter's mean within its range."""
    trace = _trace(AlignedResults.of(results), method, "shares")
    x, shares, split = trace["decisions"], trace["shares"].T, trace["choices"].sum()
    if len(x) == 1:  # one decision would have no width
        x, shares = np.array([0.5, 1.5]), shares.repeat(2, axis=1)
    handles: list = []
    if split:
        colours = list(map(_action_colour, range(split)))
        layers = shares[:split] / len(trace["choices"])
        handles += ax.stackplot(x, layers, colors=colours, edgecolor="white", linewidth=0.3)
    for number, means in enumerate((shares[split:] + 1) / 2):
        ax.plot(x, means, color="white", linewidth=4)
        handles += ax.plot(x, means, color="black", linestyle=("-", "--", ":", "-.")[number % 4])
    ax.set(xlim=(x[0], x[-1]), ylim=(0, 1))
    ax.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    meanings = ["share of runs"] * bool(split) + ["mean in range"] * bool(split < len(shares))
    label_axes(ax, "decision", ", ".join(meanings))
    if legend:
        add_legend(ax, handles[::-1], trace["action_names"][::-1].tolist())


def plot_embedding(ax: Axes, results: ResultsLike, method: str, *, legend: bool = True) -> None:
    """The policy's last hidden layer in its two principal components, coloured by action."""
    trace = _trace(AlignedResults.of(results), method, "embedding")
    (x, y, actions), names = trace["embedding"].T, trace["action_names"].tolist()
    label_axes(ax, "first component", "second component")
    if len(trace["choices"]) == 0:
        values = (actions.clip(-1, 1) + 1) / 2
        dots = ax.scatter(x, y, 8, values, cmap="cividis", vmin=0, vmax=1, linewidths=0)
        if legend:
            bar = ax.inset_axes((1.03, 0, 0.04, 1))
            ax.figure.colorbar(dots, cax=bar, label=f"{names[0]}, within its range")
        return
    counts = np.bincount(actions.astype(int), minlength=trace["choices"][0])
    handles = []
    for action, count in enumerate(counts):
        style: dict = {"color": _action_colour(action), "marker": MARKERS[action % len(MARKERS)]}
        style |= {"linestyle": "", "markeredgewidth": 0}
        depth = 3 - count / counts.sum()  # rare actions lie on top
        chosen = actions == action
        ax.plot(x[chosen], y[chosen], markersize=3, alpha=0.7, zorder=depth, **style)
        handles.append(Line2D([], [], **style))
    if legend:
        add_legend(ax, handles[::-1], names[: len(counts)][::-1])


def plot_training(
    ax: Axes,
    results: ResultsLike,
    methods: Names | None = None,
    *,
    measure: str = "score",
    legend: bool = True,
) -> None:
    """The validation `score` or the `mean_return` against steps, a line per training seed."""
    aligned, measure = AlignedResults.of(results), choose("measure", measure, _HISTORIES)
    traces, drawn = aligned.results.traces, []
    for name in aligned.chosen(methods, aligned.with_role("agent")):
        for member in aligned.groups[name].members:
            if len(rows := traces.get(member, {}).get(measure, ())):
                style = method_style(aligned, name, linewidth=1.4, markevery=1 + len(rows) // 12)
                ax.plot(*np.transpose(rows), **style)
                drawn.append(name)
    ax.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    ax.xaxis.set_major_formatter(EngFormatter(sep=""))
    label_axes(ax, "environment steps", _HISTORIES[measure])
    if legend:
        add_method_legend(ax, aligned, list(dict.fromkeys(drawn)))


def plot_population(ax: Axes, results: ResultsLike, method: str, *, snapshot: int = 1) -> None:
    """The latest points at one of four moments of a 2-D run, with the moment before as rings.

    The results must come from a comparison with an output folder.
    """
    aligned = AlignedResults.of(results)
    trace = _trace(aligned, method, "snapshots")
    snapshots, axis, errors = trace["snapshots"], trace["axis"], trace["landscape"]
    snapshot = whole_number("snapshot", snapshot, 0, len(snapshots) - 1)
    member = _member(aligned, method)
    owners = (name for name, each in aligned.groups.items() if member in each.members)
    style = method_style(aligned, next(owners), linestyle="", clip_on=False)
    ax.contour(
        axis, axis, np.log10(errors + 0.1), 8, colors="#c4c4c4", linewidths=0.5, linestyles="-"
    )
    if snapshot:
        before = snapshots[snapshot - 1].T
        ax.plot(*before, "o", color=style["color"], fillstyle="none", markersize=3, alpha=0.4)
    row, column = np.unravel_index(errors.argmin(), errors.shape)
    ax.plot(axis[column], axis[row], "+", color="black", markersize=14, markeredgewidth=0.8)
    ax.plot(*snapshots[snapshot].T, **style)
    ax.set(aspect="equal", xticks=[], yticks=[])
    ax.set_xlabel(f"{trace['snapshot_ends'][snapshot]:,} evaluations")


def _member(aligned: AlignedResults, method: str) -> str:
    """A method of runs.csv; a recipe's name stands for its first training seed."""
    (name,) = spelt_as_in([*aligned.groups, *aligned.results.methods], "method", [method])
    return aligned.groups[name].members[0] if name in aligned.groups else name


def _trace(aligned: AlignedResults, method: str, key: str) -> Trace:
    if key not in (trace := aligned.results.traces.get(_member(aligned, method), {})):
        raise InputError(f"these results hold no {_TRACES[key]} of {method}")
    return trace


def _action_colour(action: int) -> str:
    return COLOURS[action % len(COLOURS)]
