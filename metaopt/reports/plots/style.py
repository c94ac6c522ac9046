"""Each method's look, legends, and axis labels."""

from collections.abc import Sequence
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from metaopt.evaluation.study import Study
from metaopt.reports.plots.plain_text import plain
from metaopt.storage.results import CONTROLS

# Okabe and Ito's colours, then others chosen to stay apart under simulated colour blindness.
COLOURS = (
    "#D55E00", "#0072B2", "#009E73", "#E69F00", "#CC79A7", "#56B4E9", "#000000", "#663322",
    "#223366", "#AACC88", "#0000DD", "#994411", "#885577", "#9977FF", "#55DDFF", "#AA6644",
)  # fmt: skip
MARKERS = "osD^vP<X>ph"


def look(study: Study, name: str, **changes: Any) -> dict[str, Any]:
    """Keywords for a method's line, the same in every plot of these results."""
    role = study.entrants[name].role
    return numbered_look([*study.shown, *study.entrants].index(name), role) | changes


def numbered_look(number: int, role: str) -> dict[str, Any]:
    """Markers and dashes tell methods apart without colour."""
    return {
        "color": COLOURS[number % len(COLOURS)],
        "marker": MARKERS[number % len(MARKERS)],
        "markersize": 4,
        "linestyle": "--" if role in CONTROLS else "-",
        "linewidth": 2.2 if role == "agent" else 1.2,
        "zorder": 3 if role == "agent" else 2,
    }


def add_legend(owner: Axes | Figure, handles: Sequence[Artist], labels: Sequence[str]) -> None:
    """To the right of its owner, where it hides nothing."""
    legend = owner.legend(
        handles, ["-"] * len(labels), loc="upper left", bbox_to_anchor=(1.01, 1), frameon=False,
        fontsize=9, handlelength=2.8,
    )  # fmt: skip
    for text, label in zip(legend.get_texts(), labels, strict=True):
        plain(text, label)


def add_method_legend(owner: Axes | Figure, study: Study, names: Sequence[str]) -> None:
    handles = [Line2D([], [], **look(study, name)) for name in names]
    add_legend(owner, handles, names)


def label_rows(ax: Axes, names: Sequence[str]) -> None:
    """Name the rows 0, 1, … from the top down."""
    ticks = ax.set_yticks(range(len(names)))
    labels = [plain(tick.label1, name).get_text() for tick, name in zip(ticks, names, strict=True)]
    ax.set_yticklabels(labels)
    ax.set_ylim(len(names) - 0.4, -0.6)


def tidy(ax: Axes, xlabel: str, ylabel: str) -> None:
    ax.set(xlabel=xlabel, ylabel=ylabel, axisbelow=True)
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(color="#e8e8e8", linewidth=0.6)
