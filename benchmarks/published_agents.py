"""Trains the published agents on MetaBox-v2's split, and prints the tables of their results.

`errors` sets their mean errors beside MetaBox's. `controls` judges them on all held-out functions.
`ship` copies the checkpoints of seed 0 into the package. Whatever is in --out already is not done
again, so it can be interrupted, and several copies with different agents can share the work.
"""

import shutil
from pathlib import Path

import numpy as np
from every_agent import compared, cpu_minutes, options, seed_scores, trained, verdict_cells

from metaopt.agents.checkpoint import LAST, checkpoint_file, load_checkpoint
from metaopt.results.aligned import AlignedResults
from metaopt.solvers.shipped import PUBLISHED_AGENTS, shipped_file

BUDGET, TRAINING = 20_000, "bbob:f1-3,5,15-17,21:d10"
HELD_OUT = "bbob:f4,6-14,18-20,22-24:i1-15:d10"
BASELINES = ("l-shade", "ipop-cma-es")
# Mean errors of 51 runs: Table 3 of MetaBox-v2 (arXiv:2505.17745), and for the last two the table
# "synthetic-easy" on MetaBox's branch v1.0.0.
V2, V1 = (4, 8, 10, 12, 13, 18, 24), (1, 18, 24)
METABOX = {
    "lde": (V2, (26.3, 3.96, 200, 0.682, 0.596, 0.216, 36.2)),
    "de-ddqn": (V2, (30.8, 4.32, 1.2e-6, 0.0544, 0.00184, 0.0108, 40.4)),
    "rl-das": (V2, (29.3, 2.42, 218, 4.44, 1.63, 0.980, 36.3)),
    "gleet": (V2, (40.8, 4.93, 278, 1.01, 4.46, 2.14, 27.2)),
    "rlepso": (V2, (59.7, 3.51, 891, 0.894, 6.39, 1.69, 24.1)),
    "rlde-afl": (V2, (36.0, 3.94, 570, 2.15, 11.4, 4.17, 32.3)),
    "nrlpso": (V2, (80.0, 69.6, 6.8e3, 5.5e5, 197, 5.71, 70.1)),
    "rl-pso": (V2, (150, 136, 1.6e4, 1.5e6, 277, 14.3, 65.3)),
    "de-dqn": (V2, (288, 1.3e4, 2.9e5, 2.8e7, 954, 27.1, 159)),
    "rl-hpsde": (V1, (0.102, 5.00, 68.1)),
    "qlpso": (V1, (2.76, 4.11, 37.5)),
}


def training(name: str, seed: int, out: Path) -> Path:
    return trained(name, out / name / f"{name}-{seed}", seed=seed, problems=TRAINING, budget=BUDGET)


def policy(folder: Path) -> Path:
    """The best checkpoint, unless that is the untrained one, which is not the method."""
    return folder if load_checkpoint(folder).steps else folder / LAST


def errors_row(name: str, out: Path) -> str:
    """Each of the 51 runs has an instance of its own. The ratio is a geometric mean."""
    (functions, theirs), folder = METABOX[name], training(name, 0, out)
    problems = f"bbob:f{','.join(map(str, functions))}:i1-51:d10"
    keywords = {"problems": problems, "budget": BUDGET, "runs": 1, "controls": False}
    runs = compared([policy(folder)], out / name / "errors", **keywords).runs
    ours = [np.maximum(runs["error"][runs["function"] == f], 1e-8).mean() for f in functions]
    ratio = np.exp(np.mean(np.log(np.divide(ours, theirs))))
    listed = ", ".join(f"f{f} {error:.3g}" for f, error in zip(functions, ours, strict=True))
    return f"| `{name}` | {cpu_minutes([folder]):.1f} | {ratio:.2f} | {listed} |"


def controls_row(name: str, seeds: int, out: Path) -> str:
    folders = [policy(training(name, seed, out)) for seed in range(seeds)]
    keywords = {"problems": HELD_OUT, "budget": BUDGET, "runs": 1}
    results = compared([*folders, *BASELINES], out / name / f"controls-{seeds}", **keywords)
    aligned = AlignedResults.of(results)
    (agent,) = aligned.with_role("agent")
    cells = [f"`{name}`", seed_scores(aligned, agent), *verdict_cells(aligned, agent)[:3]]
    cells += [f"{aligned.score(each):.2f}" for each in BASELINES]
    return f"| {' | '.join(cells)} |".replace(" -", " −")


def main() -> None:
    parser = options(__doc__, Path("runs/out/published"))
    parser.add_argument("task", choices=("errors", "controls", "ship"))
    parser.add_argument("--agents", nargs="+", choices=PUBLISHED_AGENTS)
    parser.add_argument("--seeds", type=int, default=1, help="trainings of each, for controls [1]")
    given = parser.parse_args()
    if given.task == "ship":
        for name in given.agents or PUBLISHED_AGENTS:
            shutil.copy(checkpoint_file(policy(training(name, 0, given.out))), shipped_file(name))
    elif given.task == "errors":
        print(f"| Agent | CPU-minutes | Ratio to MetaBox | Mean errors |\n|{'---|' * 4}")
        for name in (each for each in given.agents or METABOX if each in METABOX):
            print(errors_row(name, given.out), flush=True)
    else:
        print("| Agent | Score by seed | Random | Best constant | Blind |", end=" ")
        print(*(f"`{name}` |" for name in BASELINES), f"\n|{'---|' * 7}")
        for name in given.agents or METABOX:
            print(controls_row(name, given.seeds, given.out), flush=True)


if __name__ == "__main__":
    main()
