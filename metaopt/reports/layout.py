"""Lays axes out on figures, and saves them. Margins are fixed: a layout engine takes seconds."""

import contextlib
import io
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import matplotlib as mpl
import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.gridspec import GridSpec
from matplotlib.transforms import Bbox

from metaopt.files.folders import write_whole
from metaopt.reports.style import set_literal_text

_DPI = 130
_PANEL_WIDTH, _PANEL_HEIGHT = 2.7, 2.1  # inches
_FORMATS: dict[str, dict[str, Any]] = {
    "png": {"pil_kwargs": {"compress_level": 3}},  # twice as quick as the default
    "pdf": {"metadata": {"CreationDate": None}},
}


@contextlib.contextmanager
def default_style() -> Iterator[None]:
    """Draw and save within this: a user's TeX, layout engine or dark style would break it.

    Their choice of font type stays, since publishers prescribe it.
    """
    changes = {"pdf.fonttype": mpl.rcParams["pdf.fonttype"], "pdf.compression": 2}
    with matplotlib.style.context(["default", changes]):
        yield


def single(width: float = 7.0, height: float = 4.4) -> tuple[Figure, Axes]:
    figure = Figure((width, height), dpi=_DPI)
    return figure, figure.add_subplot()


def cells(
    count: int, columns: int, scale: float | None = None, square: bool = False
) -> tuple[Figure, GridSpec]:
    columns = min(columns, count)
    rows, scale = math.ceil(count / columns), scale or (1.0 if columns > 3 else 1.3)
    width, height = _PANEL_WIDTH * scale, (_PANEL_WIDTH if square else _PANEL_HEIGHT) * scale
    figure = Figure((width * columns, height * rows), dpi=_DPI)
    return figure, figure.add_gridspec(
        rows,
        columns,
        left=0,
        right=1,
        bottom=0,
        top=1,
        wspace=0.06 if square else 0.22,
        hspace=0.14 if square else 0.36,
    )


def grid(
    titles: Sequence[str], columns: int, scale: float | None = None, square: bool = False
) -> tuple[Figure, list[Axes]]:
    figure, places = cells(len(titles), columns, scale, square)
    axes = [figure.add_subplot(places[k]) for k in range(len(titles))]
    for ax, title in zip(axes, titles, strict=True):
        set_literal_text(ax.set_title("", fontsize=10, y=1.0), title)
        ax.tick_params(labelsize=8)
    return figure, axes


def keep_outer_labels(axes: Sequence[Axes]) -> None:
    columns = sum(ax.get_position().y1 > 0.999 for ax in axes)
    labels = [ax.get_ylabel() for ax in axes]
    for number, ax in enumerate(axes):
        if number % columns and labels[number] == labels[number - 1]:
            ax.set_ylabel("")
        if number + columns < len(axes):
            ax.set_xlabel("")


def _extent(figure: Figure) -> Bbox:
    """In inches. Measuring is as slow as drawing, so it skips what cannot reach the edge."""
    renderer = FigureCanvasAgg(figure).get_renderer()
    boxes = [each.get_window_extent(renderer) for each in (*figure.legends, *figure.artists)]
    for ax in figure.axes:
        place = ax.get_subplotspec()
        is_inner = place and not (
            place.is_first_col() or place.is_first_row() or place.is_last_row()
        )
        sticking_out = [*ax.texts, *ax.child_axes, *filter(None, [ax.get_legend()])]
        if sticking_out or not is_inner:
            boxes += filter(None, [ax.get_tightbbox(renderer, bbox_extra_artists=sticking_out)])
    return Bbox.union(boxes).transformed(figure.dpi_scale_trans.inverted()).padded(0.12)


def save(figure: Figure, folder: Path, name: str) -> bytes:
    """Write `name`.png and `name`.pdf, and return the former."""
    box = _extent(figure)
    files = {}
    for kind, options in _FORMATS.items():
        buffer = io.BytesIO()
        figure.savefig(buffer, format=kind, dpi=_DPI, bbox_inches=box, **options)
        files[kind] = buffer.getvalue()
        write_whole(folder / f"{name}.{kind}", files[kind])
    return files["png"]
