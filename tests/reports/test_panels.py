"""A panel puts its curves and ticks where matplotlib's own Axes would."""

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg

from metaopt.reports.charts import Chart, Curve
from metaopt.reports.panels import panel_grid
from metaopt.reports.style import numbered_style

X = np.geomspace(1, 1000, 60)


def red_pixels(figure):
    (canvas := FigureCanvasAgg(figure)).draw()
    red, green, _, _ = np.moveaxis(np.asarray(canvas.buffer_rgba()), 2, 0)
    return (red > 200) & (green < 100)


@pytest.mark.parametrize("is_log", [False, True])
def test_a_curve_lies_where_axes_draw_it(is_log):
    y, style = np.cos(np.log(X)), numbered_style(0, "agent") | {"color": "red", "markersize": 0}
    figure = panel_grid({"": Chart(X, [Curve("a", style, y)], "", is_log)}, 3)
    ours = red_pixels(figure)
    figure.artists[0].remove()
    figure.add_axes((0, 0, 1, 1), xscale="log" if is_log else "linear").plot(X, y, **style)
    theirs = red_pixels(figure)
    assert (ours & theirs).sum() > 0.85 * (ours | theirs).sum() > 0


@pytest.mark.parametrize(
    ("y", "labels"),
    [
        ([-8, 2], ["−8", "−6", "−4", "−2", "0", "2"]),
        ([2.15, 2.154], ["2.150", "2.151", "2.152", "2.153", "2.154"]),
        ([0, 0], ["−0.04", "−0.02", "0.00", "0.02", "0.04"]),
    ],
)
def test_ticks_say_their_values(y, labels):
    curve = Curve("a", numbered_style(0, "agent"), np.linspace(*y, len(X)))
    (panel,) = panel_grid({"": Chart(X, [curve], "")}, 3).artists
    assert [*panel.yticks.values()] == labels
    assert [*panel.yticks] == pytest.approx([float(each.replace("−", "-")) for each in labels])
    assert panel.xticks == {0: "1", 1: "10", 2: "100", 3: "1k"}


def test_a_narrow_range_gets_an_offset():
    curve = Curve("a", numbered_style(0, "agent"), np.linspace(2.15, 2.15004, len(X)))
    (panel,) = panel_grid({"": Chart(X, [curve], "")}, 3).artists
    assert (panel.offset, [*panel.yticks.values()]) == ("2.15000 + 1e−5 ×", [*"01234"])
