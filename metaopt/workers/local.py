"""The cores that this process may use, and keeping its libraries to one of them."""

import contextlib
import math
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from threadpoolctl import threadpool_limits

from metaopt.memory import cgroup_settings

IN_WORKER = "METAOPT_WORKER"
_THREAD_COUNTS = ("OMP_NUM", "OPENBLAS_NUM", "MKL_NUM", "VECLIB_MAXIMUM", "NUMBA_NUM")
WORKER_ENVIRONMENT = {IN_WORKER: "1"} | {f"{name}_THREADS": "1" for name in _THREAD_COUNTS}


def cgroup_quota(root: Path = Path("/")) -> float:
    """The tightest CPU quota, in cores, of this process's control group and those around it."""
    groups = cgroup_settings("cpu", ["cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"], root)
    quotas = [words for words in groups if len(words) == 2 and words[0].isdecimal()]
    return min((int(time) / int(period) for time, period in quotas), default=math.inf)


def _slurm_allocation() -> float:
    """A site need not enforce it by affinity or by a quota."""
    for name in ("SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE"):
        if (text := os.environ.get(name, "").strip()).isdecimal() and int(text):
            return int(text)
    return math.inf


def usable_cores() -> int:
    """As the affinity, the quota and SLURM allow. A worker has one."""
    if IN_WORKER in os.environ:
        return 1
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, int(min(cores or 1, cgroup_quota(), _slurm_allocation())))


@contextlib.contextmanager
def one_torch_thread() -> Iterator[None]:
    """Networks this small gain nothing from more, and results would depend on their number."""
    if (torch := sys.modules.get("torch")) is None:  # then nothing here has a network
        yield
        return
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextlib.contextmanager
def one_thread() -> Iterator[None]:
    """Compute as a worker does: it rounds alike, and leaves the other cores to the workers."""
    with one_torch_thread(), threadpool_limits(1, "blas"):
        yield
