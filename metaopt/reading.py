"""Reads a whole file, unless it is too large or might never end."""

import math
import os
import stat
from pathlib import Path

import charset_normalizer

from metaopt.errors import InputError, brief
from metaopt.limits import MAX_STORED_BYTES, MAX_TEXT_BYTES
from metaopt.memory import require_memory, size_text

PathLike = str | os.PathLike[str]

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def given_path(name: str, given: object) -> Path:
    """The path that a user gave as `name`, with a leading ~ as the home folder."""
    if not isinstance(given, str | os.PathLike) or "\0" in str(given):
        raise InputError(f"{name} must be a path, not {brief(given)}")
    try:
        os.fsencode(given)
    except UnicodeEncodeError:
        raise InputError(f"this locale cannot spell the path {given}; set PYTHONUTF8=1") from None
    return Path(os.path.expanduser(given))  # noqa: PTH111 (Path's own fails on an unknown user)


def check_size(name: object, size: int, limit: int = MAX_STORED_BYTES) -> None:
    """Refuse a file, or what it would unpack to, if that is over `limit` or cannot be held."""
    if size > limit:
        raise InputError(f"{name} holds {size_text(size)}; the limit is {size_text(limit)}")
    require_memory({str(name): size})


def read_bytes(path: Path, limit: int = MAX_STORED_BYTES) -> bytes:
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            kind = "a folder" if stat.S_ISDIR(status.st_mode) else "a pipe or a device"
            raise InputError(f"cannot read {path}: it is {kind}, not a file")
        check_size(path, status.st_size, limit)
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def read_text(path: Path, limit: int = MAX_TEXT_BYTES) -> str:
    """Without any byte-order mark, and with every line ending in a plain newline."""
    # A few accents are too little to guess from, so take the first encoding that is valid.
    valid = charset_normalizer.from_bytes(
        read_bytes(path, limit),
        cp_isolation=_ENCODINGS,
        threshold=math.inf,
        preemptive_behaviour=False,
    )
    match = min(valid, key=lambda each: _ENCODINGS.index(each.encoding), default=None)
    if match is None or "\0" in (text := str(match)):
        raise InputError(f"{path}: it is not text in UTF-8, UTF-16 or cp1252; save it as UTF-8")
    return text.replace("\r\n", "\n").replace("\r", "\n")
