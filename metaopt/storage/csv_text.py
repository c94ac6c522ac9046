"""Writes CSV whose text a spreadsheet shows as text."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from metaopt.storage.files import write_whole

# Apostrophes that are already there count too, so that `unguard` undoes `guard` exactly.
_FORMULA = re.compile(r"'*\s*[=+\-@]")


def guard(text: str) -> str:
    """Put an apostrophe before what a spreadsheet would compute."""
    return f"'{text}" if _FORMULA.match(text) else text


def unguard(text: str) -> str:
    return text.removeprefix("'") if _FORMULA.match(text) else text


def write_csv(path: Path, rows: Iterable[Sequence[Any]]) -> None:
    buffer = io.StringIO()
    guarded = ([guard(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
    csv.writer(buffer, lineterminator="\n").writerows(guarded)
    text = buffer.getvalue()
    # Excel takes a file for UTF-8 only with a byte-order mark, which trips simpler readers.
    write_whole(path, text.encode("ascii" if text.isascii() else "utf-8-sig"))
