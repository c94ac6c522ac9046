"""PBT and PB2 against random search, at equal steps and from the same first draws in a wide space.

The test is a two-sided paired t test on the seeds' test scores, with Holm's correction for the
strategies.
"""

import time

import numpy as np
from every_agent import QUIET, options
from scipy import stats

import metaopt
from metaopt.results.statistics import holm

TEST, BUDGET, RUNS = "bbob:f1-24:i1-15:d5", 3_000, 2
SPACE = {
    "learning_rate": "log:1e-5:1e-1", "entropy": "log:1e-4:1", "clip": "log:0.02:0.8",
    "gae_lambda": "linear:0:1",
}  # fmt: skip
# Members are judged as they sample. Their likeliest actions tie from the first round on, at the
# score of the best constant, and selection then favours those that stay there.
SEARCH = {
    "env": "mixed", "problems": "bbob:d5", "budget": BUDGET, "period": 300, "space": SPACE,
    "members": 4, "quantile": 0.5, "steps": 25_600, "interval": 2_560, "envs": 128, "fragment": 10,
    "minibatches": 4, "sample_at_test": True, "validation_episodes": 120, "baselines": [],
}  # fmt: skip


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--strategies", nargs="+", choices=("pbt", "pb2"), default=["pbt", "pb2"])
    parser.add_argument("--seeds", type=int, nargs=2, default=(0, 7), metavar=("FIRST", "LAST"))
    given = parser.parse_args()
    out, (first, last) = given.out / "tuning", given.seeds
    scores: dict[str, list[float]] = {name: [] for name in [*given.strategies, "random"]}
    for seed in range(first, last + 1):
        for strategy, own in scores.items():
            folder, began = out / f"{strategy}-{seed}", time.perf_counter()
            if folder.exists():
                metaopt.resume(folder, **QUIET)
            else:
                metaopt.tune(strategy, folder, seed=seed, **SEARCH, **QUIET)
            results = metaopt.compare([folder], TEST, BUDGET, runs=RUNS, controls=False, **QUIET)
            own.append(results.scores()[folder.name])
            print(f"{folder.name}: {own[-1]:.2f} ({time.perf_counter() - began:.0f} s)", flush=True)
    random = np.array(scores.pop("random"))
    p_values = holm([stats.ttest_rel(own, random).pvalue for own in scores.values()])
    print(f"random: {random.mean():.2f}")
    for (strategy, own), p in zip(scores.items(), p_values, strict=True):
        wins = f"better with {(own < random).sum()} of {len(own)} seeds"
        print(f"{strategy}: {np.mean(own):.2f}, {wins}, p = {p:.2g}")


if __name__ == "__main__":
    main()
