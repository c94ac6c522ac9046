"""The largest job and the largest file that metaopt takes. See docs/reference/limits.md.

How much memory this process may use, and the refusal of what would need more.
"""

import contextlib
import math
import types
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import psutil

from metaopt.inputs.errors import InputError, whole_number

MAX_DIM = 100_000
MAX_SUITE_DIM = 100
MAX_LARGE_SUITE_DIM = 640
MAX_CONSTRAINED_SUITE_DIM = 40
MAX_INSTANCE = 999_999
MAX_BUDGET = 10**12
MAX_SEED = 2**63 - 1
MAX_PROBLEMS = 1_000_000
MAX_RUNS = 100_000
MAX_ROWS = 10_000_000
MAX_ENVS = 100_000
MAX_WORKERS = 1_024
MAX_MEMBERS = 1_000
MAX_POPULATION = 100_000
MAX_ROUNDS = 100_000
MAX_TRIALS = 1_000_000
MAX_CELLS = 100_000
MAX_WIDTH = 65_536
MAX_SETTING = 10**12
MAX_TEXT_BYTES = 10**7
MAX_CSV_BYTES = 4 * 10**9
MAX_STORED_BYTES = 10**11

EVERY_CORE = -1  # as a number of workers

_ALWAYS_FITS = 10**7  # so that small jobs never ask the system
_UNITS = ("bytes", "kB", "MB", "GB", "TB", "PB")


def checked_budget(budget: object) -> int:
    return whole_number("budget", budget, 1, MAX_BUDGET)


def checked_workers(workers: object) -> int:
    count = whole_number("workers", workers, -math.inf)
    if count != EVERY_CORE and not 1 <= count <= MAX_WORKERS:
        raise InputError(
            f"workers must be from 1 to {MAX_WORKERS:,}, or {EVERY_CORE} for every core, "
            f"not {count}"
        )
    return count


def require_memory(needs: Mapping[str, float]) -> None:
    """Refuse a job whose parts cannot fit together. `needs` has each part's name and bytes."""
    if (total := sum(needs.values())) > _ALWAYS_FITS and total > (usable := usable_memory()):
        largest = max(needs, key=needs.__getitem__)
        share = "mostly " * (len(needs) > 1)
        raise InputError(
            f"this needs about {size_text(total)} of memory, {share}for {largest}, "
            f"and there is only {size_text(usable)}"
        )


def array_bytes(name: str, make: Callable[[], object]) -> int:
    """The size of the arrays in what `make` builds, which is called `name` if it cannot be.

    The system gives zeros no memory until they are written, so this costs little at any size.
    """
    try:
        made = make()
    except MemoryError as error:
        raise InputError(f"there is not enough memory for {name}: {error}") from None
    return sum(p.nbytes for p in parts_of(made) if isinstance(p, np.ndarray) and p.base is None)


def parts_of(whole: object, but: tuple[type, ...] = ()) -> Iterator[object]:
    """Each object that it holds, at any depth, and the arrays that its arrays are views of."""
    waiting, seen = [whole], dict[int, object]()
    while waiting:
        if id(part := waiting.pop()) in seen or isinstance(part, but):
            continue
        seen[id(part)] = part
        yield part
        if isinstance(part, np.ndarray):
            waiting.append(part.base)
        elif isinstance(part, tuple | list | dict):
            waiting += part.values() if isinstance(part, dict) else part
        elif not (callable(part) or isinstance(part, types.ModuleType)):
            waiting += getattr(part, "__dict__", {}).values()


def usable_memory(root: Path = Path("/")) -> int:
    """In bytes: the machine's, or less if a control group says so. Swap does not count."""
    groups = cgroup_settings("memory", ["memory.max", "memory.limit_in_bytes"], root)
    limits = [int(word) for words in groups for word in words if word.isdecimal()]
    return min([psutil.virtual_memory().total, *limits])


def cgroup_settings(controller: str, files: Sequence[str], root: Path) -> Iterator[list[str]]:
    """The words in these files, for this process's control group and each one around it.

    That is where a container or a batch system sets its limits, which psutil does not read.
    """
    with contextlib.suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text(encoding="utf-8").splitlines():
            _, controllers, path = line.split(":", 2)
            if controllers and controller not in controllers.split(","):
                continue
            group = Path(path.lstrip("/"))
            for level in (group, *group.parents):
                paths = [root / "sys/fs/cgroup" / controllers / level / name for name in files]
                texts = (each.read_text(encoding="utf-8") for each in paths if each.exists())
                yield " ".join(texts).split()


def size_text(size: float) -> str:
    power = min(int(math.log10(max(size, 1))) // 3, len(_UNITS) - 1)
    return f"{size / 1000**power:,.1f}".removesuffix(".0") + f" {_UNITS[power]}"
