"""Reads the files that users name: their paths, their bytes, their text, and TOML."""

import contextlib
import math
import os
import re
import stat
import tomllib
import unicodedata
from collections.abc import Callable, Iterator, Mapping
from decimal import Decimal
from pathlib import Path
from typing import Any

import charset_normalizer

from metaopt.inputs.errors import InputError, brief, check_format, fold, located, whole_number
from metaopt.inputs.limits import MAX_STORED_BYTES, MAX_TEXT_BYTES, require_memory, size_text

PathLike = str | os.PathLike[str]

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_UTF_8_ACCENT = re.compile(rb"\xef\xbb\xbf|[\xc2\xc3][\x80-\xbf]")  # cp1252 would show é as Ã©

_MAYBE_THOUSANDS = re.compile(r"[1-9][0-9]{0,2}\.000")
_KEY_OR_HEADER = re.compile(r"\s*(?:\[\[?([^\[\],]+)\]\]?\s*(?:#|$)|([^=#\[{]+)=)")


def given_path(name: str, given: object) -> Path:
    """The path that a user gave as `name`, with a leading ~ as the home folder."""
    if not isinstance(given, str | os.PathLike) or "\0" in str(given):
        raise InputError(f"{name} must be a path, not {brief(given)}")
    try:
        os.fsencode(given)
    except UnicodeEncodeError:
        raise InputError(f"this locale cannot spell the path {given}; set PYTHONUTF8=1") from None
    return Path(os.path.expanduser(given))  # noqa: PTH111 (Path's own fails on an unknown user)


def read_bytes(path: Path, limit: int = MAX_STORED_BYTES) -> bytes:
    """The whole file, unless it is too large or might never end."""
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            kind = "a folder" if stat.S_ISDIR(status.st_mode) else "a pipe or a device"
            raise InputError(f"cannot read {path}: it is {kind}, not a file")
        check_size(path, status.st_size, limit)
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def check_size(name: object, size: int, limit: int = MAX_STORED_BYTES) -> None:
    """Refuse a file, or what it would unpack to, if that is over `limit` or cannot be held."""
    if size > limit:
        raise InputError(f"{name} holds {size_text(size)}; the limit is {size_text(limit)}")
    require_memory({str(name): size})


def read_text(path: Path, limit: int = MAX_TEXT_BYTES) -> str:
    return decoded(read_bytes(path, limit), path)


def decoded(content: bytes, path: object) -> str:
    """Without any byte-order mark, and with every line ending in a plain newline."""
    # A few accents are too little to guess from, so take the first encoding that is valid.
    valid = charset_normalizer.from_bytes(
        content,
        cp_isolation=_ENCODINGS,
        threshold=math.inf,
        preemptive_behaviour=False,
    )
    match = min(valid, key=lambda each: _ENCODINGS.index(each.encoding), default=None)
    if match is None or "\0" in (text := str(match)):
        raise InputError(f"{path}: it is not text in UTF-8, UTF-16 or cp1252; save it as UTF-8")
    if match.encoding == "cp1252" and _UTF_8_ACCENT.search(match.raw):
        raise InputError(f"{path}: it mixes UTF-8 with another encoding; save it all as UTF-8")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_toml(path: Path, newest_format: int) -> dict[str, Any]:
    """A file's table without its `format` key, which a hand-written file may leave out."""
    return toml_with_format(path, newest_format)[0]


def toml_with_format(path: Path, newest_format: int) -> tuple[dict[str, Any], int | None]:
    """The same, and the format if the file states one."""
    version = None
    text = read_text(path)
    try:
        table = tomllib.loads(text, parse_float=_parse_float)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}{_culprit(text, error)}") from None
    for key in [key for key in table if fold(key) == "format"]:
        with located(path), at_key(path, key):
            version = whole_number("format", table.pop(key))
        check_format(path, version, newest_format)
    return table, version


def _parse_float(text: str) -> float | Decimal:
    """As a Decimal, 20.000 keeps its zeros, so that a setting that counts can refuse it."""
    return Decimal(text) if _MAYBE_THOUSANDS.fullmatch(text) else float(text)


def _culprit(text: str, error: Exception) -> str:
    """The line that the parser stopped in, or its character if that may pass for another."""
    if not (place := re.search(r"line (\d+), column (\d+)", str(error))):
        return ""
    line = text.split("\n")[int(place[1]) - 1]
    if (found := line[int(place[2]) - 1 :][:1]).isascii():
        return f" in {brief(line)}"
    return f"; there is a {unicodedata.name(found, 'control character').lower()} there"


def checked_table(
    path: Path, table: Mapping[str, Any], check: Callable[[str, Any], str]
) -> dict[str, Any]:
    """A file's table under the proper names, which `check(key, value)` gives or else raises."""
    found: dict[str, Any] = {}
    for key, value in table.items():
        with located(path), at_key(path, key):
            if (name := check(key, value)) in found:
                raise InputError(f"{name} is given twice")
            found[name] = value
    return found


@contextlib.contextmanager
def at_key(path: Path, name: str, occurrence: int = -1) -> Iterator[None]:
    """Begin the message of any InputError with the line of a key or a table, if it has one."""
    try:
        yield
    except InputError as error:
        if lines := [*_lines_of(read_text(path), name)][occurrence:]:
            raise InputError(f"line {lines[0]}: {error}") from None
        raise


def _lines_of(text: str, name: str) -> Iterator[int]:
    """The lines that set the key, or open the table, whose full dotted name this is."""
    table = ""
    for number, line in enumerate(text.split("\n"), 1):
        if found := _KEY_OR_HEADER.match(line):
            header, key = (fold(re.sub(r"[\s\"']", "", each)) for each in found.groups(""))
            if (header or table + key) == fold(name):
                yield number
            table = f"{header}." if header else table
