"""Kills real commands at random moments, resumes them, and compares their ends with whole runs'."""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

sys.path.append(str(Path(__file__).parents[1] / "tests/support"))
from interruptions import contents

SMALL = "--problems bbob:d5 --budget 5000 --validation-episodes 24"
JOBS = {
    "ppo": f"train ppo {SMALL} --steps 150000 --workers 2",
    "recurrent-ppo": f"train recurrent-ppo {SMALL} --env mixed --steps 80000",
    "dqn": "train dqn --env CartPole-v1 --steps 50000",
    "erl-re2": f"train erl-re2 {SMALL} --env parameter --steps 40000",
    "tune": f"tune pb2 {SMALL} --steps 30000 --members 3 --workers 2",
    "compare": "compare learned de jso cma-es --problems bbob:i1-3:d5 --budget 3e4 --workers 2"
    " --no-controls",
    "experiment": "experiment runs/ablation.toml",
}


def _start(words: list[str]) -> subprocess.Popen[str]:
    return subprocess.Popen(
        [sys.executable, "-m", "metaopt", *words, "--no-progress"],
        stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # `&` would ignore it
    )  # fmt: skip


def _seconds_to_finish(words: list[str]) -> float:
    began, process = time.monotonic(), _start(words)
    errors = process.communicate()[1]
    if process.returncode:
        raise SystemExit(errors)
    return time.monotonic() - began


def _kills_until_finished(words: list[str], out: Path, whole: float, seed: int) -> int:
    """Lives grow longer, so that each job ends at last."""
    rng, kills = np.random.default_rng(seed), 0
    while True:
        has_begun = (out / "resume/job.json").exists() or any(out.glob("*.csv"))
        has_begun &= words[0] != "experiment"  # which its own command finishes
        process = _start(["resume", str(out)] if has_begun else [*words, "--out", str(out)])
        try:
            errors = process.communicate(timeout=rng.uniform(0.1, 0.5 + kills / 20) * whole)[1]
        except subprocess.TimeoutExpired:
            if (kills := kills + 1) % 2:
                process.kill()
            else:
                os.killpg(process.pid, signal.SIGINT)  # as Ctrl-C does
            # Workers share its standard error, so this also waits for them to end.
            if "Traceback" in (errors := process.communicate(timeout=60)[1]):
                print(f"After an interruption:\n{errors}")
            continue
        if process.returncode:
            raise SystemExit(errors)
        return kills


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=[*JOBS])
    parser.add_argument("--seed", type=int, default=0, help="of the moments")
    options, is_sound = parser.parse_args(), True
    for name in options.jobs:
        with tempfile.TemporaryDirectory() as scratch:
            words, whole, cut = JOBS[name].split(), Path(scratch, "whole"), Path(scratch, "cut")
            seconds = _seconds_to_finish([*words, "--out", str(whole)])
            kills = _kills_until_finished(words, cut, seconds, options.seed)
            first, second = contents(whole), contents(cut)
        differing = [file for file in first | second if first.get(file) != second.get(file)]
        verdict = f"DIFFERENT: {differing}" if differing else f"all {len(first)} files are the same"
        print(f"{name}: {seconds:.0f} s when whole; after {kills} kills, {verdict}", flush=True)
        is_sound &= not differing
    raise SystemExit(0 if is_sound else 1)


if __name__ == "__main__":
    main()
