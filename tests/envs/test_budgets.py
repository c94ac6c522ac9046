"""Episodes with budgets of their own."""

import gymnasium
import numpy as np
import pytest
from scipy import stats

import metaopt
from metaopt.agents.config import make_config
from metaopt.envs.episodes import Budgets


def finish(envs, action):
    ended = np.zeros(envs.num_envs, bool)
    while not ended.all():
        observations, _, ended, _, info = envs.step(np.repeat([action], envs.num_envs, axis=0))
    return observations, info


def make(name, count, **options):
    return gymnasium.make_vec(f"metaopt/{name}-v0", count, autoreset_mode="Disabled", **options)


def test_budgets_are_log_uniform_per_dimension():
    budgets, rng = Budgets(None, (200, 10_000)), np.random.default_rng(0)
    drawn = [budgets.draw(7, rng) for _ in range(2000)]
    assert stats.kstest(drawn, stats.loguniform(1400, 70_000).cdf).pvalue > 0.01


@pytest.mark.parametrize("name", ["Portfolio", "Operator"])
def test_a_row_runs_as_it_would_alone_with_that_budget(name):
    batch = make(name, 6, problems="bbob:f24:d3,8", budget_per_dim=(100, 900))
    batch.reset(seed=4)
    budgets = batch.unwrapped.episodes.engine.budgets.copy()
    observations, info = finish(batch, 0)
    assert len(set(budgets)) == 6
    assert info["evaluations"].tolist() == budgets.tolist()
    for row, budget in enumerate(budgets):
        alone = make(name, 1, problems="bbob:f24:d3,8", budget=int(budget))
        alone.reset(seed=4 + row)
        seen, own = finish(alone, 0)
        assert own["error"][0] == info["error"][row]
        assert seen[0].tolist() == observations[row].tolist()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"budget": 100, "budget_per_dim": 10}, "not both"),
        ({"budget_per_dim": (30, 20)}, "two in order"),
        ({"budget_per_dim": (1, 2, 3)}, "two in order"),
        ({"budget_per_dim": 0}, "at least 1"),
    ],
)
def test_bad_budgets_are_refused(options, message):
    with pytest.raises(metaopt.InputError, match=message):
        make("Portfolio", 1, **options)


def test_either_kind_of_budget_overrides_a_files(tmp_path):
    (tmp_path / "a.toml").write_text("budget_per_dim = [20, 50]\n")
    run = make_config("ppo", {"budget": 300}, tmp_path / "a.toml").run
    assert (run.budget, run.budget_per_dim) == (300, None)


def test_validation_spreads_over_the_range(tmp_path):
    folder = metaopt.train(
        "ppo", tmp_path, problems="bbob:f24:d5", budget_per_dim=(20, 160), steps=100,
        validations=1, validation_episodes=90, progress=False,
    )  # fmt: skip
    rows = np.genfromtxt(folder / "validation.csv", delimiter=",", names=True)
    levels = 100 * 2 ** np.array([0.5, 1.5, 2.5])
    assert rows["evaluations"] == pytest.approx(levels.mean(), rel=0.15)
