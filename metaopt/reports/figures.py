"""The figures of a report and of a league: which plots they hold, and their captions."""

import base64
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from matplotlib.figure import Figure

from metaopt.files.folders import slug, write_whole
from metaopt.objectives.suites import split_label
from metaopt.reports import behaviour, charts, layout, performance
from metaopt.reports.panels import panel_grid
from metaopt.reports.style import add_method_legend, row_places, set_literal_text
from metaopt.reports.table_formats import latex_figures
from metaopt.results.aligned import AlignedResults
from metaopt.results.elo import Rating

_PANELS_PER_PAGE, _MOST_SEEDS_SHOWN, _MOST_AGENTS, _MOST_POPULATIONS = 24, 6, 4, 4
# Each group's last function.
_GROUPS = {
    "bbob": {"separable": 5, "moderate": 9, "ill-conditioned": 14, "multimodal": 19,
             "weak structure": 24},
    "bbob-noisy": {"moderate noise": 106, "severe noise": 121, "multimodal": 130},
    "bbob-constrained": {"separable": 18, "ill-conditioned": 42, "multimodal": 54},
    "cec2021": {"unimodal": 1, "basic": 4, "hybrid": 7, "composition": 10},
    "cec2022": {"unimodal": 1, "basic": 5, "hybrid": 8, "composition": 12},
}  # fmt: skip
_GROUPS |= dict.fromkeys(["bbob-mixint", "bbob-largescale"], _GROUPS["bbob"])
_BAND = "with a 95% band that is cut to the range of all runs shown."


class _Progress(NamedTuple):
    """A plot against evaluations, which is drawn overall and in panels."""

    name: str
    chart: charts.ChartMaker
    title: str
    caption: str
    without_optimum: str  # what the caption adds then
    has_panel_per_function: bool = True
    needs_optimum: bool = False


_PROGRESS = (
    _Progress(
        "log-error", charts.log_error_chart, "Log error", f"The mean, {_BAND}",
        "it shows the rank among all runs' final values",
    ),
    _Progress(
        "descent", charts.descent_chart, "Normalised descent",
        f"The mean of 1 − best error ÷ the error of the first point, {_BAND}",
        "errors count from the best value seen",
    ),
    _Progress(
        "ecdf", charts.ecdf_chart, "Runtime distribution",
        "The share of pairs of a run and a target reached, for 51 targets from 1e2 to 1e-8.",
        "they are quantiles of all runs' final values", has_panel_per_function=False,
    ),
    _Progress(
        "runtimes", charts.restarts_chart, "Runtime distribution with simulated restarts",
        "A run that misses a target is followed by others on the same function, drawn at random, "
        "until one reaches it. A cross marks the method's budget, and all beyond it is simulated.",
        "the function is left out", has_panel_per_function=False, needs_optimum=True,
    ),
)  # fmt: skip


class ReportFigure(NamedTuple):
    section: str
    name: str  # of its files
    title: str
    caption: str
    figure: Figure


@layout.default_style()
def write_figures(aligned: AlignedResults, folder: Path) -> dict[str, list[dict[str, str]]]:
    """Save each as PNG and PDF. Returns what the page shows of them, by section."""
    sections, captions = defaultdict(list), {}
    for each in draw_figures(aligned):
        png = base64.b64encode(layout.save(each.figure, folder, each.name)).decode()
        sections[each.section].append({"title": each.title, "caption": each.caption, "png": png})
        captions[each.name] = f"{each.title}. {each.caption}"
    write_whole(folder / "all.tex", latex_figures(captions))
    return sections


@layout.default_style()
def write_league_figures(ratings: Sequence[Rating], folder: Path) -> None:
    figure, ax = layout.single(height=1.2 + 0.25 * len(ratings))
    performance.plot_ratings(ax, ratings)
    layout.save(figure, folder, "ratings")
    if any(each.training for each in ratings):
        figure, ax = layout.single()
        performance.plot_rating_over_time(ax, ratings)
        layout.save(figure, folder, "rating-over-time")


def draw_figures(aligned: AlignedResults) -> Iterator[ReportFigure]:
    """One at a time, and only those that the results allow."""
    for kind in _PROGRESS if aligned.shown_with_curves else ():
        if not (kind.needs_optimum and aligned.best_seen.all()):
            yield from _progress(aligned, kind)
    yield from _finals(aligned)
    yield from _agents(aligned)
    yield from _populations(aligned)


def _left_out(aligned: AlignedResults, drawn: Sequence[str], needs_curves: bool = False) -> str:
    """The end of a caption, which names every method that its figure lacks."""
    rest = [name for name in aligned.ranked(aligned.shown) if name not in drawn]
    bare = [name for name in rest if needs_curves and not aligned.has_curves(name)]
    reasons = {
        "to keep it readable": [name for name in rest if name not in bare],
        "for lack of curves": bare + aligned.uncut,
    }
    text = "".join(f" Left out {why}: {', '.join(who)}." for why, who in reasons.items() if who)
    has_more = len(aligned.groups) > len(aligned.shown)
    return text + " Of the controls, only the best of each kind is shown, and once." * has_more


def _progress(aligned: AlignedResults, kind: _Progress) -> Iterator[ReportFigure]:
    caption, names = kind.caption, [name for name in aligned.featured if aligned.has_curves(name)]
    if aligned.is_ranked:
        caption += f" Where an optimum is unknown, {kind.without_optimum}."
    caption += _left_out(aligned, names, needs_curves=True)
    figure, ax = layout.single()
    performance.plot_chart(ax, kind.chart, aligned, names)
    yield ReportFigure("Overall", kind.name, kind.title, caption, figure)

    splits = {}  # each with its panels' functions, by their titles
    groups = _function_groups(aligned.with_optimum if kind.needs_optimum else aligned)
    if 1 < len(groups) < len(aligned.functions) + kind.needs_optimum:
        splits["group"] = groups
    if len(aligned.functions) > 1 and kind.has_panel_per_function:
        splits["function"] = {name: [name] for name in aligned.functions}
    for split, panels in splits.items():
        for page, start in enumerate(range(0, len(panels), _PANELS_PER_PAGE), 1):
            titles = list(panels)[start : start + _PANELS_PER_PAGE]
            drawn = {title: kind.chart(aligned, names, panels[title]) for title in titles}
            figure = panel_grid(drawn, 4 if len(titles) > 6 else 3)
            add_method_legend(figure, aligned, aligned.ranked(names))
            name = f"{kind.name}-by-{split}" + f"-{page}" * (page > 1)
            yield ReportFigure(f"By {split}", name, f"{kind.title} by {split}", caption, figure)


def _function_groups(aligned: AlignedResults) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for name, cases in aligned.functions.items():
        suite, function, dim = aligned.cases[["suite", "function", "dim"]][cases[0]].tolist()
        lasts = _GROUPS.get(split_label(suite)[0], {})
        group = next((group for group, last in lasts.items() if function <= last), "")
        groups[f"{suite} {group}, {dim}-D".replace(" ,", ",")].append(name)
    return groups


def _finals(aligned: AlignedResults) -> Iterator[ReportFigure]:
    count, rows = len(aligned.shown), row_places(aligned.shown)[-1] + 1
    figure, ax = layout.single(7, 1 + 0.3 * rows)
    performance.plot_final_errors(ax, aligned)
    caption = "Quartiles and extremes of all runs. The marker is the score."
    caption += (left_out := _left_out(aligned, aligned.shown))
    title = "Final ranks" if aligned.is_ranked else "Final errors"
    yield ReportFigure("Overall", "final-errors", title, caption, figure)
    if count > 1 and len(aligned.functions) > 1:
        figure, ax = layout.single(6, 1.2 + 0.18 * rows)
        performance.plot_critical_difference(ax, aligned)
        caption = "A bar joins methods whose mean ranks Nemenyi's test cannot tell apart at 5%."
        caption += left_out
        yield ReportFigure("Overall", "critical-difference", "Critical difference", caption, figure)


def _agents(aligned: AlignedResults) -> Iterator[ReportFigure]:
    traces = aligned.results.traces
    agents = aligned.with_role("agent")
    drawn = aligned.ranked(agents)[:_MOST_AGENTS]
    others = [name for name in agents if name not in drawn]
    for number, agent in (pair for pair in enumerate(agents, 1) if pair[1] in drawn):
        for key, plot, name, caption in (
            ("shares", behaviour.plot_action_shares, "actions", "Among the runs still going."),
            ("embedding", behaviour.plot_embedding, "states",
             "The policy's last hidden layer on sampled test states, coloured by action."),
        ):  # fmt: skip
            members = [m for m in aligned.groups[agent].members if key in traces.get(m, {})]
            if rest := [*members[_MOST_SEEDS_SHOWN:], *others * (agent == drawn[-1])]:
                caption += f" No such figure shows {', '.join(rest)}."
            if members := members[:_MOST_SEEDS_SHOWN]:
                figure, axes = layout.grid(members, 3, 1.9 if len(members) == 1 else 1.35)
                for k, (ax, member) in enumerate(zip(axes, members, strict=True)):
                    plot(ax, aligned, member, legend=k == min(3, len(members)) - 1)
                layout.keep_outer_labels(axes)
                file = f"{name}-{slug(number, agent)}"
                yield ReportFigure("Behaviour", file, f"The {name} of {agent}", caption, figure)
    logged = [a for a in agents if "score" in traces.get(aligned.groups[a].members[0], {})]
    if names := [name for name in logged if name in aligned.featured]:
        figure, axes = layout.grid(["validation", "training"], 2, 1.6)
        behaviour.plot_training(axes[0], aligned, names, legend=False)
        behaviour.plot_training(axes[1], aligned, names, measure="mean_return")
        rest = [name for name in agents if name not in names]
        caption = "A line per training seed." + f" Left out: {', '.join(rest)}." * bool(rest)
        yield ReportFigure("Behaviour", "training", "Training", caption, figure)


def _populations(aligned: AlignedResults) -> Iterator[ReportFigure]:
    names = aligned.with_role("agent")[:2] + aligned.with_role("baseline")
    traces = {n: aligned.results.traces.get(aligned.groups[n].members[0], {}) for n in names}
    if not (names := [name for name in names if "snapshots" in traces[name]][:_MOST_POPULATIONS]):
        return
    first = traces[names[0]]
    moments = len(first["snapshots"])
    figure, axes = layout.grid([""] * (moments * len(names)), moments, 0.8, square=True)
    for k, ax in enumerate(axes):
        row, moment = divmod(k, moments)
        behaviour.plot_population(ax, aligned, names[row], snapshot=moment)
        if moment == 0:
            set_literal_text(ax.set_ylabel(""), aligned.groups[names[row]].members[0], longest=24)
    caption = (
        f"The last {first['snapshots'].shape[1]} points evaluated in one extra run on "
        f"{first['showcase']}, which no statistic counts. Rings are the snapshot before, and the "
        "cross is the lowest point of the contour grid."
    )
    if rest := [name for name in aligned.listed if name not in names]:
        caption += f" Left out: {', '.join(rest)}."
    yield ReportFigure("Behaviour", "population", "Populations in 2-D", caption, figure)
