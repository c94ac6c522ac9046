"""Files of tensors and plain values only, so that loading one runs no code."""

import contextlib
import io
import pickle
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import torch

from metaopt.storage.array_files import array_table
from metaopt.storage.files import write_whole
from metaopt.storage.labels import Unfit, checked_members, label, reading, without_label


def to_bytes(plain: Any) -> bytes:
    buffer = io.BytesIO()
    torch.save(plain, buffer)
    return buffer.getvalue()


def from_bytes(content: bytes) -> Any:
    return torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)


def write_tensor_file(path: Path, kind: str, version: int, table: Mapping[str, Any]) -> None:
    write_whole(path, to_bytes(label(kind, version) | dict(table)))


def _table(content: bytes, path: Path) -> Any:
    members = [name.partition("/")[2] for name in checked_members(content, path)]
    if "data.pkl" not in members:
        return array_table(content)  # whose label may say what it is instead
    try:
        if "constants.pkl" not in members:  # a mark of TorchScript
            return from_bytes(content)
    except pickle.UnpicklingError:
        pass
    raise Unfit("it holds objects that would run code when loaded")


@contextlib.contextmanager
def read_tensor_file(path: Path, kind: str, newest: int) -> Iterator[dict[str, Any]]:
    """The table that was written. What the block cannot make sense of counts as damage."""
    with reading(path, kind) as content:
        yield without_label(_table(content, path), path, kind, newest)
