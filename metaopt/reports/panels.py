"""Small charts in a grid, drawn straight onto a figure.

A report has dozens of them, and matplotlib's Axes, with an object for every tick, line and band,
would be much of the report's time.
"""

import functools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.backend_bases import RendererBase
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.markers import MarkerStyle
from matplotlib.path import Path
from matplotlib.text import Text
from matplotlib.textpath import TextPath
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import (
    Bbox,
    BboxTransformTo,
    IdentityTransform,
    ScaledTranslation,
    TransformedBbox,
)

from metaopt.kernels.arrays import Floats
from metaopt.reports import layout
from metaopt.reports.charts import CROSS_SIZE, MARKER_GAP, TICK_STEPS, Chart, Curve, first_marker
from metaopt.reports.style import GRID_COLOUR, set_literal_text

_MARGIN, _MOST_DECADES, _MOST_DECIMALS = 0.05, 6, 3
_TICK, _LABEL, _DIGIT = 3.5, 7.0, 5.1  # in points: a tick's length, its label's distance, a digit
_RESOLUTION = 1.5  # points along the x axis, within which a curve has one corner


def panel_grid(charts: Mapping[str, Chart], columns: int) -> Figure:
    """`charts` are by their titles. Only the outer panels name their axes."""
    figure, cells = layout.cells(len(charts), columns)
    ylabels, columns = [chart.ylabel for chart in charts.values()], cells.ncols
    for k, (title, chart) in enumerate(charts.items()):
        panel = Panel(chart, TransformedBbox(cells[k].get_position(figure), figure.transFigure))
        figure.add_artist(panel)
        set_literal_text(panel.label(0.5, 1, 0, 6, ha="center"), title)
        if panel.offset:
            panel.label(0, 1, 3, 0, text=panel.offset, fontsize=8, va="top")
        if k % columns == 0 or ylabels[k] != ylabels[k - 1]:
            gap = panel.ytick_width + 4
            panel.label(0, 0.5, -gap, 0, text=chart.ylabel, rotation=90, ha="right", va="center")
        if k + columns >= len(charts):
            panel.label(0.5, 0, 0, -20, text=chart.xlabel, ha="center", va="top")
    return figure


class Panel(Artist):
    def __init__(self, chart: Chart, box: TransformedBbox) -> None:
        super().__init__()
        self._chart, self._box, self._labels = chart, box, list[Text]()
        self._x = np.log10(chart.x) if chart.is_log else chart.x
        xlim, ylim = _limits(self._x), chart.ylim or _limits([each.y for each in chart.curves])
        self._limits = np.array([xlim, ylim]).T
        spell = chart.xformatter
        if chart.is_log:
            decades = range(math.ceil(xlim[0]), math.floor(xlim[1]) + 1)
            stride = 1 + len(decades) // (_MOST_DECADES + 1)
            self.xticks = {float(k): spell(10.0**k) for k in decades[::stride]}
        else:
            self.xticks = {x: spell(x) for x in _ticks(xlim, 4, integer=True)}
        ticks = _ticks(ylim, 6)
        decimals = max(0, -math.floor(math.log10(ticks[1] - ticks[0]) + 0.01))
        self.yticks, self.offset = {y: _number(y, decimals) for y in ticks}, ""
        if decimals > _MOST_DECIMALS:
            self.offset = f"{_number(ticks[0], decimals)} + 1e−{decimals} ×"
            self.yticks = {y: _number((y - ticks[0]) * 10**decimals, 0) for y in ticks}

    @property
    def ytick_width(self) -> float:
        """In points, from the axis to the far end of the widest label."""
        return _LABEL + _DIGIT * max(map(len, self.yticks.values()))

    def label(self, x: float, y: float, right: float, up: float, **style: Any) -> Text:
        """At a place in the panel, from 0 to 1, and so many points from there."""
        figure: Any = self.figure
        shift = ScaledTranslation(right / 72, up / 72, figure.dpi_scale_trans)
        place = BboxTransformTo(self._box) + shift
        self._labels.append(Text(x, y, figure=figure, transform=place, **style))
        return self._labels[-1]

    def get_window_extent(self, renderer: RendererBase | None = None) -> Bbox:
        figure: Any = self.figure
        room = np.array([[-self.ytick_width, -18], [2 * _DIGIT, 0]]) * figure.dpi / 72
        labels = [label.get_window_extent(renderer) for label in self._labels]
        return Bbox.union([Bbox(self._box.get_points() + room), *labels])

    def draw(self, renderer: RendererBase) -> None:
        (left, bottom), (right, top) = self._box.get_points()
        point = float(np.asarray(renderer.points_to_pixels(1.0)))
        xs, ys = self._pixels([*self.xticks], 0), self._pixels([*self.yticks], 1)
        grid = [[(x, bottom), (x, top)] for x in xs] + [[(left, y), (right, y)] for y in ys]
        frame = [[(left, top), (left, bottom)], [(left, bottom), (right, bottom)]]
        frame += [[(x, bottom), (x, bottom - _TICK * point)] for x in xs]
        frame += [[(left, y), (left - _TICK * point, y)] for y in ys]
        _paint(renderer, _segments(grid), GRID_COLOUR, 0.6)
        x = self._pixels(self._x, 0)
        shown = np.diff(x // (_RESOLUTION * point), append=np.inf) > 0
        shown[0] = True
        x = x[shown]
        for curve in self._chart.curves:
            if curve.band is not None:
                low, high = self._pixels(curve.band[:, shown], 1)
                edge = Path(np.column_stack([np.append(x, x[::-1]), np.append(low, high[::-1])]))
                fill = to_rgba(curve.style["color"], self._chart.band_opacity)
                _paint(renderer, edge, fill, 0, fill=fill, clip=self._box)
        for number, curve in sorted(
            enumerate(self._chart.curves), key=lambda p: p[1].style["zorder"]
        ):
            self._draw_curve(
                renderer, np.column_stack([x, self._pixels(curve.y[shown], 1)]), curve, number
            )
        _paint(renderer, _segments(frame), "black", 0.8)

        names = [
            _placed(name, (x, bottom - _LABEL * point), (0.5, 1), point)
            for x, name in zip(xs, self.xticks.values(), strict=True)
        ] + [
            _placed(name, (left - _LABEL * point, y), (1, 0.5), point)
            for y, name in zip(ys, self.yticks.values(), strict=True)
        ]
        _paint(renderer, Path.make_compound_path(*names), "black", 0, fill=to_rgba("black"))
        for label in self._labels:
            label.draw(renderer)

    def _draw_curve(
        self, renderer: RendererBase, points: Floats, curve: Curve, number: int
    ) -> None:
        style = curve.style
        colour, width = style["color"], style["linewidth"]
        dashes = [3.7 * width, 1.6 * width] if style["linestyle"] == "--" else None
        _paint(renderer, Path(points), colour, width, dashes=dashes)
        along = np.append(0, np.hypot(*np.diff(points, axis=0).T).cumsum())
        along /= math.hypot(*self._box.size)
        places = points[along.searchsorted(np.arange(first_marker(number), along[-1], MARKER_GAP))]
        places = places if len(places) else points[-1:]
        shape = _marker(style["marker"])
        corners = np.asarray(shape.vertices) * renderer.points_to_pixels(style["markersize"])
        markers = (places[:, None] + corners).reshape(-1, 2)
        codes = np.tile(np.asarray(shape.codes), len(places))
        _paint(renderer, Path(markers, codes), colour, 1, fill=to_rgba(colour))
        if curve.cross:
            at = self._pixels(math.log10(curve.cross[0]), 0), self._pixels(curve.cross[1], 1)
            arms = np.array([[(-1, -1), (1, 1)], [(-1, 1), (1, -1)]]) * CROSS_SIZE / 3
            _paint(renderer, _segments(at + arms * renderer.points_to_pixels(1.0)), colour, 1.5)

    def _pixels(self, values: Any, axis: int) -> Floats:
        (low, high), (start, end) = self._limits[:, axis], self._box.get_points()[:, axis]
        return start + (np.asarray(values) - low) * ((end - start) / (high - low))


def _number(value: float, decimals: int) -> str:
    return f"{value:z.{decimals}f}".replace("-", "−")


def _limits(values: Any) -> tuple[float, float]:
    low, high = float(np.min(values)), float(np.max(values))
    is_level = high - low <= 1e-6 * max(abs(low), abs(high), 1)
    margin = _MARGIN * (max(abs(low), 1) if is_level else high - low)
    return low - margin, high + margin


def _ticks(limits: tuple[float, float], most: int, integer: bool = False) -> list[float]:
    ticks = MaxNLocator(most, steps=TICK_STEPS, integer=integer).tick_values(*limits)
    return [float(each) for each in ticks if limits[0] <= each <= limits[1]]


def _segments(pairs: Any) -> Path:
    return Path(np.reshape(pairs, (-1, 2)), np.tile([Path.MOVETO, Path.LINETO], len(pairs)))


@functools.cache
def _marker(name: str) -> Path:
    marker = MarkerStyle(name)
    return marker.get_path().transformed(marker.get_transform())


@functools.lru_cache(maxsize=512)
def _outline(number: str) -> Path:
    return TextPath((0, 0), number, size=8)


def _placed(
    number: str, at: tuple[float, float], anchor: tuple[float, float], point: float
) -> Path:
    """A tick's label as an outline, which spares laying the same text out again and again."""
    outline = _outline(number)
    corners = np.asarray(outline.vertices)
    return Path((corners - corners.max(axis=0) * anchor) * point + at, outline.codes)


def _paint(
    renderer: RendererBase,
    path: Path,
    colour: Any,
    width: float,
    fill: Any = None,
    dashes: list[float] | None = None,
    clip: Any = None,
) -> None:
    pen = renderer.new_gc()
    pen.set_foreground(colour)
    pen.set_linewidth(width)
    pen.set_dashes(0, dashes)
    pen.set_clip_rectangle(clip)
    rounded = Path(np.round(np.asarray(path.vertices), 2), path.codes)  # shortens a PDF
    renderer.draw_path(pen, rounded, IdentityTransform(), fill)
    pen.restore()
