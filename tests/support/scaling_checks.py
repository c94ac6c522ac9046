"""Checks that hold for local workers and for Ray alike. As a script, it runs them on Ray."""

import os
import signal
import sys
import time
from pathlib import Path

import gymnasium
import numpy as np

import metaopt
from metaopt.solvers.policy_method import PolicyMethod


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)


def deadly_bowl(marker, calls, waits):
    """Kills the first worker that calls it so often. If it `waits`, the caller lets that happen."""
    caller, count = os.getpid(), []

    def bowl(x):
        count.append(None)
        if os.getpid() == caller:
            wait_until(lambda: not waits or marker.exists())
        elif len(count) == calls and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return 1 + x @ x

    return metaopt.function_problem(bowl, [(-1, 2)] * 3, 0.0, name="bowl")


class ByBudget:
    """A policy of the share of the budget used."""

    def act(self, observations, uniforms):
        return np.floor(uniforms + (observations[:, :1] > 0))


def assert_same_results(first, second):
    assert first.runs.tobytes() == second.runs.tobytes()
    for name in ("curves", "hits", "exposure", "traces"):
        np.testing.assert_equal(getattr(first, name), getattr(second, name))


def check_comparison(folder, **spread):
    """The same results as on one worker, although a worker is killed in the middle of a run."""
    marker = folder / "killed-in-a-comparison"
    problems = [metaopt.problem("bbob", 15, 1, 2), metaopt.problem("cec2022", 4, 1, 2)]
    problems.append(deadly_bowl(marker, 100, waits=True))
    methods = ["l-shade", PolicyMethod("agent", "operator", {}, ByBudget())]
    shared = metaopt.compare(methods, problems, 300, runs=4, **spread)
    assert marker.exists()
    assert_same_results(shared, metaopt.compare(methods, problems, 300, runs=4, workers=1))


def check_rollouts(folder, **spread):
    """The same steps as on one worker, although a worker is killed in the middle of episodes."""
    marker = folder / "killed-in-a-rollout"
    problems = [metaopt.problem("bbob", 1, 1, 3), deadly_bowl(marker, 1_500, waits=False)]

    def steps(**keywords):
        envs = gymnasium.make_vec(
            "metaopt/Mixed-v0", 9, problems=problems, budget_per_dim=(60, 200), **keywords
        )
        envs.action_space.seed(0)
        taken = [envs.reset(seed=0), *(envs.step(envs.action_space.sample()) for _ in range(40))]
        envs.close()
        return taken

    np.testing.assert_equal(steps(**spread), steps())
    assert marker.exists()


if __name__ == "__main__":
    for check in (check_comparison, check_rollouts):  # each starts Ray and stops it
        check(Path(sys.argv[1]), workers=2, ray="local")
    assert not sys.modules["ray"].is_initialized()
    print("the same on Ray")
