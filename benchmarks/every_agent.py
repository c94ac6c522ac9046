"""Every agent on every environment, at its defaults and with its controls, on test instances.

It prints the table in docs/results/agents.md. Whatever is in --out already is not done again, so
it can be interrupted, and several copies with different tasks can share the work.
"""

import argparse
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import metaopt
from metaopt.agents.checkpoint import LAST
from metaopt.files.journal import is_unfinished
from metaopt.results.aligned import AlignedResults
from metaopt.results.results import Results
from metaopt.results.verdict import judge

SEEDS = (0, 1, 2)
BBOB = {"problems": "bbob:f1-24:i1-15:d10", "budget": 20_000, "runs": 2}
CEC = {"problems": "cec2021:i1-100:d10", "budget": 200_000, "runs": 1}
CPU_FILE = "cpu-minutes.txt"


class Task(NamedTuple):
    settings: dict[str, Any]
    agents: dict[str, tuple[int, ...]]  # with their training seeds
    baselines: tuple[str, ...] = ("l-shade",)
    test: dict[str, Any] = BBOB


def three_seeds(*agents: str) -> dict[str, tuple[int, ...]]:
    return dict.fromkeys(agents, SEEDS)


ONE_RECURRENT = {"recurrent-ppo": SEEDS[:1]}
CONTINUOUS = three_seeds("ppo", "recurrent-ppo", "erl-re2")
TASKS = {
    "portfolio-v0": Task({"env": "portfolio-v0"}, three_seeds("ppo", "dqn") | ONE_RECURRENT),
    "operator": Task({"env": "operator"}, three_seeds("ppo", "recurrent-ppo", "dqn")),
    "parameter": Task({"env": "parameter"}, CONTINUOUS),
    "parameter-pso": Task({"env": "parameter", "optimizer": "pso"}, CONTINUOUS, ("pso",)),
    "mixed": Task({"env": "mixed"}, three_seeds("ppo", "recurrent-ppo")),
    "rl-das": Task(
        {"env": "rl-das"},
        three_seeds("ppo", "dqn") | ONE_RECURRENT,
        ("nl-shade-rsp", "madde", "jde21"),
        CEC,
    ),
}
QUIET = {"workers": 1, "progress": False}


def trained(agent: str, folder: Path, **settings: Any) -> Path:
    """Baselines do not change what is learned, so they are left out of the validation."""
    if is_unfinished(folder):
        metaopt.resume(folder, **QUIET)
    elif not (folder / LAST).exists():
        began = time.process_time()
        metaopt.train(agent, folder, baselines=[], **QUIET, **settings)
        (folder / CPU_FILE).write_text(f"{(time.process_time() - began) / 60}", encoding="utf-8")
    return folder


def compared(methods: list[Any], folder: Path, **keywords: Any) -> Results:
    if not (folder / "runs.csv").exists():
        metaopt.compare(methods, **QUIET, **keywords).save(folder)
    return metaopt.load_results(folder)


def results_of(name: str, out: Path) -> Results:
    task = TASKS[name]
    folders = [
        trained(agent, out / name / f"{agent}-{seed}", seed=seed, **task.settings)
        for agent, seeds in task.agents.items()
        for seed in seeds
    ]
    return compared([*folders, *task.baselines], out / name / "results", **task.test)


def seed_scores(aligned: AlignedResults, name: str) -> str:
    return ", ".join(f"{score:.2f}" for score in aligned.run_scores(name).mean(axis=1))


def cpu_minutes(folders: list[Path]) -> float:
    """Of a training, on average. One that was interrupted does not count."""
    files = [each / CPU_FILE for each in folders if (each / CPU_FILE).exists()]
    return float(np.mean([float(file.read_text("utf-8")) for file in files] or np.nan))


def verdict_cells(aligned: AlignedResults, agent: str) -> list[str]:
    """A rival's score is starred unless the report's verdict says that the agent beats it."""
    return [
        f"{aligned.score(each.rival):.2f}{'*' * (each.low <= 0)}"
        + f" (`{each.rival}`)" * (each.kind == "baseline")
        for each in judge(aligned, agent)
    ]


def table_rows(name: str, out: Path) -> list[str]:
    aligned, rows = AlignedResults.of(results_of(name, out)), []
    for agent in aligned.with_role("agent"):
        folders = [out / name / member for member in aligned.groups[agent].members]
        kind = folders[0].name.rpartition("-")[0]
        cells = [f"`{name}`", f"`{kind}`", f"{cpu_minutes(folders):.1f}"]
        cells += [seed_scores(aligned, agent), *verdict_cells(aligned, agent)]
        rows.append(f"| {' | '.join(cells)} |".replace(" -", " −"))
    return rows


def options(
    description: str | None, out: Path = Path("runs/out/agents")
) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--out", type=Path, default=out)
    return parser


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=[*TASKS])
    given = parser.parse_args()
    print(
        "| Environment | Agent | CPU-minutes | Score by seed | Random | Best constant | Blind "
        f"| Best baseline |\n|{'---|' * 8}"
    )
    for name in given.tasks:
        print(*table_rows(name, given.out), sep="\n", flush=True)


if __name__ == "__main__":
    main()
