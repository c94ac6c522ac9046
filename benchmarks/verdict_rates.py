"""How often each path to a verdict finds a difference, where there is none and where there is one.

    python benchmarks/verdict_rates.py

The first table deals the runs of `de` to several names at random, so that every difference found is
false. In the second, all names but the first get runs of `random-search`.

The third counts an agent's verdicts against random actions. Each trial has its own networks,
instances and run seeds. An untrained PPO shares its random numbers with the control and mostly acts
alike, so "other draws" is the harder test: random actions from other numbers. The planted policy
always takes one good action.
"""

import argparse
from collections import Counter
from dataclasses import dataclass, replace

import gymnasium
import numpy as np

import metaopt
from metaopt.agents.dqn import DQN
from metaopt.agents.experience import Experience
from metaopt.agents.ppo import PPO
from metaopt.agents.settings import DQNSettings, PPOSettings
from metaopt.envs.episodes import Observations, make_actions
from metaopt.envs.registry import ENVIRONMENTS
from metaopt.evaluation.elo import rate
from metaopt.evaluation.intervals import ALPHA
from metaopt.evaluation.statistics import friedman, function_standings
from metaopt.evaluation.study import Study
from metaopt.evaluation.tester import run_methods
from metaopt.kernels.arrays import Floats
from metaopt.reports.function_tables import run_rank_tests
from metaopt.reports.overall_tables import verdict_table
from metaopt.solvers.controls import fixed_controls
from metaopt.solvers.steered import Chooser, ConstantActions, Steered
from metaopt.storage.best_seen import measure_from_best_seen
from metaopt.storage.results import Results
from metaopt.workers.local import one_torch_thread

PLANTED = {"portfolio": "newton-nearby", "operator": "best/1/bin"}
BUDGET, POOL = 1_000, 300
DESIGNS = {  # the problems, and numbers of runs
    "applied:f2,4,7": (2, 3, 10),  # no known optimum
    "applied": (1, 3),  # some known
    "bbob:f3:i1:d2": (3, 5, 10),
    "bbob:f21:i1:d2": (2, 3, 10),  # runs tie in a few local optima
    "bbob:f1,3,8,15,20,21:i1-3:d2": (1, 3),
}
PLAIN = ["a", "b", "c", "d", "e"]
CONTROLLED = ["a", "a/random", "a/constant-1", "a/constant-2", "a/constant-3", "b", "c"]


def dealt(
    pool: Results, names: list[str], runs: int, rival: str, rng: np.random.Generator
) -> Study:
    """Each name gets runs of its own: the first those of `de`, and the others the rival's."""
    seeds = rng.permutation(POOL)[: len(names) * runs].reshape(-1, runs)
    parts = [
        np.flatnonzero((pool.runs["method"] == method) & np.isin(pool.runs["seed"], own))
        for method, own in zip(["de", *[rival] * (len(names) - 1)], seeds, strict=True)
    ]
    results = replace(pool.take(np.concatenate(parts)), about={})
    results.runs["method"] = np.repeat(names, len(parts[0]))
    results.exposure[:] = 1 + results.runs["function"] % 2
    measure_from_best_seen(results)
    return Study.of(results)


def differences(pool: Results, runs: int, rival: str, trial: int) -> dict[str, bool]:
    """Whether each path tells methods apart, in either direction."""
    rng, found = np.random.default_rng(trial), {}
    for count in (2, 5):
        study = dealt(pool, PLAIN[:count], runs, rival, rng)
        found[f"leader of {count}"] = metaopt.verdict(study)[0].outcome != "not distinguishable"
        tests = next(iter(run_rank_tests(study).values()))
        found[f"wins of {count}"] = any(test.outcome != "tie" for test in tests.values())
        test = friedman(function_standings(study, PLAIN[:count]))
        is_apart = np.ptp(test.mean_ranks) > test.critical_difference
        found[f"Nemenyi of {count}"] = is_apart and not test.p_value >= ALPHA
        ratings = rate(study)
        found[f"league of {count}"] = ratings.low[:2].max() > ratings.high[:2].min()
    rows = verdict_table(dealt(pool, CONTROLLED, runs, rival, rng)).rows
    paths = {"random": 0, "constants": 1, "baselines": 2, "by label": -3}
    return found | {path: rows[k][6] != "not distinguishable" for path, k in paths.items()}


def print_rates(trials: int) -> None:
    pools = {
        problems: metaopt.compare(["de", "random-search"], problems, BUDGET, runs=POOL, workers=1)
        for problems in DESIGNS
    }
    for rival, repeats in (("de", trials), ("random-search", max(1, trials // 10))):
        rows = {
            f"{problems}, {runs} runs": [
                differences(pools[problems], runs, rival, trial) for trial in range(repeats)
            ]
            for problems, counts in DESIGNS.items()
            for runs in counts
        }
        paths = [*next(iter(rows.values()))[0]]
        print(f"{f'de against {rival}, % of {repeats:,}':38}", *paths, sep="  ")
        for design, found in rows.items():
            rates = (f"{100 * np.mean([f[path] for f in found]):{len(path)}.1f}" for path in paths)
            print(f"{design:38}", *rates, sep="  ", flush=True)


@dataclass(frozen=True)
class OtherDraws:
    chooser: Chooser

    def act(self, observations: Observations, uniforms: Floats) -> Floats:
        return self.chooser.act(observations, uniforms * 2**20 % 1)


@one_torch_thread()
def outcomes(env: str, trial: int) -> dict[str, str]:
    actions = make_actions(env, {})
    envs = gymnasium.make_vec(ENVIRONMENTS[env].id, 1, budget=BUDGET, autoreset_mode="Disabled")
    experience = Experience(envs, trial, action_prior=actions.prior)
    random = fixed_controls(actions)["random"]
    choosers = {
        "untrained PPO": PPO(experience, PPOSettings(sample_at_test=True), 1, trial).policy(),
        "untrained DQN": DQN(experience, DQNSettings(), 1, trial).policy(),
        "other draws": OtherDraws(random),
        "planted": ConstantActions([actions.names.index(PLANTED[env])]),
    }
    choosers |= {f"{name}/random": random for name in choosers}
    problems = metaopt.problem_set(f"bbob:f1,2,6,8,10,14:i{3 * trial + 1}-{3 * trial + 3}:d5")
    methods = [Steered(name, env, {}, chooser) for name, chooser in choosers.items()]
    results = run_methods(methods, problems, BUDGET, seed=trial)
    return {each.method: each.outcome for each in metaopt.verdict(results)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trials", type=int, default=200, help="of agents")
    parser.add_argument("--deals", type=int, default=1_000, help="of the runs of de")
    options = parser.parse_args()
    trials = options.trials
    print_rates(options.deals)
    for env in PLANTED:
        counts = Counter(pair for k in range(trials) for pair in outcomes(env, k).items())
        for (policy, outcome), count in sorted(counts.items()):
            print(f"{env:10} {policy:14} {outcome:20} {count:4} of {trials}")


if __name__ == "__main__":
    main()
