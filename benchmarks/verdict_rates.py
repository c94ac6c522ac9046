"""How often each path to a verdict finds a difference, where there is none and where there is one.

    python benchmarks/verdict_rates.py

The first table deals the runs of `de` to several names at random, so that every difference found is
false. In the second, all names but the first get runs of `random-search`. The third has made-up
training seeds, which equal their rival on average.

The last counts an agent's verdicts against random actions. Each trial has its own networks,
instances and run seeds. An untrained PPO shares its random numbers with the control and mostly acts
alike, so "other draws" is the harder test: random actions from other numbers. The planted policy
always takes one good action.
"""

import argparse
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import gymnasium
import numpy as np

import metaopt
from metaopt.agents.dqn import DQNSettings
from metaopt.agents.dqn.agent import DQN
from metaopt.agents.experience import Experience
from metaopt.agents.ppo import PPOSettings
from metaopt.agents.ppo.agent import PPO
from metaopt.envs.episodes import Observations, make_actions
from metaopt.envs.registry import ENVIRONMENTS
from metaopt.kernels.arrays import Floats
from metaopt.reports.tables import run_rank_tests, score_table, verdict_table
from metaopt.results.aligned import AlignedResults
from metaopt.results.elo import rate
from metaopt.results.intervals import ALPHA
from metaopt.results.results import Results, collect_results, measure_from_best_seen
from metaopt.results.statistics import friedman, function_standings
from metaopt.solvers.controls import fixed_controls
from metaopt.solvers.method import About
from metaopt.solvers.policy_method import Chooser, ConstantActions, PolicyMethod
from metaopt.solvers.tester import run_methods
from metaopt.workers.local import one_torch_thread

PLANTED = {"portfolio-v0": "newton-nearby", "operator": "best/1/bin"}
BUDGET, POOL = 1_000, 300
DESIGNS = {  # the problems, and numbers of runs
    "applied:f2,4,7": (2, 3, 10),  # no known optimum
    "applied": (1, 3),  # some known
    "bbob:f3:i1:d2": (3, 5, 10),
    "bbob:f21:i1:d2": (2, 3, 10),  # runs tie in a few local optima
    "bbob:f1,3,8,15,20,21:i1-3:d2": (1, 3),
}
CONTROLLED = ["a", "a/random", "a/constant-1", "a/constant-2", "a/constant-3", "b", "c"]
Found = dict[str, bool]  # whether each path tells methods apart, in either direction


def _verdict_and_wins(aligned: AlignedResults) -> Found:
    tests = next(iter(run_rank_tests(aligned).values()))
    return {
        "verdict": metaopt.verdict(aligned)[0].outcome != "not distinguishable",
        "wins": any(test.outcome != "tie" for test in tests.values()),
    }


def among_baselines(results: Results) -> Found:
    """Intervals are those of the first two methods."""
    aligned, names = AlignedResults.of(results), results.methods
    ratings, ends = (
        rate(aligned),
        np.array([row[2:4] for row in score_table(aligned, names[:2]).rows]),
    )
    return _verdict_and_wins(aligned) | {
        "Friedman": friedman(function_standings(aligned, names)).p_value < ALPHA,
        "intervals": ends[:, 0].max() > ends[:, 1].min(),
        "league": ratings.low[:2].max() > ratings.high[:2].min(),
    }


def against_controls(results: Results) -> Found:
    """For an agent with random actions, constants and baselines."""
    results.exposure[:] = 1 + results.runs["function"] % 2
    rows = verdict_table(AlignedResults.of(results)).rows
    paths = {"random": 0, "constants": 1, "baselines": 2, "by label": -3}
    return {path: rows[k][6] != "not distinguishable" for path, k in paths.items()}


def of_a_recipe(results: Results) -> Found:
    """All methods but the last are its training seeds."""
    about = {
        name: About("agent", "", "recipe", {"config": {"agent": "ppo", "seed": seed}})
        for seed, name in enumerate(results.methods[:-1])
    }
    return _verdict_and_wins(AlignedResults.of(replace(results, about=about)))


def dealt(
    pool: Results, names: Sequence[str], runs: int, rival: str, rng: np.random.Generator
) -> Results:
    """Each name gets runs of its own: the first name those of `de`, and the others the rival's."""
    rows = np.arange(len(pool.runs)).reshape(2, -1, POOL)  # by method, problem and seed
    hands = np.split(rng.permuted(rows, axis=2)[..., : len(names) * runs], len(names), axis=2)
    parts = [hand[pool.methods.index(rival) if k else 0].ravel() for k, hand in enumerate(hands)]
    results = replace(pool.take(np.concatenate(parts)), about={})
    results.runs["method"] = np.repeat([*names], len(parts[0]))
    results.runs["seed"] = np.arange(len(results.runs)) % runs
    measure_from_best_seen(results)
    return results


def dealt_trial(pool: Results, runs: int, rival: str, trial: int) -> Found:
    deal = partial(dealt, pool, runs=runs, rival=rival, rng=np.random.default_rng(trial))
    found = {
        f"{path} of {len(names)}": is_apart
        for names in ("ab", "abcde")
        for path, is_apart in among_baselines(deal(names)).items()
    }
    return found | against_controls(deal(CONTROLLED))


def recipe_trial(pool: Results, members: int, trial: int) -> Found:
    """Normal figures. Seeds have the same runs, or differ by some times the runs' deviation."""
    rng, found = np.random.default_rng(trial), {}
    results = dealt(pool, "abcdefgh"[: members + 1], 5, "de", rng)
    for spread in ("same", 0, 2, 10):
        figures = rng.normal(size=(members + 1, len(results.runs) // (members + 1)))
        if spread == "same":
            figures[:-1] = figures[0]
        else:
            figures[:-1] += rng.normal(0, spread, (members, 1))
        logs = figures.ravel() / 10  # so that no run reaches the target
        results.runs["best"], results.runs["error"] = logs, 10**logs
        found |= {f"{path}, {spread}": each for path, each in of_a_recipe(results).items()}
    return found


def print_table(title: str, designs: dict[str, Callable[[int], Found]], trials: int) -> None:
    for number, (design, run) in enumerate(designs.items()):
        found = [run(trial) for trial in range(trials)]
        if number == 0:
            print(f"{f'{title}, % of {trials:,}':40}", *found[0], sep="  ")
        rates = (f"{100 * np.mean([f[path] for f in found]):{len(path)}.1f}" for path in found[0])
        print(f"{design:40}", *rates, sep="  ", flush=True)


def print_rates(trials: int) -> None:
    run = partial(metaopt.compare, budget=BUDGET, runs=POOL, workers=1, progress=False)
    pools = {problems: run(["de", "random-search"], problems) for problems in DESIGNS}
    for rival, repeats in (("de", trials), ("random-search", max(1, trials // 10))):
        designs = {
            f"{problems}, {runs} runs": partial(dealt_trial, pools[problems], runs, rival)
            for problems, counts in DESIGNS.items()
            for runs in counts
        }
        print_table(f"de against {rival}", designs, repeats)
    designs = {
        f"{members} seeds, like {problems}": partial(recipe_trial, pools[problems], members)
        for problems in ("bbob:f3:i1:d2", "applied:f2,4,7")
        for members in (2, 4, 7)
    }
    print_table("training seeds", designs, trials)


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
    methods = [PolicyMethod(name, env, {}, chooser) for name, chooser in choosers.items()]
    results = collect_results(run_methods(methods, problems, BUDGET, seed=trial))
    return {each.method: each.outcome for each in metaopt.verdict(results)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trials", type=int, default=200, help="of agents")
    parser.add_argument("--deals", type=int, default=2_000, help="of the runs of de")
    options = parser.parse_args()
    trials = options.trials
    print_rates(options.deals)
    for env in PLANTED:
        counts = Counter(pair for k in range(trials) for pair in outcomes(env, k).items())
        for (policy, outcome), count in sorted(counts.items()):
            print(f"{env:10} {policy:14} {outcome:20} {count:4} of {trials}")


if __name__ == "__main__":
    main()
