"""The shipped policy: where it comes from, and that it still works with today's portfolio."""

import subprocess
import sys
from importlib import resources
from pathlib import Path

import numpy as np
import pytest

import metaopt
from metaopt.agents.checkpoint import load_checkpoint
from metaopt.agents.config import make_config
from metaopt.objectives.problem_set import VALIDATION_INSTANCES
from metaopt.solvers.lookup import find_method
from metaopt.solvers.method import Run

ROOT = Path(__file__).parents[2]
FILE = Path(str(resources.files("metaopt.solvers") / "learned.pt"))


def test_it_is_small_and_was_trained_by_its_recipe(monkeypatch):
    monkeypatch.chdir(ROOT)
    assert FILE.stat().st_size < 1_000_000
    assert (
        load_checkpoint(FILE).config.table() == make_config("ppo", {}, "runs/learned.toml").table()
    )


def test_it_has_seen_no_test_instance_and_no_test_suite():
    checkpoint = load_checkpoint(FILE)
    groups = checkpoint.trained_on + checkpoint.validated_on
    assert {group["suite"] for group in groups} == {
        "bbob", "ma-bbob", "kinked-bbob", "synthetic", "bbob-noisy", "bbob-mixint",
        "bbob-constrained",
    }  # fmt: skip
    firsts = [first for group in groups for first, _ in group["instances"]]
    assert min(firsts) == VALIDATION_INSTANCES.start


@pytest.mark.parametrize(("dim", "budget"), [(10, 20_000), (5, 1_000)])
def test_it_is_a_decade_ahead_of_the_best_baselines(dim, budget):
    line_up = ["learned", "ipop-cma-es", "l-shade"]
    scores = metaopt.compare(
        line_up, f"bbob:i21-25:d{dim}", budget, runs=1, controls=False
    ).scores()
    assert scores.pop("learned") < min(scores.values()) - 1


def test_without_torch_it_acts_as_its_checkpoint_does():
    plain, loaded = find_method("learned"), find_method(FILE)
    assert plain.about.training == loaded.about.training
    runs = [Run(each, 0) for each in metaopt.problem_set("bbob:i1:d5").problems()]
    ours, theirs = (each.run(runs, 2_000).board.status.tolist() for each in (plain, loaded))
    assert ours == theirs
    seen = np.random.default_rng(0).uniform(-1, 1, (70, len(loaded.chooser.feature_names)))
    assert plain.chooser.embed(seen) == pytest.approx(loaded.chooser.embed(seen), rel=1e-6)


def test_minimizing_with_it_loads_no_torch():
    script = "metaopt.minimize(sum, [(0, 1)] * 2, budget=100); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", f"import sys, metaopt; {script}"], check=True)


def test_it_solves_a_sphere_with_five_evaluations_per_dimension():
    for seed in range(20):
        centre = np.random.default_rng(seed).uniform(-4.9, 4.9, 10)
        result = metaopt.minimize(
            lambda x, c: (x - c) @ (x - c), [(-5, 5)] * 10, args=(centre,), budget=50, seed=seed
        )
        assert result.fun < 1e-12
