"""The numbers that make a CEC instance, and how they are generated from its number.

Reads instance 0 from the competitions' data files.
"""

import functools
import hashlib
import math
from pathlib import Path
from typing import NamedTuple

import numpy as np

from metaopt.inputs.errors import InputError, fold, located
from metaopt.inputs.text_files import read_text
from metaopt.kernels.arrays import Floats, Ints
from metaopt.objectives.bbob.instances import rotation, uniforms
from metaopt.objectives.cec.definitions import Definition

_MAX_SHIFT = 80.0


class Instance(NamedTuple):
    shifts: Floats  # (frames, dim)
    matrices: Floats  # (frames, dim, dim)
    order: Ints  # a hybrid's permutation, counted from 0


def generate_instance(
    family: str, function: int, number: int, dim: int, definition: Definition
) -> Instance:
    """Uniform shifts, rotations and permutation, from a generator that NumPy cannot change."""
    frames = definition.frames
    digest = hashlib.shake_128(f"{family} {function} {number} {dim}".encode())
    words = np.frombuffer(digest.digest(4 * (frames + 1)), "<u4").tolist()
    first_seed, *matrix_seeds = (1 + word % (2**31 - 2) for word in words)
    draws = uniforms((frames + 1) * dim, first_seed).reshape(frames + 1, dim)
    return Instance(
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

_Line = tuple[int, list[float]]  # its number in the file, and what it holds


def _own_folder(family: str, folder: Path | None) -> Path:
    where = f"the files for 10 and 20 dimensions are at {SOURCES[family]}"
    if folder is None:
        raise InputError(
            f"instance 0 of {family} needs the folder of official data files "
            f"(data=, cec_data= or --cec-data); {where}"
        )
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder of {family} data files; {where}")
    inner = (each for each in sorted(folder.glob("[Cc][Ee][Cc]*/")) if fold(each.name) == family)
    own = next(inner, folder)
    for other, name in _FILE_OF_ONLY.items():
        if other != family and (own / name).exists():
            raise InputError(f"{own} holds the files of {other} ({name}), not {family}; {where}")
    return own


def _is_number(word: str) -> bool:
    try:
        return math.isfinite(float(word))
    except ValueError:
        return False


@functools.lru_cache(maxsize=256)
def _parse(text: str) -> list[_Line]:
    """The lines that are not blank. The cache is keyed on the text, so it cannot go stale."""
    lines = []
    for number, line in enumerate(text.split("\n"), 1):
        words = line.split()
        for word in words:
            if not _is_number(word):
                raise InputError(f"line {number} holds {word[:30]!r}, which is not a finite number")
        if words:
            lines.append((number, [float(word) for word in words]))
    return lines


def _read(path: Path, expected: str) -> list[_Line]:
    if not path.exists():
        raise InputError(f"{path}: the file is missing; expected {expected}")
    try:
        text = read_text(path)
        with located(path):
            return _parse(text)
    except InputError as error:
        raise InputError(f"{error}; expected {expected}") from None


def _table(path: Path, rows: int, columns: int) -> Floats:
    """The first `rows` lines; a composition's files hold more than it uses."""
    expected = f"{rows} or more lines of {columns} numbers"
    lines = _read(path, expected)
    for number, values in lines[:rows]:
        if len(values) != columns:
            raise InputError(f"{path}: line {number} has length {len(values)}; expected {expected}")
    if len(lines) < rows:
        raise InputError(f"{path}: too short, with {len(lines)} lines; expected {expected}")
    return np.array([values for _, values in lines[:rows]])


def _permutation(path: Path, dim: int) -> Ints:
    expected = f"each whole number from 1 to {dim} once"
    values = [value for _, line in _read(path, expected) for value in line]
    if len(values) != dim:
        raise InputError(f"{path}: it has length {len(values)}; expected {expected}")
    if absent := set(range(1, dim + 1)).difference(values):
        raise InputError(f"{path}: it lacks {min(absent)}; expected {expected}")
    return np.array(values, np.int64) - 1


def read_instance(
    family: str, function: int, dim: int, definition: Definition, folder: Path | None
) -> Instance:
    """`folder` is the suite's own, or its parent."""
    own, frames = _own_folder(family, folder), definition.frames
    try:
        shifts = _table(own / f"shift_data_{function}.txt", frames, _SHIFT_LENGTH)[:, :dim]
        matrices = _table(own / f"M_{function}_D{dim}.txt", frames * dim, dim)
        order = np.arange(dim)
        if definition.kind == "hybrid":
            order = _permutation(own / f"shuffle_data_{function}_D{dim}.txt", dim)
    except InputError as error:
        source = f"the official 10-D and 20-D files are at {SOURCES[family]}"
        raise InputError(f"{error} ({source})") from None
    return Instance(shifts, matrices.reshape(frames, dim, dim), order)
