"""Measures the published agents' speed: training beside MetaBox's, environments beside pygmo's DE.

Exits with status 1 if a figure misses its target. MetaBox needs a throw-away environment, which can
borrow torch and the rest from the development one. With that one active:

    python -m venv metabox-env
    metabox-env/bin/pip install --no-deps metaevobox==2.0.2 pandas==2.2.3 numpy==2.2.6 pytz \\
        gym==0.26.2 gym-notices dill==0.4.0 deap cmaes==0.11.1 GPUtil==1.4.0
    SITE='import site; print(site.getsitepackages()[0])'
    python -c "$SITE" > "$(metabox-env/bin/python -c "$SITE")/borrowed.pth"
    python benchmarks/published_speed.py --metabox metabox-env/bin/python
"""

import argparse
import contextlib
import itertools
import math
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import gymnasium
from speed_peers import pygmo_de
from speed_timing import BUDGET, Table, describe_machine, median_rates, print_table, rate, target
from threadpoolctl import threadpool_limits

from metaopt.agents.config import make_config
from metaopt.engine.engine import Engine
from metaopt.envs.registry import ENVIRONMENTS
from metaopt.training.learner import open_learner

# With the least ratio to MetaBox's training, if there is a target.
METHODS = {
    "de-ddqn": 20, "de-dqn": 20, "lde": 20, "rl-hpsde": 20, "rlde-afl": 4, "gleet": 4,
    "rlepso": None, "qlpso": 20, "rl-pso": None, "nrlpso": 20,
}  # fmt: skip
_LEAST_RATIO_TO_PYGMO = 2
_FUNCTIONS = ("1", "2", "3", "5", "15", "16", "17", "21")
_BATCH_SIZES = (32, 256, 2_048)
_ACTION_BATCHES = 17  # drawn before the timing, and taken in turn
_PYGMO_ROUNDS = 3
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
_METABOX_NOTE = """
MetaBox's rates count the evaluations that it charges to the budget. That flatters its de-dqn,
which charges 200 for a step that evaluates one new point, and its 100 members again."""


def _evaluation_rate(
    engine: Engine, step: Callable[[], Any], seconds: float, is_over: Callable[[], bool] = bool
) -> float:
    load, ended = engine.load, 0

    def counting_load(run: int, *arguments: Any) -> None:
        nonlocal ended
        ended += int(engine.used[run])
        load(run, *arguments)

    def work() -> int:
        before, end = int(engine.used.sum()), time.process_time() + seconds
        step()
        while time.process_time() < end and not is_over():
            step()
        return ended + int(engine.used.sum()) - before

    engine.load = counting_load
    return rate(work)


def training_rate(name: str, seconds: float) -> float:
    problems = f"bbob:f{','.join(_FUNCTIONS)}:d10"
    config = make_config(name, {"problems": problems, "budget": BUDGET, "workers": 1})
    with open_learner(config) as learner:
        # This compiles, and takes DQN past the steps that only fill its first batch.
        while learner.steps <= (config.learning.batch_size if config.agent == "dqn" else 0):
            learner.learn()
        engine, steps = learner.experience.envs.episodes.engine, config.run.steps
        return _evaluation_rate(engine, learner.learn, seconds, lambda: learner.steps >= steps)


def environment_rate(name: str, size: int, seconds: float) -> float:
    made = gymnasium.make_vec(ENVIRONMENTS[name].id, size, problems="cec2022:f4:d10", budget=BUDGET)
    with contextlib.closing(made) as envs:
        envs.action_space.seed(0)
        actions = itertools.cycle([envs.action_space.sample() for _ in range(_ACTION_BATCHES)])
        envs.reset(seed=0)
        envs.step(next(actions))  # compiles
        return _evaluation_rate(envs.episodes.engine, lambda: envs.step(next(actions)), seconds)


def metabox_rate(python: str, name: str, seconds: float) -> float:
    script = Path(__file__).with_name("metabox_speed.py")
    options = "--functions", *_FUNCTIONS, "--budget", str(BUDGET), "--seconds", str(seconds)
    command, variables = [python, script, name, *options], os.environ | _ONE_THREAD
    done = subprocess.run(command, capture_output=True, text=True, env=variables)
    if done.returncode:
        sys.exit(f"MetaBox's {name} failed:\n{done.stderr}")
    return float(done.stdout.split()[-1])


def _rounded(value: float) -> str:
    return f"{float(f'{value:.3g}'):,.0f}"


def _judged(ratio: float, least: int | None) -> tuple[str, str]:
    shown = f"{ratio:.2f}" if ratio < 100 else _rounded(ratio)
    return shown, target(str(least), ratio >= least) if least else "none"


def table(names: Sequence[str], seconds: float, metabox: str | None) -> Table:
    beside = ("MetaBox's", "Ratio", "Target") if metabox else ()
    alone = "Environment alone", "Batch", "pygmo's DE", "Ratio", "Target"
    yield "Method", "Training, evaluations/s", *beside, *alone
    _, peer_work = pygmo_de(10)
    for name in names:
        ours = training_rate(name, seconds)
        row = [f"`{name}`", _rounded(ours)]
        if metabox:
            theirs = metabox_rate(metabox, name, seconds)
            row += _rounded(theirs), *_judged(ours / theirs, METHODS[name])
        share = seconds / len(_BATCH_SIZES)
        best, size = max((environment_rate(name, size, share), size) for size in _BATCH_SIZES)
        (peer,) = median_rates([peer_work], _PYGMO_ROUNDS)
        row += _rounded(best), f"{size:,}", _rounded(peer)
        yield *row, *_judged(best / peer, _LEAST_RATIO_TO_PYGMO)


def main() -> int:
    layout = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=layout)
    parser.add_argument("methods", nargs="*", metavar="METHOD", help=" ".join(METHODS))
    parser.add_argument("--seconds", type=float, default=10, help="of CPU, each measurement [10]")
    parser.add_argument("--metabox", metavar="PYTHON", help="of MetaBox's environment")
    options = parser.parse_args()
    if unknown := set(options.methods) - set(METHODS):
        parser.error(f"unknown method {min(unknown)}; choose from {', '.join(METHODS)}")
    if not 0 < options.seconds < math.inf:
        parser.error("--seconds must be above 0, and finite")
    if options.metabox and not shutil.which(options.metabox):
        parser.error(f"--metabox: {options.metabox} is not a program")

    print(describe_machine())
    with threadpool_limits(1):
        misses = print_table(table(options.methods or [*METHODS], options.seconds, options.metabox))
    if options.metabox:
        print(_METABOX_NOTE)
    return int(misses > 0)


if __name__ == "__main__":
    sys.exit(main())
