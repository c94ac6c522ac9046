"""Does the recipe of `learned` beat the best baseline on functions that it never trained on?

    python benchmarks/held_out.py

Each of three folds trains on 16 BBOB functions and is tested on the other 8. The other suites
are left out, since they are built from all 24.
"""

import argparse
import tomllib
from dataclasses import replace
from pathlib import Path

import tomli_w

import metaopt
from metaopt.results.aligned import AlignedResults
from metaopt.results.intervals import t_interval
from metaopt.results.results import Results
from metaopt.solvers.lookup import find_method

ROOT = Path(__file__).parent.parent
RECIPE = ROOT / "runs" / "learned.toml"
STEPS, BUDGET, RUNS = 1_000_000, 20_000, 2


def read(path: Path) -> dict:
    return tomllib.loads(path.read_text(encoding="utf-8"))


def functions(fold: int, side: str) -> list[int]:
    return read(ROOT / f"problems/splits/function-{fold}-{side}.toml")["problems"][0]["functions"]


def train_fold(fold: int, out: Path, workers: int | None) -> Path:
    recipe, supply = read(RECIPE), out / f"fold-{fold}.toml"
    groups = [
        group | {"functions": functions(fold, "train")}
        for group in read(ROOT / recipe["problems"])["problems"]
        if group["suite"] in ("bbob", "kinked-bbob")
    ]
    supply.write_text(tomli_w.dumps({"problems": groups}), encoding="utf-8")
    entropy = [[step * STEPS // recipe["steps"], weight] for step, weight in recipe["entropy"]]
    return metaopt.train(
        "ppo", out / f"fold-{fold}", config=RECIPE, problems=supply, steps=STEPS, entropy=entropy,
        validations=1, validation_episodes=96, workers=workers, progress=False,
    )  # fmt: skip


def test_fold(fold: int, agent: Path, workers: int | None) -> Results:
    """Bare runs, so that the three folds' agents merge into one method."""
    line_up = [
        replace(find_method(agent), name="held-out"),
        replace(find_method(agent / "checkpoints" / "step-0.pt"), name="untrained"),
        *(name for name in metaopt.methods() if name != "learned"),
    ]
    problems = f"bbob:f{','.join(map(str, functions(fold, 'test')))}:i1-5:d10"
    results = metaopt.compare(
        line_up, problems, BUDGET, runs=RUNS, workers=workers, controls=False, progress=False
    )
    return Results.bare(results.runs)


def print_row(label: str, results: Results) -> None:
    aligned = AlignedResults.of(results)
    best = aligned.ranked(set(aligned.groups) - {"held-out", "untrained"})[0]
    mean, low, high = t_interval(
        aligned.log_errors(best) - aligned.log_errors("held-out"), aligned.sampling
    )
    print(
        f"| {label} | {aligned.score('held-out'):.2f} | {aligned.score('untrained'):.2f} "
        f"| `{best}` {aligned.score(best):.2f} | {mean:.2f} ({low:.2f} to {high:.2f}) |",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--out", type=Path, default=Path("runs/out/held-out"))
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    print("| Held out | Trained | Untrained | Best baseline | Better by |\n|---|---|---|---|---|")
    parts = []
    for fold in (1, 2, 3):
        parts.append(
            test_fold(fold, train_fold(fold, options.out, options.workers), options.workers)
        )
        print_row(", ".join(f"f{number}" for number in functions(fold, "test")), parts[-1])
    print_row("all 24", metaopt.load_results(*parts))


if __name__ == "__main__":
    main()
