"""Time and memory of `metaopt report` over 15 methods and 24 functions, at 51 and 510 runs.

    python benchmarks/report_scale.py

The 51 runs are real. The larger input repeats them under other seeds, which costs a report as much
as new runs would. Each report is a fresh process, with its start-up included. Needs a Unix.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import metaopt
from metaopt.results.results import Results

INSTANCES, REPEATS, FACTOR = 3, 17, 10


def write_inputs(folder: Path, budget: int) -> None:
    problems = f"bbob:f1-24:i1-{INSTANCES}:d10"
    results = metaopt.compare(
        metaopt.methods()[:15], problems, budget, runs=REPEATS, progress=False
    )
    for times in (1, FACTOR):
        (folder / str(times)).mkdir()
        repeated(results, times).save(folder / str(times))


def repeated(results: Results, times: int) -> Results:
    count = len(results.runs)
    larger = results.take(np.tile(np.arange(count), times))
    larger.runs["seed"] += REPEATS * np.repeat(np.arange(times), count)
    return larger


def measure(results: Path, out: Path) -> tuple[float, float, float]:
    """CPU seconds, wall seconds and peak megabytes."""
    command = [sys.executable, "-m", "metaopt", "report", str(results), "--out", str(out)]
    began = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("the report failed")
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return usage.ru_utime + usage.ru_stime, time.perf_counter() - began, megabytes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--budget", type=int, default=2_000, help="evaluations per run")
    parser.add_argument("--write", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.write:
        return write_inputs(arguments.write, arguments.budget)
    with tempfile.TemporaryDirectory() as name:
        # In another process, because a child's peak memory starts from its parent's.
        command = [sys.executable, __file__, "--budget", str(arguments.budget), "--write", name]
        subprocess.run(command, check=True)
        figures = [measure(Path(name, str(n)), Path(name, f"report-{n}")) for n in (1, FACTOR)]
    for times, (cpu, wall, memory) in zip((1, FACTOR), figures, strict=True):
        runs = INSTANCES * REPEATS * times
        print(f"{runs:4} runs: {cpu:6.1f} s of CPU, {wall:6.1f} s of wall time, {memory:6.0f} MB")
    cpu, _, memory = np.divide(figures[1], figures[0])
    print(f"{FACTOR} times the runs: {cpu:.1f} times the CPU time, {memory:.1f} times the memory")


if __name__ == "__main__":
    main()
