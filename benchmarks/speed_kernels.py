"""Looks inside: each hot kernel's machine code, and where the time of an evaluation goes."""

import contextlib
import importlib
import platform
import re
import tempfile
import time
from collections.abc import Callable, Sequence
from typing import Any
from unittest import mock

import numba
from speed_timing import Table, comparison, in_fresh_process, rate, target

from metaopt.objectives.bbob.suite import BBOBEvaluator
from metaopt.solvers.lookup import find_method

_HOT_KERNELS = (
    "objectives.bbob.suite._evaluate", "objectives.cec.suite._evaluate", "optimizers.de._ask",
    "optimizers.l_shade._ask", "optimizers.cma.optimizer._ask", "optimizers.cma.optimizer._tell",
)  # fmt: skip
_ARITHMETIC = re.compile(r"^\s+v?(?:add|sub|mul|div|sqrt|fn?m(?:add|sub)\d+)([sp])d\s", re.M)
_LEAST_VECTOR_COUNT = 10
_STAGES = ("ask", "evaluate", "tell", "make instances")


def _compile_and_read() -> list[tuple[str, float, int, int]]:
    """Each kernel's seconds to compile, and its vector and scalar arithmetic instructions."""
    with tempfile.TemporaryDirectory() as empty:
        numba.config.CACHE_DIR = empty  # code from the cache cannot be read
        comparison(["de", "l-shade"], "cec2022:f4:i1:d10", 1, 1_000)()
        comparison(["ipop-cma-es"], "bbob:f15:i1:d10", 1, 1_000)()
    found = []
    for name in _HOT_KERNELS:
        module, _, function = name.rpartition(".")
        kernel = getattr(importlib.import_module(f"metaopt.{module}"), function)
        signature = kernel.signatures[0]
        widths = _ARITHMETIC.findall(kernel.inspect_asm(signature))
        seconds = kernel.get_metadata(signature)["timers"]["compiler_lock"]
        found.append((name, seconds, widths.count("p"), widths.count("s")))
    return found


def vector_table(chosen: Sequence[str]) -> Table:
    yield "Kernel", "Seconds to compile", "Vector arithmetic instructions", "Scalar ones"
    if "compile" not in chosen or platform.machine() not in ("x86_64", "AMD64"):
        return
    for name, seconds, vector, scalar in in_fresh_process(_compile_and_read):
        counted = target(str(vector), vector >= _LEAST_VECTOR_COUNT)
        yield f"`{name}`", f"{seconds:.1f}", counted, str(scalar)


def _nanoseconds_by_stage(method: str, dim: int) -> list[float]:
    """Each of `_STAGES`, the rest and the whole, per evaluation."""
    seconds, optimizer = [0.0] * len(_STAGES), find_method(method).optimizer
    places = zip([optimizer, BBOBEvaluator] * 2, ("ask", "evaluate", "tell", "load"), strict=True)

    def timed(stage: int, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            began = time.perf_counter()
            result = function(*arguments)
            seconds[stage] += time.perf_counter() - began
            return result

        return call

    work = comparison([method], f"bbob:f1-24:i1-3:d{dim}", 1)
    comparison([method], f"bbob:f1:i1:d{dim}", 1)()  # compiles
    with contextlib.ExitStack() as patches:
        for stage, (owner, name) in enumerate(places):
            patches.enter_context(
                mock.patch.object(owner, name, timed(stage, getattr(owner, name)))
            )
        began = time.perf_counter()
        per_evaluation = 1e9 / rate(work)
        whole = time.perf_counter() - began
    return [each / whole * per_evaluation for each in (*seconds, whole - sum(seconds), whole)]


def profile_table(chosen: Sequence[str], dims: Sequence[int]) -> Table:
    yield "Nanoseconds per evaluation", "D", *_STAGES, "the rest", "all"
    for dim in dims if "profile" in chosen else ():
        for method in ("de", "l-shade", "ipop-cma-es"):
            figures = (f"{each:.0f}" for each in _nanoseconds_by_stage(method, dim))
            yield f"`{method}` on the 24 BBOB functions", str(dim), *figures
