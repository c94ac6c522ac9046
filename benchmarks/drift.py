"""PBT, PB2 and fixed random settings on a synthetic task whose best learning rate drifts."""

import math

import numpy as np
from scipy import stats

from metaopt.agents.ppo import PPOSettings
from metaopt.training.tuning import STRATEGIES, TuningSettings
from metaopt.training.tuning.population import AgentPopulation
from metaopt.training.tuning.space import SearchSpace, read_ranges
from metaopt.workers.local import one_thread

SEEDS, ROUNDS, NOISE = range(20), 20, 0.1
SPACE = SearchSpace(read_ranges({"learning_rate": "log:1e-5:1e-2"}, PPOSettings), PPOSettings())


def progress(learning_rate: float, number: int) -> float:
    """A round's gain: 1 at a rate that falls from 3e-3 to 3e-5, and 0.37 half a decade away."""
    best = -2.5 - 2 * number / ROUNDS
    return math.exp(-(((math.log10(learning_rate) - best) / 0.5) ** 2))


def final_skill(strategy: str, seed: int) -> float:
    """The true skill of the member that seems fittest. A seed starts all methods alike."""
    rng, noise = np.random.default_rng([seed, 0]), np.random.default_rng([seed, 1])
    population = AgentPopulation(strategy, TuningSettings(), SPACE)
    population.start(rng)
    skills = np.zeros(len(population.members))
    for number in range(ROUNDS + 1):
        for k, member in enumerate(population.members):
            skills[k] += (number > 0) * progress(member.values["learning_rate"], number)
            population.report(k, number, skills[k] + NOISE * noise.normal())
        for k, donor in population.review(number, {}, rng, is_last=number == ROUNDS).items():
            skills[k] = skills[donor]
    return skills[population.ranking({})[0]]


@one_thread()
def measure() -> dict[str, np.ndarray]:
    return {
        strategy: np.array([final_skill(strategy, seed) for seed in SEEDS])
        for strategy in STRATEGIES
    }


def main() -> None:
    skills = measure()
    for strategy, own in skills.items():
        line = f"{strategy}: {own.mean():.2f} ± {stats.sem(own):.2f} of {ROUNDS}"
        if strategy != "random":
            wins, p = (own > skills["random"]).sum(), stats.wilcoxon(own, skills["random"]).pvalue
            line += f", ahead of random in {wins} seeds, p = {p:.1g}"
        print(line)


if __name__ == "__main__":
    main()
