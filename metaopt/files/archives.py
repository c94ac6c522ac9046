"""The files in a folder, a .zip or a .tgz, read alike. Nothing is unpacked onto the disk."""

import functools
import posixpath
import re
import tarfile
import zipfile
from collections.abc import Callable
from pathlib import Path

from metaopt.inputs.errors import InputError
from metaopt.inputs.text_files import check_size, read_bytes

_ARCHIVES = (".zip", ".tgz", ".tar", ".tar.gz", ".tar.bz2", ".tar.xz")


def is_archive(name: str) -> bool:
    return name.lower().endswith(_ARCHIVES)


class FileTree:
    """Those files at any depth whose names end in one of `endings`, by their relative names."""

    def __init__(self, root: Path, endings: tuple[str, ...]) -> None:
        self.root, self._endings = root, endings
        self._readers: dict[str, Callable[[], bytes]] = {}
        if root.is_dir():
            for path in root.rglob("*"):
                if self._is_wanted(name := path.relative_to(root).as_posix()) and path.is_file():
                    self._readers[name] = functools.partial(read_bytes, path)
        else:
            self._unpack()
        self.names = sorted(self._readers, key=_numbers_in_order)
        self._by_lower_case = {name.lower(): name for name in self.names}

    def path(self, name: str) -> Path:
        """For messages."""
        return self.root / name

    def read(self, name: str) -> bytes:
        return self._readers[name]()

    def beside(self, name: str, relative: str) -> str:
        """What the file `name` means by a path, which it may have written on Windows."""
        found = _normal(posixpath.join(posixpath.dirname(name), relative))
        return found if found in self._readers else self._by_lower_case.get(found.lower(), found)

    def __contains__(self, name: str) -> bool:
        return name in self._readers

    def _is_wanted(self, name: str) -> bool:
        is_shadow = posixpath.basename(name).startswith("._")  # macOS adds one for each file
        return name.lower().endswith(self._endings) and not is_shadow

    def _unpack(self) -> None:
        total = 0

        def add(name: str, size: int, read: Callable[[], bytes]) -> None:
            nonlocal total
            if self._is_wanted(name := _normal(name)):
                check_size(f"{self.root}, unpacked,", total := total + size)
                self._readers[name] = functools.partial(bytes, read())

        try:
            if self.root.suffix.lower() == ".zip":
                with zipfile.ZipFile(self.root) as zipped:
                    for each in zipped.infolist():
                        add(each.filename, each.file_size, functools.partial(zipped.read, each))
            else:
                # To the very end, where the compressed stream has its checksum.
                with tarfile.open(name=self.root, encoding="utf-8", ignore_zeros=True) as tar:
                    for member in tar:
                        if member.isfile() and (file := tar.extractfile(member)):
                            add(member.name, member.size, file.read)
        except (InputError, MemoryError, PermissionError):
            raise
        except Exception as error:  # unpackers raise nearly anything on foreign bytes
            cause = str(error).splitlines()[0].rstrip(":") if str(error) else type(error).__name__
            raise InputError(f"{self.root} is damaged, or is no archive ({cause})") from None


def _normal(name: str) -> str:
    return posixpath.normpath(name.replace("\\", "/")).lstrip("/")


def _numbers_in_order(name: str) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)
