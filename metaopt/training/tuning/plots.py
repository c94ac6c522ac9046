"""A tuning's lineage and schedules, as pictures."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from metaopt.reports import layout
from metaopt.reports.style import add_legend, label_axes, numbered_style
from metaopt.training.logs import LogRow
from metaopt.training.tuning.population import AgentPopulation

_MOST_NAMED = 16


@layout.default_style()
def save_plots(
    folder: Path, population: AgentPopulation, validations: Sequence[LogRow], best: int
) -> None:
    figure, ax = layout.single()
    _plot_lineage(ax, population, validations)
    layout.save(figure, folder, "lineage")
    figure, axes = layout.grid(list(population.space.ranges), 2)
    for ax, name in zip(axes, population.space.ranges, strict=True):
        _plot_schedules(ax, population, name, best)
    layout.keep_outer_labels(axes)
    handles, labels = _legend(population)
    add_legend(figure, handles, [label + " (best)" * (k == best) for k, label in enumerate(labels)])
    layout.save(figure, folder, "schedules")


def _plot_lineage(ax: Axes, population: AgentPopulation, validations: Sequence[LogRow]) -> None:
    """A member's line breaks off where it is replaced, and branches off its donor's."""
    events = {(event["round"], event["member"]): event for event in population.lineage}
    latest: dict[float, tuple[float, float]] = {}
    for row in validations:
        number, point = int(row["member"]), (row["steps"], row["fitness"])
        donor = events.get((row["round"] - 1, number), {}).get("donor")
        start = (donor["steps"], donor["fitness"]) if donor else latest.get(number, point)
        style = numbered_style(number, "")
        style["linestyle"] = "--" if donor else "-"
        ax.plot(*zip(start, point, strict=True), **style, markevery=[1])
        latest[number] = point
    for event in population.lineage:
        if event["failure"] and (before := event["before"])["fitness"] is not None:
            ax.plot(before["steps"], before["fitness"], "kx", markersize=10)
    label_axes(ax, "steps", "fitness")
    handles, labels = _legend(population)
    handles += [Line2D([], [], color="k", linestyle="--"), Line2D([], [], c="k", marker="x", lw=0)]
    add_legend(ax, handles, [*labels, "after a copy", "failed next"])


def _plot_schedules(ax: Axes, population: AgentPopulation, name: str, best: int) -> None:
    each = population.space.ranges[name]
    is_text = not isinstance(each.points[0], int | float) or isinstance(each.points[0], bool)
    for number, member in enumerate(population.members):
        values = [entry["values"][name] for entry in [*member.schedule, member.schedule[-1]]]
        steps = [*(entry["steps"] for entry in member.schedule), member.steps]
        style = numbered_style(number, "agent" if number == best else "")
        ax.step(steps, list(map(str, values)) if is_text else values, where="post", **style)
    if each.scale == "log":
        ax.set_yscale("log")
    label_axes(ax, "steps", "")


def _legend(population: AgentPopulation) -> tuple[list[Line2D], list[str]]:
    numbers = range(min(len(population.members), _MOST_NAMED))
    handles = [Line2D([], [], **numbered_style(k, "")) for k in numbers]
    return handles, [f"member {k}" for k in numbers]
