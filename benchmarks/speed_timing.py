"""What the speed benchmarks share: interleaved timing, fresh processes and Markdown tables."""

import contextlib
import csv
import functools
import multiprocessing
import os
import platform
import re
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import metaopt

BUDGET = 20_000
_MISSED = "**missed**"

Work = Callable[[], float]  # returns the evaluations or steps that it made
Table = Iterator[Sequence[str]]  # the heading, then the rows as they are measured


def rate(work: Work, clock: Callable[[], float] = time.process_time) -> float:
    began = clock()
    return work() / (clock() - began)


def median_rates(
    works: Sequence[Work], rounds: int, clock: Callable[[], float] = time.process_time
) -> list[float]:
    """The works take turns. The first round compiles and fills caches, and is dropped."""
    rates = [[rate(work, clock) for work in works] for _ in range(1 + rounds)]
    return np.median(rates[1:], axis=0).tolist()


def comparison(
    methods: list[str], problems: str, runs: int, budget: int = BUDGET, workers: int = 1
) -> Work:
    def work() -> float:
        results = metaopt.compare(
            methods, problems, budget, runs=runs, workers=workers, progress=False
        )
        return results.runs["evaluations"].sum()

    return work


class Timed(NamedTuple):
    cpu_rate: float  # evaluations per second
    wall_rate: float


@functools.cache  # two rows need the default one
def time_training(agent: str, steps: int | None, workers: int, **settings: Any) -> Timed:
    """Validation is in the time, and its evaluations are left out of the count."""
    settings |= {"env_version": 0} if agent == "ppo" else {}  # whose members' own work is small
    if steps:  # validation keeps about the share of the work that it has by default
        shorter = {"steps": steps, "validations": 1, "validation_episodes": -(-steps // 1_500)}
        settings = shorter | settings
    with tempfile.TemporaryDirectory() as folder:
        began = np.array([time.process_time(), time.perf_counter()])
        out = metaopt.train(agent, folder, workers=workers, progress=False, **settings)
        seconds = [time.process_time(), time.perf_counter()] - began
        with (out / "metrics.csv").open(encoding="utf-8") as file:
            rows = list(csv.DictReader(file))
    episodes = np.diff([0, *(int(row["episodes"]) for row in rows)])
    return Timed(*np.nansum(episodes * [float(row["mean_evaluations"]) for row in rows]) / seconds)


def training_title(steps: int | None) -> str:
    return f"PPO training of {steps:,} steps" if steps else "PPO training on portfolio-v0"


def in_fresh_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def target(text: str, is_met: bool) -> str:
    return text if is_met else f"{text}, {_MISSED}"


def beside_peer(ours: float, peer: str, theirs: float, least_ratio: float) -> Sequence[str]:
    """A row's cells: both rates in millions, their ratio and its target."""
    figures = f"{ours / 1e6:#.3g}", peer, f"{theirs / 1e6:#.3g}", f"{ours / theirs:.1f}"
    return *figures, target(f"{least_ratio:g}", ours / theirs >= least_ratio)


def print_table(table: Table) -> int:
    """Print a table unless it has no rows, and count the targets that it misses."""
    heading, misses = next(table), 0
    for number, row in enumerate(table):
        if number == 0:
            print(f"\n| {' | '.join(heading)} |\n{'|---' * len(heading)}|")
        print(f"| {' | '.join(row)} |", flush=True)
        misses += any(_MISSED in cell for cell in row)
    return misses


def describe_machine() -> str:
    processor = platform.processor() or platform.machine()
    with contextlib.suppress(OSError):
        text = Path("/proc/cpuinfo").read_text(encoding="utf-8")
        if name := re.search(r"model name\s*: (.*)", text):
            processor = name[1] + (" with AVX-512" if "avx512f" in text else " without AVX-512")
    packages = ("numba", "ioh", "pygmo", "minionpy", "modcma", "scipy")
    versions = ", ".join(f"{name} {metadata.version(name)}" for name in packages)
    return f"{processor}, {os.cpu_count()} cores; Python {platform.python_version()}, {versions}."
