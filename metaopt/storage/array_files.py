"""NumPy archives of plain arrays only, so that loading one runs no code."""

import contextlib
import io
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from metaopt.storage.files import write_whole
from metaopt.storage.labels import Unfit, checked_members, label, reading, without_label


def write_arrays(
    path: Path, kind: str, version: int, arrays: Mapping[str, Any], compress: bool = True
) -> None:
    buffer = io.BytesIO()
    save = np.savez_compressed if compress else np.savez
    save(buffer, **label(kind, version), **arrays)
    write_whole(path, buffer.getvalue())


def array_table(content: bytes) -> dict[str, Any]:
    """A labelled archive's arrays, of which one without axes becomes its value."""
    with np.load(io.BytesIO(content), allow_pickle=False) as stored:
        try:
            arrays = dict(stored) if "content" in stored else {}
        except ValueError:
            raise Unfit("it holds objects that would run code when loaded") from None
    return {name: each.item() if each.ndim == 0 else each for name, each in arrays.items()}


@contextlib.contextmanager
def read_arrays(path: Path, kind: str, newest: int) -> Iterator[dict[str, Any]]:
    """The arrays that were written. What the block cannot make sense of counts as damage."""
    with reading(path, kind) as content:
        if any(name.endswith("/data.pkl") for name in checked_members(content, path)):
            raise Unfit("it is a file of torch's, such as a checkpoint")
        yield without_label(array_table(content), path, kind, newest)
