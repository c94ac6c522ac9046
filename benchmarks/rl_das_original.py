"""Prints the evaluations per CPU-second of RL-DAS's own environment, under random actions.

speed.py runs this on a clone of github.com/GMC-DRL/RL-DAS. The task is that of its Testing.py:
shifted, rotated Schwefel functions in 10-D, 200,000 evaluations and a decision every 2,500.
"""

import argparse
import sys
import time
import types

import gymnasium
import numpy as np


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clone")
    parser.add_argument("--episodes", type=int, default=2)
    options = parser.parse_args()
    package = types.ModuleType("env")  # its own __init__ loads vector environments, unused here
    package.__path__ = [f"{options.clone}/env"]
    sys.modules |= {"env": package, "gym": gymnasium}
    from env.cec_dataset import Training_Dataset
    from env.ensemble import Ensemble

    problems = Training_Dataset(10, options.episodes, problems=["Schwefel"], biased=False)
    rng, evaluations, began = np.random.default_rng(0), 0, time.process_time()
    for seed, (problem,) in zip(range(options.episodes), problems, strict=False):
        env = Ensemble(["NL_SHADE_RSP", "MadDE", "JDE21"], problem, 2_500, 200_000, 2, -1, seed)
        env.reset()
        while not env.done:
            env.step({"action": int(rng.integers(3)), "qvalue": np.zeros(3)})
        evaluations += env.FEs
    print(evaluations / (time.process_time() - began))


if __name__ == "__main__":
    main()
