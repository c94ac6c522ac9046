"""What an unfinished run keeps in its folder, so that `resume` can go on with it."""

import contextlib
import hashlib
import json
import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from metaopt.files.fingerprints import (
    UNTRIED,
    Fingerprints,
    difference,
    from_stored,
    with_outputs,
    without_parts,
    without_state,
)
from metaopt.files.folders import (
    JOB_FILE,
    JOURNAL_FOLDER,
    locked,
    output_folder,
    patiently,
    remove_partial_files,
)
from metaopt.files.formats import check_shape, read_json, write_json
from metaopt.inputs.errors import InputError
from metaopt.inputs.text_files import PathLike

FORMAT = 1
_KIND, _STATE_FILE = "job", "state.pt"
_SHAPE = {"arguments": {str: object}, "workers": int | None, "directory": str, "inputs": {str: str}}
_HINT = "to continue, run: metaopt resume "


@dataclass(frozen=True)
class Job:
    command: str
    arguments: dict[str, Any]  # plain values, with users' objects as `module:attribute`
    workers: int | None = None
    # Where the arguments' relative paths start.
    directory: str = field(default_factory=lambda: str(Path.cwd()))
    inputs: dict[str, str] = field(default_factory=dict)  # see `Journal.hold_to`
    fingerprints: Fingerprints = field(default_factory=dict)  # see `Journal.hold_to_code`


@dataclass(frozen=True)
class Journal:
    """Of the run in `folder`. The run is finished once the job's file is gone."""

    folder: Path
    job: Job
    _takers: list[Callable[[], Fingerprints]] = field(default_factory=list)

    @property
    def work_folder(self) -> Path:
        return self.folder / JOURNAL_FOLDER

    @property
    def state_file(self) -> Path:
        return self.work_folder / _STATE_FILE

    def hold_to(self, inputs: Mapping[str, str], is_last: bool = True) -> None:
        """Note a digest of each thing that the arguments only name, or refuse one that changed."""
        for name, present in inputs.items():
            if self.job.inputs.setdefault(name, present) != present:
                raise self.changed(name)
        if is_last:
            self.save()

    def hold_to_code(
        self, take: Callable[[], Fingerprints], taken: Fingerprints | None = None
    ) -> None:
        """The same for what `take` gives, or has `taken` already. The next `hold_to` saves it."""
        held = self.job.fingerprints
        for name, present in (taken or take()).items():
            held[name] = with_outputs(held.get(name, present), present)
            if part := difference(held[name], present):
                raise self.changed(name, part)
        self._takers.append(take)

    def forget(self, parts: Mapping[str, Iterable[str]]) -> None:
        """Hold no longer to these parts of each fingerprint."""
        held = self.job.fingerprints
        left = {name: without_parts(each, {*parts.get(name, ())}) for name, each in held.items()}
        if left != held:
            held.update(left)
            self.save()

    def forget_state(self, tried: Iterable[str] = ()) -> None:
        """What code changes itself must not count as an edit. The `tried` have run in full."""
        held = self.job.fingerprints
        for take in self._takers:
            if (steady := without_state(held, take())) != held:
                held.update(steady)
                self.save()
        self.forget(dict.fromkeys(tried, (UNTRIED,)))

    def changed(self, name: str, part: str = "") -> InputError:
        return InputError(
            f"{name} changed after the run in {self.folder} began{f' (in {part})' * bool(part)}; "
            "undo that, or start anew in another folder"
        )

    def save(self) -> None:
        write_json(self.folder / JOB_FILE, _KIND, FORMAT, asdict(self.job))

    def remove(self) -> None:
        patiently((self.folder / JOB_FILE).unlink)
        remove_saved_work(self.folder)

    def has_work(self) -> bool:
        files = (path for path in self.folder.rglob("[!.]*") if path.is_file())
        return any(path != self.folder / JOB_FILE for path in files)


@contextlib.contextmanager
def new_journal(out: PathLike, job: Job) -> Iterator[Journal]:
    """Run `job` in a new or empty folder. Bad input that shows before any work leaves no trace."""
    with output_folder(out) as folder:
        journal = Journal(folder, job)
        journal.save()
        try:
            with until_finished(journal):
                yield journal
        except Exception as error:
            if not resume_hint(error) and not journal.has_work():
                journal.remove()
            raise


@contextlib.contextmanager
def reopened_journal(folder: Path, check: Callable[[Job], None]) -> Iterator[Journal]:
    """Of an unfinished run. `check` raises `Unfit` if the job's command or arguments are wrong."""
    with locked(folder):
        if not is_unfinished(folder):
            raise InputError(f"another run has just finished in {folder}")
        with read_json(folder / JOB_FILE, _KIND, FORMAT) as table:
            job = stored_job(table, check)
        remove_partial_files(folder)
        with until_finished(Journal(folder, job)) as journal:
            yield journal


def stored_job(table: dict[str, Any], check: Callable[[Job], None]) -> Job:
    check_shape(table, _SHAPE)
    check(job := replace(Job(**table), fingerprints=from_stored(table)))
    return job


@contextlib.contextmanager
def until_finished(journal: Journal) -> Iterator[Journal]:
    """Removes the journal if the block ends well."""
    try:
        yield journal
    except BaseException as error:
        if isinstance(error, KeyboardInterrupt | OSError | MemoryError):
            error.add_note(_HINT + shlex.quote(str(journal.folder)))
        with contextlib.suppress(OSError):
            journal.forget_state()
        raise
    journal.remove()


def is_unfinished(folder: Path) -> bool:
    return (folder / JOB_FILE).is_file()


def resume_hint(error: BaseException) -> str:
    """How to go on with the outermost job after this error, as the end of a line; or nothing."""
    return "".join([f"; {n}" for n in getattr(error, "__notes__", ()) if n.startswith(_HINT)][-1:])


def remove_saved_work(folder: Path) -> None:
    """Only the files that a journal writes, since a user may have put others there."""
    saved = folder / JOURNAL_FOLDER
    for path in [*saved.glob(_STATE_FILE), *saved.glob("batch-*-*.npz")]:
        patiently(path.unlink)
    with contextlib.suppress(OSError):
        saved.rmdir()


def digest(value: Any) -> str:
    """Of what JSON can hold, and of anything else as text. Journals store these."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:16]
