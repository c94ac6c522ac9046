"""Do PPO and DQN, at their defaults, solve CartPole-v1 (a mean return of 475)?"""

import tempfile
import time

from returns import mean_return

import metaopt

EPISODES, SEEDS = 100, (0, 1, 2)


def main() -> None:
    for agent in ("ppo", "dqn"):
        for seed in SEEDS:
            with tempfile.TemporaryDirectory() as folder:
                began = time.process_time()
                metaopt.train(agent, folder, env="CartPole-v1", seed=seed, progress=False)
                seconds = time.process_time() - began
                mean = mean_return("CartPole-v1", metaopt.load_policy(folder), EPISODES)
                print(f"{agent} seed {seed}: {mean:.1f} after {seconds:.0f} CPU-s")


if __name__ == "__main__":
    main()
