"""Each method's colour and marker, legends, and labels that show users' names as typed."""

import functools
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import font_manager
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.text import Text

from metaopt.kernels.arrays import Floats
from metaopt.results.aligned import AlignedResults
from metaopt.solvers.method import CONTROLS

# Okabe and Ito's colours, then others chosen to stay apart under simulated colour blindness.
COLOURS = (
    "#D55E00", "#0072B2", "#009E73", "#E69F00", "#CC79A7", "#56B4E9", "#000000", "#663322",
    "#223366", "#AACC88", "#0000DD", "#994411", "#885577", "#9977FF", "#55DDFF", "#AA6644",
)  # fmt: skip
MARKERS = "osD^vP<X>ph"
GRID_COLOUR = "#e8e8e8"
_BASE_FONT = "DejaVu Sans"
_LONGEST_LABEL, _MOST_LINES = 44, 3


def method_style(aligned: AlignedResults, name: str, **changes: Any) -> dict[str, Any]:
    """Keywords for a method's line, the same in every plot of these results."""
    role = aligned.groups[name].role
    return (
        numbered_style([*aligned.featured, *aligned.shown, *aligned.groups].index(name), role)
        | changes
    )


def numbered_style(number: int, role: str) -> dict[str, Any]:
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
        set_literal_text(text, label)


def add_method_legend(owner: Axes | Figure, aligned: AlignedResults, names: Sequence[str]) -> None:
    handles = [Line2D([], [], **method_style(aligned, name)) for name in names]
    add_legend(owner, handles, names)


def row_places(names: Sequence[str], longest: int = _LONGEST_LABEL) -> Floats:
    """The middle of each name's row: 0, 1, …, but with more room for a name of several lines."""
    heights = np.array([max(1.0, 0.8 * len(_lines(name, longest))) for name in names])
    return heights.cumsum() - heights / 2 - 0.5


def label_rows(ax: Axes, names: Sequence[str]) -> None:
    """Name the rows from the top down."""
    ticks = ax.set_yticks(places := row_places(names))
    labels = [
        set_literal_text(tick.label1, name).get_text()
        for tick, name in zip(ticks, names, strict=True)
    ]
    ax.set_yticklabels(labels)
    ax.set_ylim(places[-1] + 0.6, -0.6)


def label_axes(ax: Axes, xlabel: str, ylabel: str) -> None:
    ax.set(xlabel=xlabel, ylabel=ylabel, axisbelow=True)
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(color=GRID_COLOUR, linewidth=0.6)


def set_literal_text(text: Text, words: str, longest: int = _LONGEST_LABEL) -> Text:
    """Show `words` as typed: no maths, and a code point where no installed font has the glyph."""
    words = "\n".join(_lines(words, longest))
    families = {letter: _family_with(letter) for letter in words if not letter.isascii()}
    if families:
        text.set_fontfamily(list(dict.fromkeys([_BASE_FONT, *filter(None, families.values())])))
    text.set_text("".join(c if families.get(c, True) else f"<U+{ord(c):04X}>" for c in words))
    text.set_parse_math(False)
    text.set_usetex(False)
    return text


def _lines(words: str, longest: int) -> list[str]:
    words = _shortened(" ".join(words.split()), _MOST_LINES * longest)
    # A long list of parameters is wrapped: two labels may differ only in its middle.
    lines = re.findall(rf".{{1,{longest}}}(?:,|$)|.{{1,{longest}}} |.+", words)
    return [_shortened(line.strip(), longest + 1) for line in lines]


def _shortened(words: str, longest: int) -> str:
    return words if len(words) <= longest else f"{words[: longest // 2]}…{words[-longest // 2 :]}"


@functools.cache
def _family_with(character: str) -> str | None:
    fonts = sorted(
        (font for font in font_manager.fontManager.ttflist if "Last Resort" not in font.name),
        key=lambda font: (font.name != _BASE_FONT, "Sans" not in font.name, font.name),
    )
    upright = (font for font in fonts if font.style == "normal" and font.weight in (400, "normal"))
    return next((font.name for font in upright if _has_glyph(font.fname, character)), None)


def _has_glyph(path: str, character: str) -> bool:
    try:
        return bool(font_manager.get_font(path).get_char_index(ord(character)))
    except (OSError, RuntimeError):  # a font that was removed, or that holds only bitmaps
        return False
