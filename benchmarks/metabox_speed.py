"""Prints the evaluations that one of MetaBox's agents is charged per CPU-second of its training.

published_speed.py runs this in MetaBox's environment, and says how to make that.
"""

import argparse
import contextlib
import copy
import statistics
import sys
import tempfile
import time
from typing import Any
from unittest.mock import MagicMock

import numpy as np

# MetaBox imports these, and none of the ten agents uses them in its serial mode.
_UNUSED = ("ray", "openai", "tianshou", "xgboost", "pypop7.optimizers.de")


class _TimeIsUp(Exception):
    pass


def _training_rate(agent: Any, env: Any, seconds: float) -> float:
    """From an episode's first step to its end, or to the first update after `seconds`.

    So the steps that are timed come with their share of the learning.
    """
    step, optimizer = env.step, env.optimizer
    began, charged, updates = 0.0, 0, agent.learning_time

    def counted_step(action: Any) -> Any:
        nonlocal began, charged, updates
        began = began or time.process_time()
        if agent.learning_time > updates and time.process_time() - began >= seconds:
            raise _TimeIsUp
        updates, before = agent.learning_time, optimizer.fes
        result = step(action)
        charged += optimizer.fes - before
        return result

    env.step = counted_step
    with contextlib.suppress(_TimeIsUp):
        agent.train_episode(envs=[env], seeds=[0], para_mode="dummy")
    return charged / (time.process_time() - began)


def measure(name: str, functions: list[int], budget: int, seconds: float) -> float:
    sys.modules.update({module: MagicMock() for module in _UNUSED})
    sys.modules["ray"].init.side_effect = RuntimeError("this benchmark must not start Ray")
    from metaevobox import Config, construct_problem_set
    from metaevobox.baseline import metabbo
    from metaevobox.environment import PBO_Env, optimizer
    from metaevobox.environment.parallelenv import ParallelEnv

    if name == "lde":  # after its update, it fails on a list that it takes for an array
        as_list = ParallelEnv.get_env_attr
        ParallelEnv.get_env_attr = lambda *arguments: np.array(as_list(*arguments))
    settings = {"train_problem": "bbob-10D", "user_train_problem_list": functions}
    serial_without_logs = {"train_parallel_mode": "dummy", "no_tb": True}
    config, (problems, _) = construct_problem_set(Config(settings | serial_without_logs))
    if config.maxFEs != budget:
        sys.exit(f"MetaBox's budget is {config.maxFEs:,}, not {budget:,}")
    title = name.replace("-", "").upper()
    agent = getattr(metabbo, title)(config)
    steered = getattr(optimizer, f"{title}_Optimizer")(config)

    def rate(problem: Any, seconds: float) -> float:
        return _training_rate(agent, PBO_Env(problem, copy.deepcopy(steered)), seconds)

    while not agent.learning_time:  # the warm-up, up to the first update
        rate(problems.data[0], 0)
    # It trains on one function at a time, and an episode may outlast the whole measurement.
    return statistics.harmonic_mean([rate(p, seconds / len(functions)) for p in problems.data])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("method", help="by metaopt's name for it")
    parser.add_argument("--functions", type=int, nargs="+", required=True, help="of BBOB, in 10-D")
    parser.add_argument("--budget", type=int, required=True)
    parser.add_argument("--seconds", type=float, required=True)
    options = parser.parse_args()
    del sys.argv[1:]  # MetaBox parses them too
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):  # it saves agents
        print(measure(options.method, options.functions, options.budget, options.seconds))


if __name__ == "__main__":
    main()
