"""Our PPO beside Stable-Baselines3's, with equal settings and steps: returns and CPU time."""

import math
import tempfile
import time
from pathlib import Path

import numpy as np
import stable_baselines3
import torch
from returns import Act, mean_return
from scipy import stats
from stable_baselines3.common.env_util import make_vec_env

import metaopt

SEEDS, EPISODES = (0, 1, 2), 50
ENVS, FRAGMENT, MINIBATCH, LEARNING_RATE = 8, 256, 128, 1e-3
TASKS = {"CartPole-v1": (51_200, 0.99), "Pendulum-v1": (102_400, 0.9)}  # steps, γ


def ours(env: str, steps: int, gamma: float, seed: int) -> Act:
    """What is not set here has the same default on both sides."""
    with tempfile.TemporaryDirectory() as folder:
        metaopt.train(
            "ppo", folder, env=env, steps=steps, seed=seed, gamma=gamma, envs=ENVS,
            fragment=FRAGMENT, minibatch_size=MINIBATCH, learning_rate=LEARNING_RATE,
            final_learning_rate_share=1, entropy=0, joint_gradient_norm=True,
            normalize_observations=False, normalize_values=False,
            first_log_std=-math.log(2),  # our unit is half of Pendulum's range of ±2
            validations=1, validation_episodes=1, progress=False,
        )  # fmt: skip
        return metaopt.load_policy(Path(folder) / "last.pt")


def theirs(env: str, steps: int, gamma: float, seed: int) -> Act:
    model = stable_baselines3.PPO(
        "MlpPolicy", make_vec_env(env, ENVS, seed), LEARNING_RATE, n_steps=FRAGMENT,
        batch_size=MINIBATCH, gamma=gamma, seed=seed, device="cpu",
    ).learn(steps)  # fmt: skip
    return lambda seen: model.predict(seen, deterministic=True)[0]


def main() -> None:
    torch.set_num_threads(1)
    for train in (ours, theirs):  # so that no import is timed
        train("CartPole-v1", 1, 0.99, 0)
    for env, (steps, gamma) in TASKS.items():
        figures = {ours: [], theirs: []}
        for seed in SEEDS:
            for train, own in figures.items():
                began = time.process_time()
                act = train(env, steps, gamma, seed)
                seconds = time.process_time() - began
                own.append((mean_return(env, act, EPISODES), seconds))
                print(f"{env} {train.__name__} {seed}: {own[-1][0]:.1f} in {seconds:.1f} CPU-s")
        (returns, times), (peer_returns, peer_times) = (np.array(f).T for f in figures.values())
        is_tie = np.ptp([*returns, *peer_returns]) == 0
        p = 1.0 if is_tie else stats.ttest_ind(returns, peer_returns, equal_var=False).pvalue
        print(
            f"{env}: {returns.mean():.1f} against {peer_returns.mean():.1f} (Welch's p = {p:.2f}), "
            f"{np.median(peer_times / times):.2f} times as fast"
        )


if __name__ == "__main__":
    main()
