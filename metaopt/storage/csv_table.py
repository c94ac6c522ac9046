"""Reads named columns from a CSV file, as a spreadsheet or another tool may have saved it."""

import contextlib
import csv
import io
import itertools
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from metaopt.errors import InputError, fold
from metaopt.limits import MAX_CSV_BYTES
from metaopt.memory import require_memory
from metaopt.reading import read_text
from metaopt.storage.csv_numbers import Numbers

_DELIMITERS = ",;\t|"
_BLANK = f"{_DELIMITERS} \n"
_NUMBER_START = re.compile(r"[-+−.]?[0-9]")
_MOST_LINES_OF_TITLE = 100
_COPIES_OF_THE_TEXT = 6  # itself, and a buffer of four bytes to the character

Cells = dict[str, str]
Row = TypeVar("Row")


def _name(cell: str) -> str:
    return fold("-".join(cell.lstrip("\ufeff#").split()))


def _filled(cells: Sequence[str]) -> int:
    """How many there are, without the empty ones at the end."""
    return len(cells) - next(k for k, cell in enumerate(reversed(cells)) if cell)


def _spills_over(cells: Sequence[str], names: Sequence[str]) -> bool:
    """Whether a stray delimiter has pushed cells too far. A note may stand under an empty name."""
    return any(cells[len(names) :]) or any(map(_NUMBER_START.match, cells[_filled(names) :]))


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
        self._columns = {_name(column): column for column in kinds} | dict(synonyms)
        self._start, self._delimiter, self._names = self._find_header()
        self.numbers = Numbers(self._delimiter, self._numeric_cells)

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
                raise self._fault(line, error) from None

    def _rows(self) -> Iterator[tuple[int, Cells]]:
        """Each row that is not empty, with the number of its line."""
        names, places = self._names, self._places(self._start, self._names)
        for line, cells in self._records():
            if not any(cells := [cell.strip() for cell in cells]):
                continue
            # Files that were joined end to end repeat their header, perhaps in another form.
            if not any(map(str.isdigit, cells)) and not self._missing(found := self._header(cells)):
                names, places = found, self._places(line, found)
            elif len(cells) <= max(places.values()) or _spills_over(cells, names):
                expected, filled = (_filled(each) for each in (names, cells))
                raise self._fault(line, f"expected {expected} cells, not {filled}")
            else:
                yield line, {column: cells[place] for column, place in places.items()}

    def _fault(self, line: int, cause: object) -> InputError:
        return InputError(f"{self._path}: line {line}: {cause}")

    def _lines(self) -> Iterator[tuple[int, str]]:
        """Those that hold anything, with their numbers."""
        return (each for each in enumerate(io.StringIO(self._text), 1) if each[1].strip(_BLANK))

    def _records(
        self,
    ) -> Iterator[tuple[int, list[str]]]:
        below = itertools.islice(io.StringIO(self._text), self._start, None)
        reader = csv.reader(below, delimiter=self._delimiter, skipinitialspace=True)
        line = self._start + 1
        try:
            for cells in reader:
                yield line, cells
                line = self._start + reader.line_num + 1
        except csv.Error as error:
            raise self._fault(line, error) from None

    def _header(self, cells: Sequence[str]) -> list[str]:
        return [self._columns.get(name, name) for name in map(_name, cells)]

    def _missing(self, names: Sequence[str]) -> list[str]:
        return [column for column in self._required if column not in names]

    def _find_header(self) -> tuple[int, str, list[str]]:
        """The line, delimiter and names that fit the columns best."""
        candidates = [(1, ",", list[str]())]
        for line, text in itertools.islice(self._lines(), _MOST_LINES_OF_TITLE):
            for delimiter in _DELIMITERS:
                with contextlib.suppress(csv.Error):
                    (cells,) = csv.reader([text], delimiter=delimiter, skipinitialspace=True)
                    candidates.append((line, delimiter, self._header(cells)))
        whole = (each for each in candidates if not self._missing(each[2]))
        best = next(whole, None) or min(candidates, key=lambda each: len(self._missing(each[2])))
        if missing := self._missing(best[2]):
            raise self._fault(best[0], f"these columns are missing: {', '.join(missing)}")
        return best

    def _places(self, line: int, names: Sequence[str]) -> dict[str, int]:
        for column in self._kinds:
            if names.count(column) > 1:
                raise self._fault(line, f"the column {column} appears twice")
        return {column: names.index(column) for column in self._kinds if column in names}

    def _numeric_cells(self) -> Iterator[str]:
        with contextlib.suppress(InputError):  # whoever reads the rows will meet that in its turn
            for _, cells in self._rows():
                yield from (cells[column] for column in cells if self._kinds[column] is not str)
