"""A league's ratings."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from metaopt.evaluation.league import Rating
from metaopt.reports.plots.style import add_legend, label_rows, numbered_look, tidy


def _looks(ratings: Sequence[Rating]) -> dict[str, dict]:
    """A training's checkpoints share one look."""
    families = sorted({(not each.training, each.training or each.method) for each in ratings})
    return {
        name: numbered_look(number, "baseline" if is_alone else "agent")
        for number, (is_alone, name) in enumerate(families)
    }


def plot_ratings(ax: Axes, ratings: Sequence[Rating]) -> None:
    """Each player's rating and its 95% interval."""
    looks = _looks(ratings)
    for row, each in enumerate(ratings):
        style = looks[each.training or each.method]
        ax.hlines(row, each.low, each.high, color=style["color"], linewidth=2)
        ax.plot(each.rating, row, **style)
    label_rows(ax, [each.method for each in ratings])
    tidy(ax, "Elo rating", "")


def plot_rating_over_time(ax: Axes, ratings: Sequence[Rating]) -> None:
    """A line through each training's checkpoints, and a level for every other player."""
    looks, families = _looks(ratings), defaultdict(list)
    for each in ratings:
        families[each.training or each.method].append(each)
    span = [0.0, max((each.seconds or 0.0 for each in ratings if each.training), default=1.0)]
    for name, players in families.items():
        players.sort(key=lambda each: each.steps or 0)
        seconds = [each.seconds or 0.0 for each in players] if players[0].training else span
        figures = np.resize([(p.rating, p.low, p.high) for p in players], (len(seconds), 3)).T
        ax.plot(seconds, figures[0], **looks[name])
        ax.fill_between(seconds, *figures[1:], color=looks[name]["color"], alpha=0.12, lw=0)
    tidy(ax, "training time (s)", "Elo rating")
    add_legend(ax, [Line2D([], [], **looks[name]) for name in families], list(families))
