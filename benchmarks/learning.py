"""Do PPO and DQN, at their defaults, beat every constant action of `portfolio`?"""

import argparse
import time
from pathlib import Path

import numpy as np

import metaopt
from metaopt.envs.episodes import make_actions
from metaopt.results.results import collect_results
from metaopt.solvers.lookup import find_methods
from metaopt.solvers.policy_method import ConstantActions, PolicyMethod
from metaopt.solvers.tester import run_methods

TEST = metaopt.problem_set("bbob:f1-24:i1-15:d10")
BUDGET, RUNS, SEEDS = 20_000, 3, (0, 1, 2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/out/learning"))
    out = parser.parse_args().out

    constants = [
        PolicyMethod(f"constant {name}", "portfolio", {}, ConstantActions([action]))
        for action, name in enumerate(make_actions("portfolio", {}).names)
    ]
    scores = collect_results(run_methods(constants, TEST, BUDGET, RUNS)).scores()
    print(*(f"{name}: {score:.2f}" for name, score in scores.items()), sep="\n", flush=True)
    best_constant = min(scores.values())

    for agent in ("ppo", "dqn"):
        own = []
        for seed in SEEDS:
            began = time.process_time()
            folder = metaopt.train(
                agent, out / f"{agent}-{seed}", seed=seed, workers=1, progress=False
            )
            minutes = (time.process_time() - began) / 60
            tester = run_methods(find_methods([folder]), TEST, BUDGET, RUNS)
            own += collect_results(tester).scores().values()
            print(f"{agent} seed {seed}: {own[-1]:.2f} after {minutes:.1f} CPU-minutes", flush=True)
        margin = best_constant - np.mean(own)
        print(f"{agent}: {np.mean(own):.2f}, {margin:.2f} decades better than the best constant")


if __name__ == "__main__":
    main()
