"""Labels that show a user's names as they were typed."""

import functools

from matplotlib import font_manager
from matplotlib.text import Text

_BASE_FONT = "DejaVu Sans"
_LONGEST_LABEL = 44


def _has_glyph(path: str, character: str) -> bool:
    try:
        return bool(font_manager.get_font(path).get_char_index(ord(character)))
    except (OSError, RuntimeError):  # a font that was removed, or that holds only bitmaps
        return False


@functools.cache
def _family_with(character: str) -> str | None:
    fonts = sorted(
        (font for font in font_manager.fontManager.ttflist if "Last Resort" not in font.name),
        key=lambda font: (font.name != _BASE_FONT, "Sans" not in font.name, font.name),
    )
    upright = (font for font in fonts if font.style == "normal" and font.weight in (400, "normal"))
    return next((font.name for font in upright if _has_glyph(font.fname, character)), None)


def plain(text: Text, words: str, longest: int = _LONGEST_LABEL) -> Text:
    """Show `words` as typed: no maths, and a code point where no installed font has the glyph."""
    words = " ".join(words.split())
    if len(words) > longest:
        words = f"{words[: longest // 2]}…{words[-longest // 2 :]}"
    families = {letter: _family_with(letter) for letter in words if not letter.isascii()}
    if families:
        text.set_fontfamily(list(dict.fromkeys([_BASE_FONT, *filter(None, families.values())])))
    text.set_text("".join(c if families.get(c, True) else f"<U+{ord(c):04X}>" for c in words))
    text.set_parse_math(False)
    text.set_usetex(False)
    return text
