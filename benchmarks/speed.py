"""Evaluations per second on one core, each beside its peer in the same run.

Rounds are interleaved and the medians are printed. A first round compiles and is dropped.
"""

import argparse
import csv
import tempfile
import time
from collections.abc import Callable

import gymnasium
import ioh
import numpy as np
import pygmo

import metaopt

Work = Callable[[], float]  # returns the evaluations that it made


def evaluation(problems: list[Callable[[np.ndarray], object]]) -> Work:
    points = np.random.default_rng(0).uniform(-5, 5, (1_000, 10))
    return lambda: sum(len(problem(points)) for problem in problems for _ in range(20))


def pygmo_de() -> float:
    population = pygmo.population(pygmo.cec2014(9, 10), 50, seed=0)
    algorithm = pygmo.algorithm(pygmo.de(gen=40_000, ftol=0, xtol=0, seed=0))
    return algorithm.evolve(population).problem.get_fevals()


def ppo_training(steps: int | None = None) -> float:
    """Validation is in the time, and its evaluations are left out of the count."""
    with tempfile.TemporaryDirectory() as folder:
        out = metaopt.train("ppo", folder, steps=steps, progress=False)
        with (out / "metrics.csv").open() as file:
            rows = list(csv.DictReader(file))
    episodes = np.diff([0, *(int(row["episodes"]) for row in rows)])
    return episodes @ [float(row["mean_evaluations"]) for row in rows]


def rl_das_random(problems: str) -> Work:
    def work() -> float:
        envs = gymnasium.make_vec(
            "metaopt/RLDAS-v0", 128, problems=problems, autoreset_mode="Disabled"
        )
        envs.reset(seed=0)
        envs.action_space.seed(0)
        while not (step := envs.step(envs.action_space.sample()))[2].all():
            pass
        return step[4]["evaluations"].sum()

    return work


def rate(work: Work) -> float:
    began = time.perf_counter()
    return work() / (time.perf_counter() - began) / 1e6


def report(title: str, ours: Work, peer_name: str, peer: Work, rounds: int) -> None:
    rates = [(rate(peer), rate(ours), rate(peer)) for _ in range(rounds)]
    own, theirs = np.median([r[1] for r in rates]), np.median([r[::2] for r in rates])
    print(f"{title}: {own:.2f} M/s; {peer_name}: {theirs:.2f} M/s; {own / theirs:.2f}x", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5, help="of each row but training")
    rounds = parser.parse_args().rounds

    ours = evaluation([metaopt.problem("bbob", f, 1, 10) for f in range(1, 25)])
    theirs = evaluation([ioh.get_problem(f, 1, 10) for f in range(1, 25)])
    for warm_up in (ours, rl_das_random("cec2021:f1"), lambda: ppo_training(2_000)):
        warm_up()
    report("BBOB evaluation", ours, "ioh", theirs, rounds)
    report("rl-das, Schwefel", rl_das_random("cec2021:f2"), "pygmo DE", pygmo_de, rounds)
    report("rl-das, all CEC2021", rl_das_random("cec2021"), "pygmo DE", pygmo_de, rounds)
    report("default PPO training", ppo_training, "pygmo DE", pygmo_de, 1)


if __name__ == "__main__":
    main()
