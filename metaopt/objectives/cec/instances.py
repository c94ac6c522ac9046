"""The numbers that make a CEC instance: generated from its number, or read from official files."""

import contextlib
import functools
import hashlib
import itertools
import math
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from metaopt.inputs.errors import InputError, brief, fold, located
from metaopt.inputs.text_files import read_text
from metaopt.kernels.arrays import Floats, Ints
from metaopt.objectives.bbob.instances import rotation, uniforms
from metaopt.objectives.cec.definitions import Definition

_MAX_SHIFT = 80.0


class CECInstance(NamedTuple):
    shifts: Floats  # (frames, dim)
    matrices: Floats  # (frames, dim, dim)
    order: Ints  # a hybrid's permutation, counted from 0


@functools.lru_cache(maxsize=1)  # a batch loads the runs on one problem in a row
def generate_instance(
    family: str, function: int, number: int, dim: int, definition: Definition
) -> CECInstance:
    """Uniform shifts, rotations and permutation, from a generator that NumPy cannot change."""
    frames = definition.frames
    digest = hashlib.shake_128(f"{family} {function} {number} {dim}".encode())
    words = np.frombuffer(digest.digest(4 * (frames + 1)), "<u4").tolist()
    first_seed, *matrix_seeds = (1 + word % (2**31 - 2) for word in words)
    draws = uniforms((frames + 1) * dim, first_seed).reshape(frames + 1, dim)
    return CECInstance(
        shifts=_MAX_SHIFT * (2 * draws[1:] - 1),
        matrices=np.array([rotation(dim, seed) for seed in matrix_seeds]),
        order=draws[0].argsort(kind="stable"),
    )


SOURCES = {
    "cec2021": "github.com/P-N-Suganthan/2021-SO-BCO",
    "cec2022": "github.com/P-N-Suganthan/2022-SO-BO",
}
# The two years use the same file names, so the wrong folder would silently give other functions.
_FILE_OF_ONLY = {"cec2021": "shift_data_1_ns.txt", "cec2022": "shift_data_12.txt"}
_SHIFT_LENGTH = 100


def read_instance(
    family: str, function: int, dim: int, definition: Definition, folder: Path | None
) -> CECInstance:
    """Instance 0, the official one. `folder` is the suite's, or its parent."""
    frames, order = definition.frames, np.arange(dim)
    try:
        folder = _data_folder(family, folder)
        shifts = _table(folder / f"shift_data_{function}.txt", frames, _SHIFT_LENGTH)[:, :dim]
        matrices = _table(folder / f"M_{function}_D{dim}.txt", frames * dim, dim)
        if definition.kind == "hybrid":
            order = _permutation(folder / f"shuffle_data_{function}_D{dim}.txt", dim)
    except InputError as error:
        source = f"the official 10-D and 20-D files are at {SOURCES[family]}"
        raise InputError(f"{error} ({source})") from None
    return CECInstance(shifts, matrices.reshape(frames, dim, dim), order)


def _data_folder(family: str, folder: Path | None) -> Path:
    if folder is None:
        raise InputError(
            f"instance 0 of {family} needs the folder of official data files, "
            "as data=, cec_data= or --cec-data"
        )
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder of {family} data files")
    inner = (each for each in sorted(folder.glob("[Cc][Ee][Cc]*/")) if fold(each.name) == family)
    folder = next(inner, folder)
    for other, name in _FILE_OF_ONLY.items():
        if other != family and (folder / name).exists():
            raise InputError(f"{folder} holds the files of {other} ({name}), not {family}")
    return folder


def _table(path: Path, rows: int, columns: int) -> Floats:
    """The first `rows` lines; a composition's files hold more than it uses."""
    with _lines_of(path, f"{rows} or more lines of {columns} numbers") as lines:
        used = dict(itertools.islice(lines.items(), rows))
        for number, values in used.items():
            if len(values) != columns:
                raise InputError(f"line {number} has length {len(values)}")
        if len(used) < rows:
            raise InputError(f"too short, with {len(used)} lines")
        return np.array(list(used.values()))


def _permutation(path: Path, dim: int) -> Ints:
    with _lines_of(path, f"each whole number from 1 to {dim} once") as lines:
        values = list(itertools.chain(*lines.values()))
        if len(values) != dim:
            raise InputError(f"it has length {len(values)}")
        if absent := set(range(1, dim + 1)).difference(values):
            raise InputError(f"it lacks {min(absent)}")
        return np.array(values, np.int64) - 1


@contextlib.contextmanager
def _lines_of(path: Path, expected: str) -> Iterator[dict[int, list[float]]]:
    """A file's numbers by line. Any InputError is given the file and what was `expected`."""
    try:
        if not path.exists():
            raise InputError(f"{path}: the file is missing")
        text = read_text(path)
        with located(path):
            yield _parse(text)
    except InputError as error:
        raise InputError(f"{error}; expected {expected}") from None


@functools.lru_cache(maxsize=256)  # keyed on the text, so that it cannot go stale
def _parse(text: str) -> dict[int, list[float]]:
    lines = enumerate(map(str.split, text.split("\n")), 1)
    return {line: [_finite(line, word) for word in words] for line, words in lines if words}


def _finite(line: int, word: str) -> float:
    with contextlib.suppress(ValueError):
        if math.isfinite(number := float(word)):
            return number
    raise InputError(f"line {line} holds {brief(word)}, which is not a finite number")
