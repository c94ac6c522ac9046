"""CSV files: written for a spreadsheet, and read as one or another tool may have saved them."""

import contextlib
import csv
import io
import itertools
import math
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from metaopt.files.folders import write_whole
from metaopt.inputs.errors import InputError, brief, fold, read_number, whole_number
from metaopt.inputs.limits import MAX_CSV_BYTES, require_memory
from metaopt.inputs.text_files import read_text

Cells = dict[str, str]
Row = TypeVar("Row")

_DELIMITERS = ",;\t|"
_MOST_LINES_TO_THE_HEADER = 100
_COPIES_OF_THE_TEXT = 6  # itself, and a buffer of four bytes to the character
_TOTALS = re.compile(r"(grand |sub)?totals?\W*|(sum|mean|average)\W*", re.IGNORECASE)

_MISSING = ("", "NA", "N/A", "#N/A")
_SHOWN_IN_FULL = 10**11  # a spreadsheet rounds whole numbers from here on to six digits
_NUMBER_START = re.compile(r"[-+−.]?[0-9]")
# The usual cells, which are read twice as fast without a closer look.
_DIGITS, _CLEAR = re.compile(r"[0-9]{1,19}"), re.compile(r"-?[0-9]+\.[0-9]{4,}(e[-+][0-9]+)?")
# By decimal mark: digits in groups of three, or plain digits with any exponent.
_NUMBER = {
    decimal: re.compile(
        rf"[-+]?([1-9]\d{{0,2}}(?P<mark>[{thousands}\s'’])\d{{3}}((?P=mark)\d{{3}})*"
        rf"([{decimal}]\d*)?|[\d_]*([{decimal}]\d*)?([eE][-+]?\d+)?)"
    )
    for decimal, thousands in (".,", ",.")
}

# Apostrophes that are already there count too, so that `unguard` undoes `guard` exactly.
_FORMULA = re.compile(r"'*\s*[=+\-@]")


def write_csv(path: Path, rows: Iterable[Sequence[Any]]) -> None:
    """So that a spreadsheet shows its text as text."""
    buffer = io.StringIO()
    guarded = ([guard(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
    csv.writer(buffer, lineterminator="\n").writerows(guarded)
    text = buffer.getvalue()
    # Excel takes a file for UTF-8 only with a byte-order mark, which trips simpler readers.
    write_whole(path, text.encode("ascii" if text.isascii() else "utf-8-sig"))


def guard(text: str) -> str:
    """Put an apostrophe before what a spreadsheet would compute."""
    return f"'{text}" if _FORMULA.match(text) else text


def unguard(text: str) -> str:
    return text.removeprefix("'") if _FORMULA.match(text) else text


class CsvTable:
    """The columns may come in any order and spelling, below a title, and among others.

    `kinds` has each column that is read, and whether it holds text (`str`) or numbers.
    """

    def __init__(
        self,
        path: Path,
        kinds: Mapping[str, type],
        optional: Collection[str] = (),
        synonyms: Mapping[str, str] = {},
    ) -> None:
        self._path, self._kinds, self._text = path, kinds, read_text(path, MAX_CSV_BYTES)
        require_memory({str(path): _COPIES_OF_THE_TEXT * len(self._text)})
        self._required = [column for column in kinds if column not in optional]
        self._columns = {_folded(column): column for column in kinds} | dict(synonyms)
        self._header_line, header = self._find_header()
        self._delimiter = self._sniff(header)
        self.header = next(self._records())[1]  # as it is spelt
        self._names = self._column_names(self.header)

    @property
    def most_rows(self) -> int:
        return sum(1 for _ in self._lines()) - 1

    @property
    def unread(self) -> list[str]:
        return [name for name in self._names if name and name not in self._kinds]

    def read(self, convert: Callable[[Cells], Row]) -> Iterator[Row]:
        """Each row, converted. An InputError is given the file and the line."""
        for line, cells in self._rows():
            try:
                yield convert(cells)
            except InputError as error:
                is_sparse = sum(not cells[column] for column in self._required) > 1
                hint = "; if this is a row of totals or of units, delete it" * is_sparse
                raise self._fault(line, f"{error}{hint}") from None

    def real(self, column: str, text: str) -> float:
        """A cell's number, or NaN if it is empty."""
        if _CLEAR.fullmatch(text):
            return float(text)
        if text.upper() in _MISSING:
            return math.nan
        return float(read_number(column, self._spelling(column, text), "a number such as 1234.5"))

    def whole(self, column: str, text: str, low: int, high: int) -> int:
        if _DIGITS.fullmatch(text) and low <= int(text) <= high:
            return int(text)
        digits = re.sub(r"\.0*$", "", self._spelling(column, text, is_count=True))
        value = whole_number(column, digits, low, high)
        if "." in digits and value >= _SHOWN_IN_FULL:
            raise InputError(f"{column} is {text}, which has lost digits; format its cells as text")
        return value

    def _spelling(self, column: str, text: str, is_count: bool = False) -> str:
        """Python's. Where 1.234 or 1,234 could be read two ways, the other numbers decide."""
        readings = _readings(text)
        if len(set(readings.values())) < 2:
            return next(iter(readings.values()), text)
        mark = "." if "." in text else ","
        usual = "," if self._delimiter == ";" else "."
        if self._decimal_marks == readings.keys() - {mark}:
            return readings[min(self._decimal_marks)]
        # Nobody means twenty by a count of 20.000, even in a file with decimal points.
        if not is_count and (self._decimal_marks or {usual}) == {mark}:
            return readings[mark]
        fix = "plain digits" if is_count else f"{text.replace(mark, '')} or {text}0"
        raise InputError(
            f"{column} is {brief(text)}, where {mark!r} could mark decimals or thousands; "
            f"write {fix}"
        )

    @cached_property
    def _decimal_marks(self) -> set[str]:
        """Those of the file's numbers that can be read only one way."""
        texts: set[str] = set()
        with contextlib.suppress(InputError):  # whoever reads the rows will meet that in its turn
            for _, cells in self._rows():
                texts.update(cells[column] for column in cells if self._kinds[column] is not str)
        return {min(found) for found in map(_readings, texts) if len(found) == 1}

    def _rows(self) -> Iterator[tuple[int, Cells]]:
        """Each row of data, with the number of its line."""
        names, places, first = self._names, dict[str, int](), 0
        for index, (line, cells) in enumerate(self._records()):
            if not any(map(str.isdigit, cells)):
                # Files that were joined end to end repeat their header, perhaps in another form.
                if not self._missing(cells):
                    names = self._column_names(cells)
                    places, first = self._places(line, names), index + 1
                    continue
                if index == first and not re.search(r"\b\d", " ".join(cells)):
                    continue  # a row of units
            row = {column: cells[place] for column, place in places.items() if place < len(cells)}
            if self._is_total(next(filter(None, cells)), row):
                continue
            if len(row) < len(places) or _spills_over(cells, names):
                raise self._fault(line, f"expected {_filled(names)} cells, not {_filled(cells)}")
            yield line, row

    def _is_total(self, label: str, row: Cells) -> bool:
        """A run of a method that is called `mean` differs in having a suite too."""
        texts = (cell for column, cell in row.items() if self._kinds[column] is str)
        return bool(_TOTALS.fullmatch(label)) and set(texts) <= {label, ""}

    def _records(self) -> Iterator[tuple[int, list[str]]]:
        """The header and each row below it that is not empty, with the number of its line."""
        lines = itertools.islice(io.StringIO(self._text), self._header_line - 1, None)
        reader = csv.reader(lines, delimiter=self._delimiter, skipinitialspace=True)
        line = self._header_line
        try:
            for cells in reader:
                if any(cells := [cell.strip() for cell in cells]):
                    yield line, cells
                line = self._header_line + reader.line_num
        except csv.Error as error:
            raise self._fault(line, error) from None

    def _lines(self) -> Iterator[tuple[int, str]]:
        numbered = enumerate(io.StringIO(self._text), 1)
        return ((line, text) for line, text in numbered if text.strip(f"{_DELIMITERS} \n"))

    def _find_header(self) -> tuple[int, str]:
        """The first line that names every column, with its number."""

        def missing(text: str) -> list[str]:
            return self._missing(re.split(f'[{_DELIMITERS}"]', text))

        top = itertools.islice(self._lines(), _MOST_LINES_TO_THE_HEADER)
        line, text = min(top, key=lambda each: len(missing(each[1])), default=(1, ""))
        if missing(text):
            raise self._fault(line, f"these columns are missing: {', '.join(missing(text))}")
        return line, text

    def _sniff(self, header: str) -> str:
        """The delimiter. Only the header is asked, since rows may be full of decimal commas."""
        frequent = "".join(d for d in _DELIMITERS if header.count(d) >= len(self._required) - 1)
        sniffer = csv.Sniffer()
        sniffer.preferred = [*";|,\t"]  # a name may hold commas, and tabs may pad any delimiter
        with contextlib.suppress(csv.Error):
            delimiter = sniffer.sniff(header, frequent).delimiter
            (cells,) = csv.reader([header], delimiter=delimiter, skipinitialspace=True)
            if not self._missing(cells):
                return delimiter
        raise self._fault(self._header_line, "the header must part its columns by one delimiter")

    def _column_names(self, cells: Sequence[str]) -> list[str]:
        return [self._columns.get(name, name) for name in map(_folded, cells)]

    def _missing(self, cells: Sequence[str]) -> list[str]:
        names = self._column_names(cells)
        return [column for column in self._required if column not in names]

    def _places(self, line: int, names: Sequence[str]) -> dict[str, int]:
        for column in self._kinds:
            if names.count(column) > 1:
                raise self._fault(line, f"the column {column} appears twice")
        return {column: names.index(column) for column in self._kinds if column in names}

    def _fault(self, line: int, cause: object) -> InputError:
        return InputError(f"{self._path}: line {line}: {cause}")


def _folded(heading: str) -> str:
    return fold("-".join(heading.lstrip("\ufeff#").split()))


def _readings(text: str) -> dict[str, str]:
    """The number in Python's spelling, under each decimal mark with which it is one."""
    text = text.replace("−", "-")
    return {
        decimal: (text.replace(found["mark"], "") if found["mark"] else text).replace(",", ".")
        for decimal, pattern in _NUMBER.items()
        if (found := pattern.fullmatch(text))
    }


def _filled(cells: Sequence[str]) -> int:
    """How many there are, without the empty ones at the end."""
    return len(cells) - next(k for k, cell in enumerate(reversed(cells)) if cell)


def _spills_over(cells: Sequence[str], names: Sequence[str]) -> bool:
    """Whether a stray delimiter has pushed cells too far. A note may stand under an empty name."""
    return any(cells[len(names) :]) or any(map(_NUMBER_START.match, cells[_filled(names) :]))
