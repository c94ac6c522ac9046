"""Output folders with one writer, and files that are written whole or not at all."""

import contextlib
import errno
import os
import re
import shutil
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from metaopt.inputs.errors import InputError
from metaopt.inputs.text_files import PathLike, given_path

LOCK_FILE, LEASE_FILE, JOURNAL_FOLDER = ".lock", ".lease", "resume"
REPORT_FILE = "report.html"  # the last that a report writes
EXPERIMENT_FILE, SUMMARY_FILE = "experiment.json", "summary.txt"
JOB_FILE = f"{JOURNAL_FOLDER}/job.json"
_PARTIAL = ".partial"
_PAUSES = [0.01 * 2**k for k in range(11)]  # 20 seconds in all
_NO_FLOCK = (errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP)
LEASE_SECONDS = 20.0


def write_whole(path: Path, content: bytes | str) -> None:
    """Replace a file in one step, so that a crash or a full disk leaves the old one whole."""
    partial = path.with_name(f".{path.name}{_PARTIAL}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())  # or a power cut could keep the new name without its content
        patiently(partial.replace, path)
    except BaseException as error:
        with contextlib.suppress(OSError):
            partial.unlink()
        if isinstance(error, OSError):
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None
        raise


def patiently(change: Callable[..., object], *arguments: Path) -> None:
    """Windows renames or removes no file that a reader, such as a virus scanner, has open."""
    for pause in _PAUSES:
        with contextlib.suppress(PermissionError):
            change(*arguments)
            return
        time.sleep(pause)
    try:
        change(*arguments)
    except PermissionError as error:
        cause = f"{error.strerror}; close any program that has this file open"
        raise PermissionError(error.errno, cause, error.filename) from None


def remove_partial_files(folder: Path) -> None:
    """What a kill in the middle of `write_whole` or `whole_folder` leaves."""
    for path in list(folder.rglob(f".*{_PARTIAL}")):
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)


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


@contextlib.contextmanager
def whole_folder(out: PathLike) -> Iterator[Path]:
    """A place for files that reach `out` only once all are written, so a failure leaves none."""
    with output_folder(out) as folder:
        (draft := folder / f".files{_PARTIAL}").mkdir()
        moved = []
        try:
            yield draft
            for path in sorted(draft.iterdir(), key=lambda path: path.name == REPORT_FILE):
                patiently(path.replace, folder / path.name)
                moved.append(path)
        except BaseException as error:
            if isinstance(error, OSError) and isinstance(error.filename, str):
                error.filename = error.filename.replace(str(draft), str(folder))
            with contextlib.suppress(OSError):
                for path in moved:
                    (folder / path.name).replace(path)
            raise
        finally:
            shutil.rmtree(draft, ignore_errors=True)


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


def _refuse_if_used(folder: Path) -> None:
    if (folder / JOB_FILE).exists():
        raise InputError(
            f"the output folder {folder} holds an unfinished run; continue it with "
            "`metaopt resume`, or name a new or empty one"
        )
    if not holds_nothing(folder):
        raise InputError(f"the output folder {folder} already holds files; name a new or empty one")


def holds_nothing(folder: Path) -> bool:
    """But for what a run leaves that is killed before its first file."""
    return all(
        path.name.startswith(LEASE_FILE)
        or path.name == LOCK_FILE
        or (path.name.startswith(".") and path.name.endswith(_PARTIAL))
        or (path.name == JOURNAL_FOLDER and path.is_dir() and holds_nothing(path))
        for path in folder.iterdir()
    )


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Be the folder's only writer. The lock is freed however the process ends."""
    lock = _acquire(folder)
    try:
        yield
    finally:
        # Where work is left, two who came next could otherwise lock two different files.
        if not (folder / JOB_FILE).exists():
            with contextlib.suppress(OSError):
                (folder / LOCK_FILE).unlink()
        lock.release()


def _acquire(folder: Path) -> Any:
    from filelock import FileLock, SoftFileLease, Timeout  # slow to import

    folder.mkdir(parents=True, exist_ok=True)  # only now, so that it is not long without a journal
    lock: Any = FileLock(folder / LOCK_FILE, blocking=False, fallback_to_soft=False)
    try:
        try:
            lock.acquire()
        except OSError as error:
            if error.errno not in _NO_FLOCK:
                raise
            # filelock's own fallback is a marker that no other host may ever break.
            lock = SoftFileLease(folder / LEASE_FILE, lease_duration=LEASE_SECONDS)
            lock.acquire(timeout=1.5 * LEASE_SECONDS)
    except Timeout:
        raise InputError(f"another run is writing to {folder}") from None
    return lock


def slug(number: int, name: str) -> str:
    """A file name that is safe everywhere; the number keeps it unique."""
    return "-".join([f"{number:02}", *re.findall("[a-z0-9]+", name.lower())])[:60]
