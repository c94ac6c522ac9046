"""Does recurrent PPO beat random actions on `portfolio` and `mixed`?"""

import argparse
import tempfile
import time

import numpy as np
from scipy import stats

import metaopt
from metaopt.engine.ledger import log_error
from metaopt.envs.episodes import make_actions
from metaopt.results.results import collect_results
from metaopt.solvers.controls import fixed_controls
from metaopt.solvers.lookup import find_method
from metaopt.solvers.method import Method
from metaopt.solvers.policy_method import PolicyMethod
from metaopt.solvers.tester import run_methods

TEST, BUDGET, RUNS, SEEDS = metaopt.problem_set("bbob:f1-24:i1-5:d5"), 5_000, 3, (0, 1, 2)
STEPS = {"portfolio": 100_000, "mixed": 250_000}
SMALL = {
    "problems": "bbob:d5", "budget": BUDGET, "envs": 64, "validations": 2, "baselines": [],
    "workers": 1, "progress": False,
}  # fmt: skip


def by_function(method: Method) -> np.ndarray:
    runs = collect_results(run_methods([method], TEST, BUDGET, RUNS)).runs
    logs = log_error(runs["error"])
    return np.array([logs[runs["function"] == f].mean() for f in range(1, 25)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--agent", default="recurrent-ppo")
    agent = parser.parse_args().agent
    for env, steps in STEPS.items():
        chooser = fixed_controls(make_actions(env, {}))["random"]
        random = by_function(PolicyMethod("random", env, {}, chooser))
        print(f"{env}, random actions: {random.mean():.2f}")
        for seed in SEEDS:
            with tempfile.TemporaryDirectory() as folder:
                began = time.process_time()
                metaopt.train(agent, folder, env=env, steps=steps, seed=seed, **SMALL)
                seconds = time.process_time() - began
                own = by_function(find_method(folder))
            p = stats.wilcoxon(own, random).pvalue  # two-sided, paired by function
            print(f"{env}, {agent} {seed}: {own.mean():.2f}, p = {p:.1g}, {seconds:.0f} CPU-s")


if __name__ == "__main__":
    main()
