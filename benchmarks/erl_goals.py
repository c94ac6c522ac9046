"""Does ERL-Re²'s champion solve Pendulum-v1 and InvertedPendulum-v5 within 100,000 frames?

Training stops once the champion clears its goal with a margin at two looks in a row, each of 50 new
episodes. The figure is from 100 further ones, which took no part in that decision.
"""

import argparse
import time

import numpy as np
from returns import Act, mean_return

from metaopt import Agent
from metaopt.agents.config import make_config
from metaopt.training.learner import open_learner

GOALS = {"Pendulum-v1": (-200, -170), "InvertedPendulum-v5": (950, 990)}  # and where to stop
FRAMES, LOOKS, SEEDS = 100_000, 40, (0, 1, 2)
NARROW = {"hidden": (64, 64), "critic_hidden": (64, 64)}
SETTINGS = NARROW | {
    "embedding_width": 32, "sync_interval": 1, "surrogate_steps": 50, "test_episodes": 2,
}  # fmt: skip
UNSEEN = 2**32  # training and validation take their episodes' seeds from below this


def champion_of(agent: Agent) -> Act:
    policy = agent.policy()
    policy.actor.chosen = policy.actor.champion
    return lambda seen: policy.layout.to_space(policy.act(seen, np.zeros((len(seen), 1))))


def train_champion(env: str, seed: int) -> tuple[Act, int]:
    config = make_config("erl-re2", SETTINGS | {"env": env, "steps": FRAMES, "seed": seed})
    with open_learner(config) as learner:
        looks = [-np.inf]
        while True:
            learner.learn()
            if learner.agent.generation and learner.crossed_a_mark(LOOKS):
                champion = champion_of(learner.agent)
                looks.append(mean_return(env, champion, 50, UNSEEN + learner.steps))
                if min(looks[-2:]) >= GOALS[env][1] or learner.steps >= FRAMES:
                    return champion, learner.steps


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--envs", nargs="+", choices=GOALS, default=GOALS)
    parser.add_argument("--seeds", nargs="+", type=int, default=SEEDS)
    options = parser.parse_args()
    for env in options.envs:
        for seed in options.seeds:
            began = time.process_time()
            champion, frames = train_champion(env, seed)
            seconds, value = time.process_time() - began, mean_return(env, champion, 100, UNSEEN)
            outcome = "met" if value >= GOALS[env][0] else "MISSED"
            print(
                f"{env} seed {seed}: {value:.1f} after {frames:,} frames and {seconds:.0f} CPU-s;",
                f"the goal of {GOALS[env][0]} is {outcome}",
                flush=True,
            )


if __name__ == "__main__":
    main()
