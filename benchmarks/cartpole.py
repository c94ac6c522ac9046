"""Do PPO and DQN, at their defaults, solve CartPole-v1 (a mean return of 475)?"""

import tempfile
import time

import gymnasium
import numpy as np

import metaopt

EPISODES, SEEDS = 100, (0, 1, 2)


def mean_return(folder: str) -> float:
    """Over fresh episodes, in a plain Gymnasium loop."""
    envs = gymnasium.make_vec("CartPole-v1", EPISODES, "sync")
    policy = metaopt.load_policy(folder, env=envs)
    observations, _ = envs.reset(seed=12_345)
    returns, going = np.zeros(EPISODES), np.ones(EPISODES, bool)
    while going.any():
        observations, rewards, terminated, truncated, _ = envs.step(policy(observations))
        returns += rewards * going
        going &= ~(terminated | truncated)
    return returns.mean()


def main() -> None:
    for agent in ("ppo", "dqn"):
        for seed in SEEDS:
            with tempfile.TemporaryDirectory() as folder:
                began = time.process_time()
                metaopt.train(agent, folder, env="CartPole-v1", seed=seed, progress=False)
                seconds = time.process_time() - began
                print(f"{agent} seed {seed}: {mean_return(folder):.1f} after {seconds:.0f} CPU-s")


if __name__ == "__main__":
    main()
