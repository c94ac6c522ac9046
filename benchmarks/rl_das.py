"""RL-DAS with both agents and both rewards, beside its three optimizers and random selection.

Each policy is held against random selection by a one-sided Wilcoxon test on the log errors of the
same unseen instances and seeds. Holm's correction covers all eight policies. The one with the
lowest p-value is then retested on fresh instances, where having been picked is no advantage.
"""

import argparse
import itertools
import time
from pathlib import Path

import numpy as np
from scipy import stats

import metaopt
from metaopt.agents.networks.actions import ActionLayout
from metaopt.engine.ledger import log_error
from metaopt.envs.episodes import make_actions
from metaopt.results.results import collect_results
from metaopt.results.statistics import holm
from metaopt.solvers.lookup import find_method
from metaopt.solvers.method import Method
from metaopt.solvers.policy_method import PolicyMethod, RandomActions
from metaopt.solvers.tester import run_methods

BUDGET = 200_000
# What to train on, and the 500 instances to test on.
TASKS = {
    "mixed": ("cec2021:d10", "cec2021:i1-50:d10"),
    "schwefel": ("cec2021:f2:d10", "cec2021:f2:i1-500:d10"),
}
FRESH = {"mixed": "cec2021:i51-200:d10", "schwefel": "cec2021:f2:i501-999:d10"}
# RL-DAS's own reward has the early-finish factor for DQN only.
POLICIES = [
    ("ppo", "descent"),
    ("ppo", "log-error"),
    ("dqn", "descent-early"),
    ("dqn", "log-error"),
]


def log_errors(method: Method, problems: str) -> np.ndarray:
    tester = run_methods([method], metaopt.problem_set(problems), BUDGET)
    return log_error(collect_results(tester).runs["error"])


def p_value(own: np.ndarray, chance: np.ndarray) -> float:
    """1 if all runs tie, as when the best checkpoint is the untrained one."""
    return stats.wilcoxon(own, chance, alternative="less").pvalue if (own != chance).any() else 1.0


def confirm(folder: Path, random: Method) -> None:
    fresh = FRESH[folder.name.partition("-")[0]]
    own, chance = log_errors(find_method(folder), fresh), log_errors(random, fresh)
    p = p_value(own, chance)
    print(f"{folder.name} on {fresh}: {own.mean():.3f} against {chance.mean():.3f}, p = {p:.2g}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/out/rl-das-benchmark"))
    out = parser.parse_args().out

    actions = make_actions("rl-das", {})
    random = PolicyMethod("random", "rl-das", {}, RandomActions(ActionLayout(actions.space)))
    chance = {task: log_errors(random, test) for task, (_, test) in TASKS.items()}
    for task, (_, test) in TASKS.items():
        print(f"{task} random selection: {chance[task].mean():.3f}", flush=True)
        for name in actions.names:
            print(f"{task} {name}: {log_errors(find_method(name), test).mean():.3f}", flush=True)

    p_values = {}
    for task, (agent, reward) in itertools.product(TASKS, POLICIES):
        (training, test), name = TASKS[task], f"{task}-{agent}-{reward}"
        began = time.process_time()
        metaopt.train(
            agent, out / name, env="rl-das", problems=training, reward=reward, workers=1,
            progress=False,
        )  # fmt: skip
        minutes = (time.process_time() - began) / 60
        own = log_errors(find_method(out / name), test)
        p_values[name] = p = p_value(own, chance[task])
        print(f"{name}: {own.mean():.3f}, p = {p:.2g}, {minutes:.1f} CPU-minutes", flush=True)

    for name, adjusted in zip(p_values, holm(list(p_values.values())), strict=True):
        print(f"{name}: Holm's p = {adjusted:.2g}")
    confirm(out / min(p_values, key=p_values.__getitem__), random)


if __name__ == "__main__":
    main()
