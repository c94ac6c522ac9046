"""Reads a CSV file's numbers, whichever marks its writer used for decimals and thousands."""

import math
import re
from collections.abc import Callable, Iterable
from functools import cached_property

from metaopt.errors import InputError, brief, whole_number

_MISSING = ("", "NA", "N/A", "#N/A")
# The usual cells, which need no closer look.
_DIGITS, _CLEAR = re.compile(r"[0-9]{1,19}"), re.compile(r"-?[0-9]+\.[0-9]{4,}(e[-+][0-9]+)?")
_SPACED = re.compile(r"[+-]?[0-9]{1,3}([\s'’][0-9]{3})+([.,][0-9]*)?")
_EITHER = re.compile(r"[+-]?[1-9][0-9]{0,2}([.,])[0-9]{3}")  # as 1.234 and 1,234 are
_GROUPED = re.compile(r"[+-]?[1-9][0-9]{0,2}([.,])[0-9]{3}(?:\1[0-9]{3})*(?:(?!\1)[.,][0-9]*)?")
_OTHER_MARK = {".": ",", ",": "."}
_USUAL_DECIMAL_MARK = {";": ","}  # by delimiter; otherwise the point
_SHOWN_IN_FULL = 10**11  # a spreadsheet rounds whole numbers from here on to six digits


def _tidy(text: str) -> str:
    text = text.replace("−", "-")
    return re.sub(r"[\s'’]", "", text) if _SPACED.fullmatch(text) else text


def _decimal_mark_shown(text: str) -> str | None:
    if _EITHER.fullmatch(text):
        return None
    if grouped := _GROUPED.fullmatch(text):
        return _OTHER_MARK[grouped[1]]
    return next((mark for mark in ".," if mark in text), None)


class Numbers:
    """Where 1.234 or 1,234 could be read two ways, the file's other numbers decide.

    `cells` gives all of those, and is called only if they are needed.
    """

    def __init__(self, delimiter: str, cells: Callable[[], Iterable[str]]) -> None:
        self._delimiter, self._cells = delimiter, cells

    def real(self, column: str, text: str) -> float:
        """NaN for an empty cell."""
        if _CLEAR.fullmatch(text):
            return float(text)
        if text.upper() in _MISSING:
            return math.nan
        try:
            return float(self._plain(column, text, is_whole=False))
        except InputError:
            raise
        except ValueError:
            raise InputError(
                f"{column} must be a number such as 1234.5, not {brief(text)}"
            ) from None

    def whole(self, column: str, text: str, low: int, high: int) -> int:
        if _DIGITS.fullmatch(text) and low <= int(text) <= high:
            return int(text)
        plain = self._plain(column, text, is_whole=True)
        if not (found := re.fullmatch(r"(-?[0-9_]{1,30})(\.0*)?|[0-9.]+[eE]\+?[0-9]{1,2}", plain)):
            raise InputError(f"{column} must be a whole number, not {brief(text)}")
        value = whole_number(column, found[1] or plain, low, high)
        if not found[1] and "." in plain and value >= _SHOWN_IN_FULL:
            raise InputError(f"{column} is {text}, which has lost digits; format its cells as text")
        return value

    @cached_property
    def _decimal_marks(self) -> set[str | None]:
        return {_decimal_mark_shown(_tidy(text)) for text in set(self._cells())} - {None}

    def _plain(self, column: str, text: str, is_whole: bool) -> str:
        """With a decimal point, and without marks for thousands."""
        text = _tidy(text)
        if (either := _EITHER.fullmatch(text)) is None:
            decimal = _decimal_mark_shown(text) or "."
        else:
            decimal = self._decide(column, text, either[1], is_whole)
        if _GROUPED.fullmatch(text):
            text = text.replace(_OTHER_MARK[decimal], "")
        return text.replace(decimal, ".")

    def _decide(self, column: str, text: str, mark: str, is_whole: bool) -> str:
        """The decimal mark, for a number whose only mark has three digits after it."""
        shown, usual = self._decimal_marks, _USUAL_DECIMAL_MARK.get(self._delimiter, ".")
        if shown == {_OTHER_MARK[mark]}:
            return _OTHER_MARK[mark]
        # Nobody means twenty by a count of 20.000, even in a file with decimal points.
        if not is_whole and (shown or {usual}) == {mark}:
            return mark
        fix = "plain digits" if is_whole else f"{text.replace(mark, '')} or {text}0"
        raise InputError(
            f"{column} is {text!r}, where {mark!r} could mark decimals or thousands; write {fix}"
        )
