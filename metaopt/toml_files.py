"""Reads the TOML files that users write."""

import tomllib
from pathlib import Path
from typing import Any

from metaopt.errors import InputError, check_format


def read_toml(path: Path, newest_format: int) -> dict[str, Any]:
    """A file's table without its `format` key, which a hand-written file may leave out."""
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None
    check_format(path, table.pop("format", 1), newest_format)
    return table
