"""Output folders and whole-file writes."""

import os
from pathlib import Path

from metaopt.errors import InputError

PathLike = str | os.PathLike[str]


def check_output_folder(out: PathLike) -> Path:
    """Refuse a folder that holds anything or cannot be written. Creates nothing."""
    folder = Path(out)
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not existing.is_dir():
        raise InputError(f"cannot use {folder} as the output folder: {existing} is a file")
    if not os.access(existing, os.W_OK | os.X_OK):
        raise InputError(f"cannot use {folder} as the output folder: {existing} is not writable")
    if existing == folder and any(folder.iterdir()):
        raise InputError(f"the output folder {folder} already holds files; name a new or empty one")
    return folder


def make_output_folder(out: PathLike) -> Path:
    folder = check_output_folder(out)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def write_whole(path: Path, content: bytes | str) -> None:
    """Replace a file in one step, so that a crash leaves the old one or the new one."""
    partial = path.with_name(f".{path.name}.partial")
    partial.write_bytes(content.encode() if isinstance(content, str) else content)
    partial.replace(path)
