"""What this process shares with the user's program: cores, threads and global settings.

torch's default dtype, device and gradient mode belong to the program. Agents learn under the usual
ones, so that a seed gives the same weights in any program. The user's objectives and environments
run under the program's, on workers too.
"""

import contextlib
import importlib
import math
import os
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from threadpoolctl import threadpool_limits
from tqdm import tqdm

from metaopt.inputs.limits import cgroup_settings

IN_WORKER = "METAOPT_WORKER"
_THREAD_COUNTS = ("OMP_NUM", "OPENBLAS_NUM", "MKL_NUM", "VECLIB_MAXIMUM", "NUMBA_NUM")
WORKER_ENVIRONMENT = {IN_WORKER: "1"} | {f"{name}_THREADS": "1" for name in _THREAD_COUNTS}


def usable_cores() -> int:
    """As the affinity, the quota and SLURM allow. A worker has one."""
    if IN_WORKER in os.environ:
        return 1
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, int(min(cores or 1, cgroup_quota(), _slurm_allocation())))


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


@contextlib.contextmanager
def one_thread() -> Iterator[None]:
    """Compute as a worker does: it rounds alike, and leaves the other cores to the workers."""
    with one_torch_thread(), threadpool_limits(1, "blas"):
        yield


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


class TorchDefaults(NamedTuple):
    dtype: str = "float32"
    device: str = "cpu"
    gradients: bool = True

    @classmethod
    def present(cls) -> "TorchDefaults":
        if (torch := sys.modules.get("torch")) is None:
            return cls()
        probe = torch.empty(0)  # `get_default_device` misses a `with` block in torch 2.6
        return cls(str(probe.dtype).partition(".")[2], str(probe.device), torch.is_grad_enabled())

    def install(self) -> None:
        """For good, in a worker."""
        if self != self.present():
            torch = importlib.import_module("torch")
            torch.set_default_dtype(getattr(torch, self.dtype))
            torch.set_default_device(None if self.device == "cpu" else self.device)
            torch.set_grad_enabled(self.gradients)


@contextlib.contextmanager
def torch_defaults(**wanted: Any) -> Iterator[None]:
    """Changes only what differs: the dtype is shared by all threads, and a device slows torch."""
    torch, before = sys.modules["torch"], TorchDefaults.present()
    during = before._replace(**wanted)
    with contextlib.ExitStack() as undo:
        if during.dtype != before.dtype:
            undo.callback(torch.set_default_dtype, torch.get_default_dtype())
            torch.set_default_dtype(getattr(torch, during.dtype))
        if during.device != before.device:
            undo.enter_context(torch.device(during.device))
        if during.gradients != before.gradients:
            undo.enter_context(torch.inference_mode(False))
            undo.enter_context(torch.set_grad_enabled(during.gradients))
        yield


def usual_torch_defaults() -> contextlib._GeneratorContextManager[None]:
    return torch_defaults(**TorchDefaults()._asdict())


class ProgressBar(tqdm):
    """tqdm's usual lock comes from multiprocessing, and making it would fix the start method."""


ProgressBar.set_lock(threading.RLock())
