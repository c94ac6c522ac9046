"""Lays axes out on figures, and saves them. Margins are fixed: a layout engine takes seconds."""

import io
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from metaopt.reports.plots.style import plain
from metaopt.storage.files import write_whole

_DPI = 130
_PANEL_WIDTH, _PANEL_HEIGHT = 2.7, 2.1  # inches


@dataclass(frozen=True)
class Picture:
    """A saved figure."""

    name: str
    title: str
    caption: str
    png: bytes


def single(draw: Callable[[Axes], None], width: float = 7.0, height: float = 4.4) -> Figure:
    figure = Figure((width, height), dpi=_DPI)
    draw(figure.add_subplot())
    return figure


def grid(titles: Sequence[str], columns: int = 4) -> tuple[Figure, list[Axes]]:
    columns = min(columns, len(titles))
    rows, scale = math.ceil(len(titles) / columns), 1.0 if columns > 3 else 1.3
    figure = Figure((_PANEL_WIDTH * columns * scale, _PANEL_HEIGHT * rows * scale), dpi=_DPI)
    cells = figure.add_gridspec(
        rows, columns, left=0, right=1, bottom=0, top=1, wspace=0.22, hspace=0.36
    )
    axes = [figure.add_subplot(cells[k]) for k in range(len(titles))]
    for ax, title in zip(axes, titles, strict=True):
        plain(ax.set_title("", fontsize=10, y=1.0), title)
        ax.tick_params(labelsize=8)
    return figure, axes


def keep_outer_labels(axes: Sequence[Axes]) -> None:
    columns = sum(ax.get_position().y1 > 0.999 for ax in axes)
    for number, ax in enumerate(axes):
        if number % columns:
            ax.set_ylabel("")
        if number + columns < len(axes):
            ax.set_xlabel("")


def save(figure: Figure, folder: Path, name: str, title: str, caption: str) -> Picture:
    """Write `name`.png and `name`.pdf."""
    box = figure.get_tightbbox(FigureCanvasAgg(figure).get_renderer()).padded(0.08)
    files = {}
    for kind, metadata in (("png", {}), ("pdf", {"CreationDate": None})):
        buffer = io.BytesIO()
        figure.savefig(buffer, format=kind, dpi=_DPI, bbox_inches=box, metadata=metadata)
        files[kind] = buffer.getvalue()
        write_whole(folder / f"{name}.{kind}", files[kind])
    return Picture(name, title, caption, files["png"])
