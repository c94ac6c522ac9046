"""Keeps compiled kernels on disk.

Numba's own cache misses an edit to a helper in another file, fails where no folder is writable,
and numbers its files through an index that two processes can overwrite. Here a file's name says
all that its code depends on, and the file appears whole or not at all, so no lock is needed.
"""

import contextlib
import functools
import hashlib
import os
import pickle
import re
import sys
import time
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llvmlite
import numba
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps
from numba.misc.appdirs import user_cache_dir
from tqdm import tqdm

PACKAGE = Path(__file__).parents[1]

_IMPORT = re.compile(r"^(?:from|import) (metaopt[\w.]*)(?: import (\([^)]*\)|.*))?", re.MULTILINE)


def _module_name(path: Path) -> str:
    return ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts)


def _stamp(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size


_FILES = {_module_name(path).removesuffix(".__init__"): path for path in PACKAGE.rglob("*.py")}
_STAMPS_AT_IMPORT = {name: _stamp(path) for name, path in _FILES.items()}


@functools.cache
def _source(module: str) -> str:
    return _FILES[module].read_text(encoding="utf-8")


@functools.cache
def _imports(module: str) -> list[str]:
    names = []
    for parent, members in _IMPORT.findall(_source(module)):
        names += [parent, *(f"{parent}.{member}" for member in re.findall(r"\w+", members))]
    return [name for name in names if name in _FILES]


def source_digest(module: str) -> str | None:
    """A hash of a module and of every metaopt module that it imports, directly or not.

    None if the files may not show the code in memory: one has been edited while this process ran,
    or the module is not part of the package.
    """
    found, waiting = set(), [module]
    while waiting:
        name = waiting.pop()
        if name in found or name not in _FILES:
            continue
        if _stamp(_FILES[name]) != _STAMPS_AT_IMPORT[name]:
            return None
        found.add(name)
        waiting += _imports(name)
    if not found:
        return None
    return hashlib.sha256("".join(map(_source, sorted(found))).encode()).hexdigest()


EDITIONS_KEPT = 3  # of each kernel, so that going back to another branch costs nothing
_SECONDS_KEPT = 30 * 24 * 3600  # after its last use
_CHECKSUM_LENGTH = hashlib.sha256().digest_size


def _folders() -> list[Path]:
    """All of them are read, and the first that is writable is written."""
    if numba.config.CACHE_DIR:
        return [Path(numba.config.CACHE_DIR, "metaopt-kernels")]
    return [PACKAGE / "__pycache__" / "kernels", Path(user_cache_dir("metaopt", False), "kernels")]


def _writable_folder() -> Path | None:
    for folder in _folders():
        with contextlib.suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            if os.access(folder, os.W_OK):
                return folder
    return None


@functools.cache  # once per process
def _announce() -> None:
    if sys.stderr is None or os.environ.get("METAOPT_WORKER"):
        return
    advice = "later runs reuse them"
    if _writable_folder() is None:
        advice = "to keep them, set NUMBA_CACHE_DIR to a writable folder"
    # tqdm's lock comes from multiprocessing, and making it would fix the start method.
    tqdm.write(f"metaopt: compiling kernels; {advice}", file=sys.stderr, nolock=True)


def _short_hash(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def _prune(folder: Path, kernel: str) -> None:
    """Remove a kernel's older editions, and any file that has long been unused."""
    last_used = {}
    for path in folder.iterdir():
        with contextlib.suppress(FileNotFoundError):  # another process may be pruning too
            last_used[path] = path.stat().st_mtime
    editions: set[str] = set()
    for path in sorted(last_used, key=last_used.__getitem__, reverse=True):
        is_own, edition = path.name.startswith(f"{kernel}-"), path.name.rpartition("-")[0]
        if is_own and len(editions) < EDITIONS_KEPT:
            editions.add(edition)
        if (is_own and edition not in editions) or last_used[path] < time.time() - _SECONDS_KEPT:
            path.unlink(missing_ok=True)


class KernelCache(NullCache):
    """Files are named KERNEL-EDITION-VARIANT.

    The edition stands for the sources and the compiler, the variant for the argument types and
    the processor.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._module = function.__module__
        self._kernel = f"{function.__module__}.{function.__name__}"
        self._is_closure = function.__closure__ is not None  # no source shows what it captured

    def _file_name(self, signature: Any, codegen: Any) -> str | None:
        sources = source_digest(self._module)
        if sources is None or self._is_closure:
            return None
        edition = _short_hash(sources, sys.version, numba.__version__, llvmlite.__version__)
        settings = numba.config.BOUNDSCHECK, int(numba.config.OPT)
        variant = _short_hash(str(signature), codegen.magic_tuple(), settings)
        return f"{self._kernel}-{edition}-{variant}.nbc"

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Unlike Numba's, it leaves `context.refresh()` to the compiler: that takes longest."""
        if name := self._file_name(signature, context.codegen()):
            for path in (folder / name for folder in _folders()):
                try:
                    content = path.read_bytes()
                except OSError:
                    continue
                checksum, payload = content[:_CHECKSUM_LENGTH], content[_CHECKSUM_LENGTH:]
                if hashlib.sha256(payload).digest() == checksum:
                    with contextlib.suppress(OSError):
                        os.utime(path)
                    return CompileResult._rebuild(context, *pickle.loads(payload))
        _announce()
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        name, folder = self._file_name(signature, compiled.codegen), _writable_folder()
        # Code that holds an address of this process is of no use to another.
        if name is None or folder is None or compiled.library.has_dynamic_globals:
            return
        payload, draft = dumps(compiled._reduce()), folder / f"{uuid.uuid4().hex}.tmp"
        with contextlib.suppress(OSError):  # a full disk costs only the next compilation
            try:
                draft.write_bytes(hashlib.sha256(payload).digest() + payload)
                draft.replace(folder / name)
            finally:
                draft.unlink(missing_ok=True)
            _prune(folder, self._kernel)
