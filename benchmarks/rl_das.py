"""RL-DAS on all of CEC2021: is it significantly better, what does it choose, and what is there?

It uses the trainings and runs of every_agent.py. Each trained policy meets random selection and
each DE alone in the verdict's two-sided paired t test. Holm's correction covers all these pairs.
"""

import numpy as np
from every_agent import CEC, QUIET, TASKS, compared, options, results_of, seed_scores, trained

import metaopt
from metaopt.kernels.arrays import Floats
from metaopt.results.aligned import AlignedResults
from metaopt.results.intervals import t_interval
from metaopt.results.statistics import holm
from metaopt.solvers.lookup import find_method
from metaopt.solvers.method import Run

LEVELS = np.geomspace(1e-9, 1, 400, endpoint=False)
# One seed each. The agent, then what differs from its defaults.
OTHERS = {
    "papers-observations": ("rl-das", {}),
    "papers-reward": ("ppo", {"env": "rl-das", "reward": "descent"}),
}
HEADROOM_PROBLEMS, WATCHED_INSTANCES = "cec2021:i1-20:d10", range(1, 9)


def p_value(aligned: AlignedResults, gains: Floats) -> float:
    """The level at which the interval reaches 0; or 1 for a loss."""
    return next((a for a in LEVELS if t_interval(gains[None], aligned.sampling, a).low > 0), 1.0)


def print_tests(aligned: AlignedResults) -> None:
    agents = aligned.with_role("agent")
    rivals = [*aligned.with_role("random", agents[0]), *TASKS["rl-das"].baselines]
    gains = {
        (member, rival): gain
        for agent in agents
        for rival in rivals
        for member, gain in zip(
            aligned.groups[agent].members, aligned.gains(agent, rival), strict=True
        )
    }
    p_values = dict(zip(gains, holm([p_value(aligned, g) for g in gains.values()]), strict=True))
    for name in [*rivals, *agents]:
        print(f"{name}: {seed_scores(aligned, name)}")
    for member in dict.fromkeys(member for member, _ in gains):
        cells = (f"{r} {gains[member, r].mean():.2f} (p {p_values[member, r]:.1g})" for r in rivals)
        print(f"{member} gains over", ", ".join(cells))
    for finding in metaopt.verdict(aligned):
        print(f"{finding.method}: {finding}")


def print_choices(folders: list) -> None:
    """The share of each optimizer in each tenth of the budget, over all runs that get there."""
    counts = np.zeros((10, 3))
    problems = [
        metaopt.problem("cec2021", f, i, 10) for f in range(1, 11) for i in WATCHED_INSTANCES
    ]
    for folder in folders:
        find_method(folder).run(
            [Run(problem, 0) for problem in problems],
            CEC["budget"],
            lambda step, rows, _, flat: np.add.at(counts[step], flat[:, 0].astype(int), 1),
        )
    for name, shares in zip(TASKS["rl-das"].baselines, counts.T / counts.sum(axis=1), strict=True):
        print(f"| `{name}` | {' | '.join(f'{100 * share:.0f}' for share in shares)} |")


def main() -> None:
    out = options(__doc__).parse_args().out
    parts = [results_of("rl-das", out)]
    for name, (agent, settings) in OTHERS.items():
        folder = trained(agent, out / "rl-das" / name, **settings)
        parts.append(compared([folder], out / f"rl-das/{name}-results", controls=False, **CEC))
    print_tests(AlignedResults.of(metaopt.load_results(*parts)))
    for agent in ("ppo", "dqn"):
        print(f"\n{agent} chooses, in percent:")
        print_choices(sorted((out / "rl-das").glob(f"{agent}-?")))
    print(f"\n{metaopt.headroom('rl-das', HEADROOM_PROBLEMS, runs=1, **QUIET)}")


if __name__ == "__main__":
    main()
