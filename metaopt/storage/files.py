"""Output folders with one writer, and files that are written whole or not at all."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from metaopt.errors import InputError
from metaopt.reading import PathLike, given_path

LOCK_FILE, JOURNAL_FOLDER = ".lock", "resume"
REPORT_FILE = "report.html"  # the last that a report writes
JOB_FILE = f"{JOURNAL_FOLDER}/job.json"
_PARTIAL = ".partial"


def write_whole(path: Path, content: bytes | str) -> None:
    """Replace a file in one step, so that a crash or a full disk leaves the old one whole."""
    partial = path.with_name(f".{path.name}{_PARTIAL}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())  # or a power cut could keep the new name without its content
        partial.replace(path)
    except BaseException as error:
        with contextlib.suppress(OSError):
            partial.unlink()
        if isinstance(error, OSError):
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None
        raise


def remove_partial_files(folder: Path) -> None:
    """What a kill in the middle of `write_whole` leaves."""
    for path in folder.rglob(f".*{_PARTIAL}"):
        path.unlink()


def _holds_nothing(folder: Path) -> bool:
    """But for what a run leaves that is killed before its first file."""
    return all(
        path.name == LOCK_FILE
        or (path.name.startswith(".") and path.name.endswith(_PARTIAL))
        or (path.name == JOURNAL_FOLDER and path.is_dir() and _holds_nothing(path))
        for path in folder.iterdir()
    )


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Be the folder's only writer. The system frees the lock however the process ends."""
    from filelock import FileLock, Timeout  # slow to import

    folder.mkdir(parents=True, exist_ok=True)  # only now, so that it is not long without a journal
    lock = FileLock(folder / LOCK_FILE, blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(f"another run is writing to {folder}") from None
    try:
        yield
    finally:
        # Where work is left, two who came next could otherwise lock two different files.
        if not (folder / JOB_FILE).exists():
            with contextlib.suppress(OSError):
                (folder / LOCK_FILE).unlink()
        lock.release()


def _refuse_if_used(folder: Path) -> None:
    if (folder / JOB_FILE).exists():
        raise InputError(
            f"the output folder {folder} holds an unfinished run; continue it with "
            "`metaopt resume`, or name a new or empty one"
        )
    if not _holds_nothing(folder):
        raise InputError(f"the output folder {folder} already holds files; name a new or empty one")


def check_output_folder(out: PathLike) -> Path:
    """Refuse a folder that holds anything or cannot be written. Creates nothing."""
    folder = given_path("out", out)
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not existing.is_dir():
        raise InputError(f"cannot use {folder} as the output folder: {existing} is a file")
    if not os.access(existing, os.W_OK | os.X_OK):
        raise InputError(f"cannot use {folder} as the output folder: {existing} is not writable")
    if existing == folder:
        with locked(folder) if (folder / LOCK_FILE).exists() else contextlib.nullcontext():
            _refuse_if_used(folder)
    return folder


@contextlib.contextmanager
def output_folder(out: PathLike) -> Iterator[Path]:
    """Make and lock a new or empty folder. If nothing gets written, what was made is removed."""
    folder = check_output_folder(out)
    made = [path for path in (folder, *folder.parents) if not path.exists()]
    try:
        with locked(folder):
            _refuse_if_used(folder)  # again, now that nobody else can write
            remove_partial_files(folder)
            yield folder
    finally:
        with contextlib.suppress(OSError):
            for path in made:
                path.rmdir()
