"""The text files that both tools write: an .info index, and data with a block for each run."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from metaopt.files.archives import FileTree
from metaopt.inputs.errors import InputError, brief, located, read_number, whole_number
from metaopt.inputs.limits import MAX_BUDGET
from metaopt.inputs.text_files import decoded
from metaopt.kernels.arrays import Floats

_PAIR = re.compile(r"""(\w+)\s*=\s*(?:'(.*?)'|"(.*?)"|([^,]*?))\s*(?=,\s*\w+\s*=|,?\s*$)""")
_RUN = re.compile(r"(\d+)\s*:\s*([^|]+)\|([^;]+)(;.*)?")  # IOHprofiler may add attributes


class Listed(NamedTuple):
    """A run in an index. One that was never finished has no evaluations."""

    instance: int
    evaluations: int | None = None
    final: float = np.nan
    found_at: int | None = None  # the evaluation that gave `final`


class IndexEntry(NamedTuple):
    """What an index says of one data file."""

    listed_in: str  # the name of the index
    header: dict[str, str]  # by keys in lower case
    data: str
    runs: list[Listed]

    def number(self, key: str, low: int = 0) -> int:
        if key.lower() not in self.header:
            raise InputError(f"a header lacks {key}")
        return whole_number(key, self.header[key.lower()], low, MAX_BUDGET)


def read_info(files: FileTree, index: str) -> Iterator[IndexEntry]:
    """Each dimension has a header, a comment, and a line with a data file and its runs."""
    text, header, entries = (
        decoded(files.read(index), files.path(index)),
        {},
        dict[str, IndexEntry](),
    )
    is_open = False  # a header awaits its data
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        with located(f"{files.path(index)}, line {number}"):
            if re.search(r"\bindicator\s*=", line) and not line.startswith("%"):
                raise InputError("these runs have several objectives, and metaopt takes one")
            if re.match(r"\w+\s*=", line):
                header = {key.lower(): "".join(value) for key, *value in _PAIR.findall(line)}
                is_open = True
            elif line and not line.startswith("%"):
                entry, is_open = None, False
                for word in filter(None, map(str.strip, line.split(","))):
                    if word.lower().endswith("dat") and header:
                        data = files.beside(index, word)
                        entry = entries.setdefault(data, IndexEntry(index, header, data, []))
                    elif entry and "=" not in word:
                        entry.runs.append(_listed(word))
                    elif not entry:
                        raise InputError(f"expected a header or a data file, not {brief(line)}")
    if is_open or not entries:
        raise InputError(f"{files.path(index)} is cut short: it ends before it names a data file")
    return iter(entries.values())


def _listed(word: str) -> Listed:
    if word.isdecimal():
        return Listed(whole_number("an instance", word, 0, MAX_BUDGET))
    if not (found := _RUN.fullmatch(word)):
        raise InputError(f"expected a run as instance:evaluations|value, not {brief(word)}")
    instance = whole_number("an instance", found[1], 0, MAX_BUDGET)
    count = whole_number("a run's evaluations", found[2], 0, MAX_BUDGET)
    return Listed(instance, count, read_number("a run's value", found[3]))


class RunBlock(NamedTuple):
    header: str
    rows: Floats


def data_lines(files: FileTree, name: str, index: str) -> list[str]:
    if name not in files:
        raise InputError(f"{files.path(name)} is missing; {files.path(index)} lists it")
    return files.read(name).decode("utf-8-sig", "replace").splitlines()


def read_blocks(
    lines: list[str], source: object, is_header: Callable[[str], bool], width: int
) -> list[RunBlock]:
    """The first `width` columns, of which the very first counts evaluations."""
    blocks: list[tuple[str, list[list[float]]]] = []
    for number, line in enumerate(lines, 1):
        if not (words := line.split(None, width)):
            continue
        if is_header(words[0]):
            blocks += [(line, [])] * (not blocks or bool(blocks[-1][1]))
            continue
        try:
            row = [*map(float, words[:width])]
        except ValueError:
            row = []
        if not blocks or len(row) < width or not 0 <= row[0] <= MAX_BUDGET:
            expected = f"a row of at least {width} numbers" if blocks else "a header"
            raise InputError(f"{source}, line {number}: expected {expected}, not {brief(line)}")
        blocks[-1][1].append(row)
    return [RunBlock(header, np.array(rows)) for header, rows in blocks if rows]


def listed_blocks(
    blocks: list[RunBlock], runs: list[Listed], source: object, notes: list[str]
) -> list[tuple[Listed, RunBlock]]:
    """Each run with its block. What a killed experiment left is noted."""
    listed = [run for run in runs if run.evaluations != 0]
    if any(run.evaluations for run in listed[len(blocks) :]):
        raise InputError(
            f"{source} is cut short: it holds {len(blocks):,} of the {len(listed):,} runs that its "
            "index lists"
        )
    if len(blocks) > len(listed):
        notes.append(f"{source} goes on after the last run in its index; the rest is left out.")
    elif not all(run.evaluations for run in listed):
        notes.append(f"{source} has an unfinished run, which counts as far as it got, as in COCO.")
    return list(zip(listed, blocks, strict=False))
