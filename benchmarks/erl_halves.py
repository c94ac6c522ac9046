"""ERL-Re² against each of its halves at equal frames, on Hopper-v5 or on `parameter` over BBOB."""

import argparse
import tempfile
import time
import tomllib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w
from erl_goals import NARROW, SEEDS, UNSEEN
from returns import mean_return
from scipy import stats

import metaopt
from metaopt.agents.config import make_config
from metaopt.engine.ledger import log_error
from metaopt.envs.episodes import make_actions
from metaopt.experiments.best_constant import ConstantSearch
from metaopt.results.results import collect_results
from metaopt.solvers.controls import fixed_controls
from metaopt.solvers.lookup import find_method
from metaopt.solvers.method import Method
from metaopt.solvers.policy_method import ConstantActions, PolicyMethod
from metaopt.solvers.run_list import RunList
from metaopt.solvers.tester import run_methods
from metaopt.workers.local import ProgressBar
from metaopt.workers.pool import Workers

HALVES = {"full": {}, "rl alone": {"evolution": False}, "evolution alone": {"rl": False}}
HOPPER = NARROW | {
    "embedding_width": 32, "steps": 100_000, "test_episodes": 2, "validations": 5,
    "validation_episodes": 10,
}  # fmt: skip
TEST, BUDGET, RUNS = metaopt.problem_set("bbob:f1-24:i1-15:d10"), 20_000, 3


def trainings(
    settings: dict[str, Any], halves: dict[str, Any], seeds: list[int]
) -> Iterator[tuple[str, Path]]:
    """Each training's description and folder."""
    for seed in seeds:
        for name, switch in halves.items():
            with tempfile.TemporaryDirectory() as out:
                # From a file, settings of the half that is off are passed over.
                config = Path(out, "config.toml")
                config.write_text(tomli_w.dumps(settings), encoding="utf-8")
                began = time.process_time()
                flags = switch | {"seed": seed, "workers": 1, "progress": False}
                folder = metaopt.train("erl-re2", Path(out, name), config=config, **flags)
                yield f"{name}, seed {seed} ({time.process_time() - began:.0f} CPU-s)", folder


def hopper(seeds: list[int]) -> None:
    published = Path(__file__).parents[1] / "runs/erl-re2-hopper.toml"
    settings = tomllib.loads(published.read_text(encoding="utf-8")) | HOPPER
    for name, folder in trainings(settings, HALVES, seeds):
        policies = (metaopt.load_policy(folder / file) for file in ("best.pt", "last.pt"))
        best, last = (mean_return("Hopper-v5", policy, 50, UNSEEN) for policy in policies)
        print(f"{name}: best.pt {best:.0f}, last.pt {last:.0f}", flush=True)


def log_errors(method: Method) -> np.ndarray:
    """The mean over runs, by function and instance."""
    results = collect_results(run_methods([method], TEST, BUDGET, RUNS))
    runs = np.sort(results.runs, order=["function", "instance"])
    return log_error(runs["error"]).reshape(24, -1, RUNS).mean(axis=2)


def p_values(own: np.ndarray, rival: np.ndarray) -> str:
    """Of two-sided Wilcoxon tests, each with the wins and losses that show its direction."""
    lead = rival - own
    return "; ".join(
        f"{unit} {(each > 0).sum()}:{(each < 0).sum()}, p = {stats.wilcoxon(each).pvalue:.1g}"
        for unit, each in (("problems", lead.ravel()), ("functions", lead.mean(axis=1)))
    )


def parameter(seeds: list[int]) -> None:
    actions = make_actions("parameter", {})
    control = PolicyMethod("control", "parameter", {}, fixed_controls(actions)["random"])
    search = ConstantSearch(control, RunList(TEST, BUDGET, RUNS), Workers(1), None)
    best = search.run(ProgressBar(disable=True))
    random, constant = map(log_errors, (control, replace(control, chooser=ConstantActions(best))))
    print(f"random actions: {random.mean():.2f}; the best constant, {best}: {constant.mean():.2f}")
    for name in ("de", "l-shade"):
        print(f"{name}: {log_errors(find_method(name)).mean():.2f}", flush=True)
    # Alone, the RL policy also plays the population's episodes, so generations are as long.
    usual = make_config("erl-re2", {}).learning
    alone = {"envs": usual.envs * (usual.population_size + 1)}
    halves = HALVES | {"rl alone": HALVES["rl alone"] | alone}
    for name, folder in trainings({"env": "parameter", "baselines": []}, halves, seeds):
        own = log_errors(find_method(folder))
        untrained = log_errors(find_method(folder / "checkpoints/step-0.pt"))
        print(f"{name}: {own.mean():.2f}; against random actions {p_values(own, random)}")
        print(f"  untrained: {untrained.mean():.2f}; {p_values(own, untrained)}", flush=True)


def main() -> None:
    tasks = {"hopper": hopper, "parameter": parameter}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=tasks)
    parser.add_argument("--seeds", nargs="+", type=int, default=SEEDS)
    options = parser.parse_args()
    tasks[options.task](options.seeds)


if __name__ == "__main__":
    main()
