"""Evaluations per second beside two peers that run in processes of their own."""

import json
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from speed_timing import Table, beside_peer, comparison, median_rates, time_training

_BATCHES = (8, 64, 512)  # runs
# With its population, and the evaluations of a timed batch, which evosax needs some seconds for.
_EVOSAX = {"de": (50, 2_560_000), "cma-es": (10, 1_024_000)}
_RL_DAS_TASK = {
    "problems": "cec2021:f2:d10",
    "period": 2_500,
    "envs": 128,
    "validation_episodes": 8,
}
_RL_DAS_STEPS = 20_480


def _ask(python: str, script: str, *arguments: object) -> Any:
    command = [python, str(Path(__file__).with_name(script)), *map(str, arguments)]
    return json.loads(subprocess.check_output(command).splitlines()[-1])


def _evosax_row(method: str, python: str, rounds: int) -> Sequence[str]:
    population, evaluations = _EVOSAX[method]
    sizes = "--population", population, "--evaluations", evaluations, "--batches", *_BATCHES
    theirs = _ask(python, "evosax_speed.py", method, *sizes)
    works = [comparison([method], "cec2022:f4:i1:d10", runs) for runs in _BATCHES]
    ours = dict(zip(_BATCHES, median_rates(works, min(rounds, 2)), strict=True))
    runs, their_runs = max(ours, key=ours.get), max(theirs, key=theirs.get)
    title, peer = f"`{method}` on cec2022 f4, {runs} runs", f"evosax, {their_runs} runs"
    return title, *beside_peer(ours[runs], peer, theirs[their_runs], 3)


def _rl_das_row(clone: str) -> Sequence[str]:
    time_training("rl-das", 2_560, 1, **_RL_DAS_TASK | {"envs": 16})  # compiles
    before = _ask(sys.executable, "rl_das_original.py", clone)
    ours = time_training("rl-das", _RL_DAS_STEPS, 1, **_RL_DAS_TASK).cpu_rate
    theirs = (before + _ask(sys.executable, "rl_das_original.py", clone)) / 2
    title = "RL-DAS training, everything included"
    return title, *beside_peer(ours, "its own environment", theirs, 100)


def table(chosen: Sequence[str], rounds: int, evosax: str | None, rl_das: str | None) -> Table:
    yield "Work at 10-D", "Million evaluations/s", "Peer", "Its rate", "Ratio", "Target"
    for method in _EVOSAX if evosax and "evosax" in chosen else ():
        yield _evosax_row(method, str(evosax), rounds)
    if rl_das and "rl-das" in chosen:
        yield _rl_das_row(rl_das)
