"""Stored files as JSON or as NumPy archives, with a label that says what each holds.

The label has the kind of file and the number of its format, and reading checks both. An archive
holds plain arrays only, so that loading one runs no code.
"""

import contextlib
import io
import json
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from metaopt.files.folders import write_whole
from metaopt.inputs.errors import InputError, check_format
from metaopt.inputs.text_files import check_size, read_bytes

_MAKER = "metaopt "
_ZIP_START, _COUNT_OF_MEMBERS, _FOLDER_BIT = b"PK\x03\x04", slice(-12, -10), 0x10


class Unfit(Exception):
    """Why a file is not what was asked for, as the end of a sentence."""


def write_json(
    path: Path, kind: str, version: int, table: Mapping[str, Any], indent: int | None = 1
) -> None:
    write_whole(path, json.dumps(label(kind, version) | dict(table), indent=indent) + "\n")


@contextlib.contextmanager
def read_json(
    path: Path, kind: str, newest: int, content: bytes | None = None
) -> Iterator[dict[str, Any]]:
    """The table that was written. What the block cannot make sense of counts as damage.

    `content` stands for a file that lies in an archive.
    """
    with reading(path, kind, content) as content:
        try:
            document = json.loads(content)
        except ValueError as error:
            raise Unfit(f"it is truncated, or is not JSON ({error})") from None
        yield without_label(document, path, kind, newest)


def write_arrays(
    path: Path, kind: str, version: int, arrays: Mapping[str, Any], compress: bool = True
) -> None:
    buffer = io.BytesIO()
    save = np.savez_compressed if compress else np.savez
    save(buffer, **label(kind, version), **arrays)
    write_whole(path, buffer.getvalue())


@contextlib.contextmanager
def read_arrays(path: Path, kind: str, newest: int) -> Iterator[dict[str, Any]]:
    """The arrays that were written. What the block cannot make sense of counts as damage."""
    with reading(path, kind) as content:
        if any(name.endswith("/data.pkl") for name in checked_members(content, path)):
            raise Unfit("it is a file of torch's, such as a checkpoint")
        yield without_label(array_table(content), path, kind, newest)


def array_table(content: bytes) -> dict[str, Any]:
    """A labelled archive's arrays, of which one without axes becomes its value."""
    with np.load(io.BytesIO(content), allow_pickle=False) as stored:
        try:
            arrays = dict(stored) if "content" in stored else {}
        except ValueError:
            raise Unfit("it holds objects that would run code when loaded") from None
    return {name: each.item() if each.ndim == 0 else each for name, each in arrays.items()}


def label(kind: str, version: int) -> dict[str, Any]:
    return {"content": _MAKER + kind, "format": version}


def without_label(table: object, source: object, kind: str, newest: int) -> dict[str, Any]:
    content = table.get("content") if isinstance(table, dict) else None
    if not (isinstance(table, dict) and isinstance(content, str) and content.startswith(_MAKER)):
        raise Unfit("it is another program's file")
    if content != _MAKER + kind:
        raise Unfit(f"it holds {content!r}")
    check_format(source, table.get("format"), newest)
    return {key: value for key, value in table.items() if key not in ("content", "format")}


@contextlib.contextmanager
def reading(path: Path, kind: str, content: bytes | None = None) -> Iterator[bytes]:
    """The file's content. Whatever the block cannot make sense of counts as damage."""
    content = read_bytes(path) if content is None else content
    with making_sense(path, kind):
        if not content:
            raise Unfit("it is empty")
        yield content


@contextlib.contextmanager
def making_sense(path: Path, kind: str) -> Iterator[None]:
    """Turns any failure into the error that this file is damaged."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # parsers raise nearly anything on foreign bytes
        cause = error if isinstance(error, Unfit) else "a part of it is missing or corrupt"
        raise InputError(f"{path} is damaged, or is not a metaopt {kind}: {cause}") from None


def checked_members(content: bytes, source: object) -> list[str]:
    """The names in a zip archive whose checksums hold. torch does not check them."""
    if not content.startswith(_ZIP_START[: len(content)]):
        raise Unfit("it is another kind of file")
    truncated = Unfit(f"it is truncated after {len(content):,} bytes")
    if not zipfile.is_zipfile(io.BytesIO(content)):
        raise truncated
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        members = archive.infolist()
        if min(each.header_offset for each in members) > 0:
            raise truncated  # what is left ends with an archive that it carried
        # No checksum covers the directory. One wrong bit there can hide the members after it, or
        # mark one as a folder, for which torch returns uninitialised memory.
        listed = int.from_bytes(content[_COUNT_OF_MEMBERS], "little")
        if listed != min(len(members), 0xFFFF) or any(
            each.external_attr & _FOLDER_BIT and not each.is_dir() for each in members
        ):
            raise Unfit("its directory is corrupt")
        check_size(f"{source}, unpacked,", sum(each.file_size for each in members))
        if (broken := archive.testzip()) is not None:
            raise Unfit(f"the checksum of {broken!r} is wrong")
        return archive.namelist()


def check_shape(value: Any, shape: Any, place: str = "") -> None:
    """`shape` is a type, `[each item's shape]`, `{str: each value's}` or `{key: its value's}`."""
    if not isinstance(value, type(shape) if isinstance(shape, list | dict) else shape):
        raise Unfit(f"{place or 'it'} cannot be of the type {type(value).__name__}")
    if isinstance(shape, list):
        for number, item in enumerate(value):
            check_shape(item, shape[0], f"{place}[{number}]")
    elif isinstance(shape, dict):
        for key in value if str in shape else shape:
            inner = f"{place}.{key}".lstrip(".")
            if key not in value:
                raise Unfit(f"it lacks {inner}")
            check_shape(value[key], shape.get(str) or shape[key], inner)
