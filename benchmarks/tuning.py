"""PBT, PB2 and random search on `portfolio`, with 4 members and equal steps, on test instances."""

import argparse
from pathlib import Path

import numpy as np
from scipy import stats

import metaopt

TEST, BUDGET, RUNS, SEEDS = "bbob:f1-24:i1-10:d3", 2_000, 3, (0, 1, 2)
SEARCH = {
    "problems": "bbob:d3", "budget": BUDGET, "members": 4, "steps": 49_152, "interval": 8_192,
    "envs": 64, "validation_episodes": 144, "baselines": [], "workers": 1, "progress": False,
}  # fmt: skip


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/out/tuning"))
    out = parser.parse_args().out
    scores = {"pbt": [], "pb2": [], "random": []}
    for seed in SEEDS:
        for strategy, own in scores.items():
            folder = metaopt.tune(strategy, out / f"{strategy}-{seed}", seed=seed, **SEARCH)
            results = metaopt.compare(
                [folder], TEST, BUDGET, runs=RUNS, controls=False, workers=1, progress=False
            )
            own.append(results.scores()[folder.name])
            print(f"{strategy} seed {seed}: {own[-1]:.2f}", flush=True)
    for strategy, own in scores.items():
        line = f"{strategy}: {np.mean(own):.2f}"
        if strategy != "random":
            line += f", p = {stats.ttest_rel(own, scores['random']).pvalue:.2f} against random"
        print(line)


if __name__ == "__main__":
    main()
