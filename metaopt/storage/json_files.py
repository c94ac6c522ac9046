"""JSON documents that say what they hold."""

import contextlib
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from metaopt.storage.files import write_whole
from metaopt.storage.labels import Unfit, label, reading, without_label


def write_json(path: Path, kind: str, version: int, table: Mapping[str, Any]) -> None:
    write_whole(path, json.dumps(label(kind, version) | dict(table), indent=1) + "\n")


@contextlib.contextmanager
def read_json(path: Path, kind: str, newest: int) -> Iterator[dict[str, Any]]:
    """The table that was written. What the block cannot make sense of counts as damage."""
    with reading(path, kind) as content:
        try:
            document = json.loads(content)
        except ValueError as error:
            raise Unfit(f"it is truncated, or is not JSON ({error})") from None
        yield without_label(document, path, kind, newest)
