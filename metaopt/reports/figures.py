"""The figures of a report."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

from matplotlib.figure import Figure

from metaopt.evaluation.study import Study
from metaopt.objectives.suites import split_label
from metaopt.reports import plots, sheets
from metaopt.reports.plots.plain_text import plain
from metaopt.reports.plots.style import add_method_legend

_PANELS_PER_PAGE, _MOST_SEEDS_SHOWN, _MOST_POPULATIONS = 24, 6, 4
# Each group's last function.
_GROUPS = {
    "bbob": {"separable": 5, "moderate": 9, "ill-conditioned": 14, "multimodal": 19,
             "weak structure": 24},
    "cec2021": {"unimodal": 1, "basic": 4, "hybrid": 7, "composition": 10},
    "cec2022": {"unimodal": 1, "basic": 5, "hybrid": 8, "composition": 12},
}  # fmt: skip
_BAND = "with a 95% band that is cut to the range of all runs shown."
_PROGRESS: dict[str, tuple[Callable[..., None], str, str]] = {
    "log-error": (plots.plot_log_error, "Log error", f"The mean, {_BAND}"),
    "descent": (
        plots.plot_descent,
        "Normalised descent",
        f"The mean of 1 − best error ÷ the error of the first point, {_BAND}",
    ),
    "ecdf": (
        plots.plot_ecdf,
        "Runtime distribution",
        "The share of pairs of a run and a target reached, for 51 targets from 1e2 to 1e-8.",
    ),
}

_WITHOUT_OPTIMUM = {
    "log-error": " Where an optimum is unknown, it shows the rank among all runs' final values.",
    "descent": " Where an optimum is unknown, errors count from the best value seen.",
    "ecdf": " Where an optimum is unknown, they are quantiles of all runs' final values.",
}


class Sheet(NamedTuple):
    section: str
    name: str  # of its files
    title: str
    caption: str
    figure: Figure


def function_groups(study: Study) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for name, cases in study.functions.items():
        suite, function, dim = study.cases[["suite", "function", "dim"]][cases[0]].tolist()
        lasts = _GROUPS.get(split_label(suite)[0], {})
        group = next((group for group, last in lasts.items() if function <= last), "")
        groups[f"{suite} {group}, {dim}-D".replace(" ,", ",")].append(name)
    return groups


def _panels(
    study: Study, kind: str, split: str, panels: Mapping[str, list[str]], names: list[str]
) -> Iterator[Sheet]:
    plot, title, caption = _PROGRESS[kind]
    caption += _WITHOUT_OPTIMUM[kind] * study.is_ranked
    for page, start in enumerate(range(0, len(panels), _PANELS_PER_PAGE), 1):
        titles = list(panels)[start : start + _PANELS_PER_PAGE]
        figure, axes = sheets.grid(titles, 4 if len(titles) > 6 else 3)
        for ax, panel in zip(axes, titles, strict=True):
            plot(ax, study, names, panels[panel], legend=False)
        sheets.keep_outer_labels(axes)
        add_method_legend(figure, study, study.ranked(names))
        name = f"{kind}-by-{split}" + f"-{page}" * (page > 1)
        yield Sheet(f"By {split}", name, f"{title} by {split}", caption, figure)


def _progress(study: Study) -> Iterator[Sheet]:
    if not (names := study.shown_with_curves):
        return
    groups = function_groups(study)
    for kind, (plot, title, caption) in _PROGRESS.items():
        caption += _WITHOUT_OPTIMUM[kind] * study.is_ranked
        yield Sheet("Overall", kind, title, caption, sheets.single(partial(plot, results=study)))
        if 1 < len(groups) < len(study.functions):
            yield from _panels(study, kind, "group", groups, names)
        if len(study.functions) > 1 and kind != "ecdf":
            yield from _panels(study, kind, "function", {f: [f] for f in study.functions}, names)


def _finals(study: Study) -> Iterator[Sheet]:
    count = len(study.shown)
    figure = sheets.single(partial(plots.plot_final_errors, results=study), 7, 1 + 0.3 * count)
    caption = "Quartiles and extremes of all runs. The marker is the score."
    title = "Final ranks" if study.is_ranked else "Final errors"
    yield Sheet("Overall", "final-errors", title, caption, figure)
    if count > 1 and len(study.functions) > 1:
        draw = partial(plots.plot_critical_difference, results=study)
        caption = "A bar joins methods whose mean ranks Nemenyi's test cannot tell apart at 5%."
        figure = sheets.single(draw, 6, 1.2 + 0.18 * count)
        yield Sheet("Overall", "critical-difference", "Critical difference", caption, figure)


def _agents(study: Study) -> Iterator[Sheet]:
    traces = study.results.traces
    for number, agent in enumerate(study.named("agent"), 1):
        for key, plot, name, caption in (
            ("shares", plots.plot_action_shares, "actions", "Among the runs still going."),
            ("embedding", plots.plot_embedding, "states",
             "The policy's last hidden layer on sampled test states, coloured by action."),
        ):  # fmt: skip
            members = [
                each for each in study.entrants[agent].members if key in traces.get(each, {})
            ]
            if members := members[:_MOST_SEEDS_SHOWN]:
                figure, axes = sheets.grid(members, 3, 1.9 if len(members) == 1 else 1.35)
                for k, (ax, member) in enumerate(zip(axes, members, strict=True)):
                    plot(ax, study, member, legend=k == min(3, len(members)) - 1)
                sheets.keep_outer_labels(axes)
                file = f"{name}-{sheets.slug(number, agent)}"
                yield Sheet("Behaviour", file, f"The {name} of {agent}", caption, figure)
    if any("score" in trace for trace in traces.values()):
        figure, axes = sheets.grid(["validation", "training"], 2, 1.6)
        plots.plot_training(axes[0], study, legend=False)
        plots.plot_training(axes[1], study, measure="mean_return")
        yield Sheet("Behaviour", "training", "Training", "A line per training seed.", figure)


def _populations(study: Study) -> Iterator[Sheet]:
    names = study.named("agent")[:2] + study.named("baseline")
    traces = {n: study.results.traces.get(study.entrants[n].members[0], {}) for n in names}
    if not (names := [name for name in names if "snapshots" in traces[name]][:_MOST_POPULATIONS]):
        return
    first = traces[names[0]]
    moments = len(first["snapshots"])
    figure, axes = sheets.grid([""] * (moments * len(names)), moments, 0.8, square=True)
    for k, ax in enumerate(axes):
        plots.plot_population(ax, study, names[k // moments], snapshot=k % moments)
        if k % moments == 0:
            plain(ax.set_ylabel(""), study.entrants[names[k // moments]].members[0], longest=24)
    caption = (
        f"The last {first['snapshots'].shape[1]} points evaluated in one extra run on "
        f"{first['showcase']}, which no statistic counts. Rings are the snapshot before, and the "
        "cross is the lowest point of the contour grid."
    )
    yield Sheet("Behaviour", "population", "Populations in 2-D", caption, figure)


def draw_figures(study: Study) -> Iterator[Sheet]:
    """One at a time, and only those that the results allow."""
    for part in (_progress, _finals, _agents, _populations):
        yield from part(study)
