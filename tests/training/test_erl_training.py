"""ERL-Re² as users meet it: folders, refusals, and the operator test."""

import csv
import sys
import tomllib
import types

import gymnasium
import numpy as np
import pytest
from toy_tasks import Wage

import metaopt
from metaopt.agents.checkpoint import load_checkpoint
from metaopt.agents.config import make_config
from metaopt.cli.main import main
from metaopt.workers.pool import Workers

SMALL = {
    "hidden": 8, "test_episodes": 2, "validations": 1, "validation_episodes": 2, "progress": False,
}  # fmt: skip
RL = {"critic_hidden": 8, "batch_size": 8, "updates_per_frame": 0.1}
WAGE = SMALL | {"env": "Wage-v0", "steps": 150}
OURS = SMALL | RL | {"problems": "bbob:f1,3:d2", "budget": 300, "baselines": (), "workers": 1}


class Shown(Wage):
    metadata = {"render_modes": ["human"], "render_fps": 1}  # noqa: RUF012
    frames = 0

    def __init__(self, render_mode=None):
        super().__init__()
        self.render_mode = render_mode

    def step(self, action):
        Shown.frames += self.render_mode == "human"
        return super().step(action)


@pytest.fixture(autouse=True)
def _toy_ids(monkeypatch):
    makers = {"Wage-v0": Wage, "Shown-v0": Shown, "Endless-v0": lambda: Wage(0, has_clock=False)}
    for name, make in makers.items():
        spec = gymnasium.envs.registration.EnvSpec(name, make, disable_env_checker=True)
        monkeypatch.setitem(gymnasium.registry, name, spec)


def table(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8").splitlines()))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    out = tmp_path_factory.mktemp("erl") / "erl"
    return metaopt.train("erl-re2", out, **OURS, steps=400, sync_interval=1, population_size=3)


def test_it_trains_on_parameter_and_logs_the_papers_figures(folder):
    assert tomllib.loads((folder / "config.toml").read_text(encoding="utf-8"))["env"] == "parameter"
    last = table(folder / "metrics.csv")[-2]
    for name in ("mean_return", "best_fitness", "loss", "value_loss", "rl_elite_rate", "action/cr"):
        assert np.isfinite(float(last[name]))
    returns = [float(last[f"{name}_return"]) for name in ("champion", "rl", "best")]
    assert returns[2] == max(returns[:2])


def test_the_result_is_an_ordinary_method(folder):
    results = metaopt.compare([folder], "bbob:f3:i1:d2", 300, runs=2, workers=1, progress=False)
    assert {"erl", "erl/random", "erl/blind"} <= set(results.methods)
    assert (results.runs["evaluations"] == 300).all()
    line_up = [folder / "last.pt", "de"]
    assert len(metaopt.league(line_up, "bbob:f3:i1:d2", 300, workers=1, progress=False)) == 2
    assert metaopt.minimize(lambda x: x @ x, [(-1, 2)] * 3, budget=2_000, method=folder).fun < 0.01


@pytest.mark.parametrize("samples", [False, True])
def test_a_loaded_policy_is_the_better_of_the_last_two_tested(tmp_path, samples):
    noise = {"sample_at_test": samples, "exploration_noise": 0.05}
    metaopt.train(
        "erl-re2", tmp_path, **WAGE | RL | noise, learning_rate=1e-5, large_mutation_probability=0
    )
    policy = metaopt.load_policy(tmp_path / "last.pt")
    actions = np.array([policy(np.full((500, 1), step))[:, 0] for step in range(4)])
    assert actions.std(axis=1) == pytest.approx(0.05 * samples, abs=0.005)
    logged = float(table(tmp_path / "metrics.csv")[-1]["best_return"])
    assert 4 + actions.mean(axis=1).sum() == pytest.approx(logged, abs=0.25 if samples else 1e-5)


def test_watching_a_training_does_not_change_it(tmp_path, capsys):
    settings, Shown.frames = WAGE | RL | {"env": "Shown-v0"}, 0
    plain = metaopt.train("erl-re2", tmp_path / "plain", **settings)
    assert Shown.frames == 0 and not (plain / "population.csv").exists()
    watching = {"operator_interval": 2, "print_operators": True, "render": True}
    watched = metaopt.train("erl-re2", tmp_path / "watched", **settings | watching)
    assert table(plain / "metrics.csv") == table(watched / "metrics.csv")
    rows = table(watched / "population.csv")
    assert [row["generation"] for row in rows] == ["2", "4"]
    assert all(0 < float(row["mut_child_fit"]) < 8 for row in rows)
    assert capsys.readouterr().out.count("cros_child_fit") == 2
    assert Shown.frames == 4 * sum(r["best_return"] != "nan" for r in table(plain / "metrics.csv"))


def test_an_environment_without_an_end_is_cut(tmp_path, monkeypatch):
    monkeypatch.setattr("metaopt.training.tasks._LONGEST_EPISODE", 6)
    monkeypatch.setattr("metaopt.agents.erl.agent._LONGEST_STRETCH", 10)
    metaopt.train("erl-re2", tmp_path, **WAGE | RL | {"env": "Endless-v0"})
    assert load_checkpoint(tmp_path / "last.pt").steps in range(150, 155)
    assert (
        0 < np.nanmax([float(row["best_fitness"]) for row in table(tmp_path / "metrics.csv")]) <= 12
    )


def test_too_few_steps_for_a_generation_are_pointed_out(tmp_path):
    with pytest.warns(UserWarning, match="too few for a single update of the population"):
        metaopt.train("erl-re2", tmp_path, **WAGE | RL | {"steps": 12, "updates_per_frame": 1})


def test_a_search_tunes_it(tmp_path, monkeypatch):
    monkeypatch.setattr(Workers, "attempt", lambda _, *job: map(*job))
    monkeypatch.setattr("metaopt.training.tuning.plots.save_plots", lambda *_: None)
    settings = {key: value for key, value in (WAGE | RL).items() if key != "validations"}
    metaopt.tune("pbt", tmp_path, agent="erl-re2", members=2, interval=50, workers=1, **settings)
    assert metaopt.load_policy(tmp_path).config["tau"] != 0.005


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--env CartPole-v1", "needs continuous actions, not Discrete(2)"),
        ("--env mixed --workers 1", "needs continuous actions"),
        ("--population-size 3 --encoder-policies 5", "at most population_size + 1 (4)"),
        ("--evolution false --rl false", "both off"),
        ("--env Hopper-v5", "needs the mujoco extra"),
        ("--rl false --crossover distillation", "needs rl"),
        ("--rl false --tau 0.1", "tau does not apply"),
        ("--mutation rows --mutation-magnitude 0.1", "mutation_magnitude does not apply"),
        ("--population-size 1000 --fitness-episodes 1000", "must be at most 100,000"),
        ("--hidden=", "at least one layer"),
        ("--render --workers 1", "no render mode"),
        ("--env Wage-v0 --render", "no render mode"),
    ],
)
def test_what_cannot_work_is_refused_before_training(flags, message, tmp_path, monkeypatch, capsys):
    for name in [name for name in sys.modules if name.startswith("gymnasium.envs.mujoco")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "mujoco", None)
    assert main(["train", "erl-re2", "--out", str(tmp_path / "out"), *flags.split()]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not (tmp_path / "out").exists()


def test_mujoco_is_not_rendered_without_a_display(tmp_path, monkeypatch):
    monkeypatch.setattr("metaopt.training.tasks.GymnasiumTask._is_mujoco", True)
    monkeypatch.setattr("metaopt.training.tasks.sys", types.SimpleNamespace(platform="linux"))
    for name in ("DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    with pytest.raises(metaopt.InputError, match="needs a display"):
        metaopt.train("erl-re2", tmp_path, **WAGE | {"env": "Shown-v0"}, render=True)


@pytest.mark.parametrize("steps", [5_000, 50_000, 500_000, 5_000_000])
@pytest.mark.parametrize(("env", "length"), [("parameter", 20), ("parameter-v0", 400)])
def test_a_short_training_on_parameter_still_has_generations_and_updates(env, length, steps):
    settings = make_config("erl-re2", {"env": env, "steps": steps}).learning
    episodes = settings.envs + settings.population_size * settings.fitness_episodes
    assert steps / (length * episodes) >= min(15, steps / 2_500)
    assert round(steps * settings.updates_per_frame) >= 300


def test_the_operator_test_scores_parents_and_children_on_the_same_episodes(folder, tmp_path):
    words = ["compare-operators", str(folder), "--out", str(tmp_path), "--episodes", "2"]
    assert main([*words, "--no-progress"]) == 0
    rows = table(tmp_path / "operators.csv")
    size = metaopt.load_policy(folder).config["population_size"]
    kinds = ["member", "row-mutation", "proximal-mutation", "row-crossover", "distillation"]
    counts = [sum(row["operator"] == kind for row in rows) for kind in kinds]
    assert counts == [size * each for each in (1, 1, 5, 2, 1)]
    for row in rows[size:]:
        assert row["parent_return"] == rows[int(row["parent"])]["return"]
        assert row["magnitude"] != "0.0" or row["return"] == row["parent_return"]
    assert any(row["return"] != row["parent_return"] for row in rows[size:])
    with np.load(tmp_path / "states.npz") as states:
        assert states[f"policy_{len(rows) - 1}"].shape == (2 * 9, 35)


def test_the_operator_test_needs_a_population_but_no_critic(tmp_path):
    alone = metaopt.train("erl-re2", tmp_path / "rl", **WAGE | RL, evolution=False)
    for path in (alone, "learned"):
        with pytest.raises(metaopt.InputError, match="holds no population"):
            metaopt.compare_operators(path, tmp_path / "out")
    evolved = metaopt.train("erl-re2", tmp_path / "evolved", **WAGE, rl=False, population_size=2)
    out = metaopt.compare_operators(evolved, tmp_path / "out", episodes=1, progress=False)
    assert [row["operator"] for row in table(out / "operators.csv")][-3:] == [
        "proximal-mutation", "row-crossover", "row-crossover",
    ]  # fmt: skip
