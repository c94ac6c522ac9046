"""Version 1 of the steered environments, and how names and stored files choose a version."""

import gymnasium
import numpy as np
import pytest
from make_samples import DATA

import metaopt
from metaopt.agents.config import make_config
from metaopt.envs.episodes import Episodes
from metaopt.solvers.lookup import find_method
from metaopt.solvers.method import Run
from metaopt.solvers.policy_method import ConstantActions, PolicyMethod

DE = "de:final_population=6,archive=2,dither=0.1,"
PBEST = "mutation=current-to-pbest/1,population=70"


@pytest.mark.parametrize(
    ("env", "optimizer", "action", "baseline"),
    [
        ("parameter", "de", [0.5, -0.5], f"{DE}{PBEST},f=0.75,cr=0.25"),
        ("parameter", "de:mutation=best/2,population=9", [0, 1],
         f"{DE}mutation=best/2,population=9,cr=1"),
        ("parameter", "de:population=5", [0, 1], "de:archive=2,dither=0.1,population=5,cr=1,"
         "mutation=current-to-pbest/1"),
        ("operator", "de", [12], f"{DE}{PBEST},f=0.6,cr=0.95"),
        ("operator", "de:cr=0.5", [1], f"{DE}population=70,f=0.6,cr=0.2,crossover=exp"),
        ("mixed", "de", [13, 0, 0], f"{DE}{PBEST},cr=0.5,crossover=exp"),
        ("parameter", "pso", [0, 1, -1, 0],
         "pso:inertia=0.75,cognitive=2,social=0.5,cr=0.5,population=30,pbest=0.2,linearity=0.75"),
    ],
)  # fmt: skip
def test_a_constant_action_is_the_baseline_with_those_parameters(env, optimizer, action, baseline):
    runs = [Run(metaopt.problem("bbob", 15, 1, 5), 7)]
    constant = PolicyMethod("constant", env, {"optimizer": optimizer}, ConstantActions(action))
    assert constant.run(runs, 2_000).errors == find_method(baseline).run(runs, 2_000).errors


@pytest.mark.parametrize(("name", "steps"), [("Operator-v1", 20), ("RLDAS-v1", 10)])
def test_an_episode_has_its_number_of_decisions(name, steps):
    env = gymnasium.make(f"metaopt/{name}", problems="bbob:f24:d5", budget=10_000)
    env.reset(seed=0)
    assert [env.step(0)[2] for _ in range(steps)] == [False] * (steps - 1) + [True]


def test_features_equal_a_separate_computation():
    episodes, row = Episodes("parameter", 1, [5], 20_000, period=1), np.arange(1)
    episodes.begin(row, [metaopt.problem("bbob", 10, 1, 5)], [0])
    state = episodes.actions.optimizer.population

    def population():
        size = state.census["size"][0]
        order = state.values[0, :size].argsort(kind="stable")
        return state.members[0, order, :5], state.values[0, order]

    def decades(ratio, low, high):
        return np.interp(np.log10(ratio), (low, high), (-1, 1))

    for _ in range(30):
        old_points, old_values = population()
        episodes.step(row, np.array([[0.0, 0.5]]))
    points, values = population()
    seen = dict(zip(episodes.features.names, episodes.observations[0], strict=True))
    size, gains = len(values), state.gains[0, : len(values)]
    squares = np.corrcoef(points.T) ** 2
    correlation = np.mean([*np.diag(squares, 1), *np.diag(squares, 2)]) - 1 / (size - 1)
    distances = np.linalg.norm(points[1:] - points[0], axis=1)
    median, old_median = values[size // 2], old_values[len(old_values) // 2]
    f, cr = np.average(state.controls[0, :size], 0, gains) - state.controls[0, :size].mean(axis=0)
    trials = episodes.engine.board.points[0, :size, :5]
    expected = {
        "coordinate-correlation": 2 * np.sqrt(correlation) - 1,
        "rank-distance-correlation": np.corrcoef(np.arange(size - 1), distances)[0, 1],
        "elite-diversity": decades(points[: size // 4].var(0).sum() / points.var(0).sum(), -1, 0.5),
        "median-gain": decades((old_median - median) / (old_median - old_values[0]), -2.5, 1.5),
        "spread-trend": decades((median - values[0]) / (old_median - old_values[0]), -1.5, 1.5),
        "diversity-trend": decades(points.var(0).sum() / old_points.var(0).sum(), -1.5, 1.5),
        "step-success-rate": decades(np.mean(gains > 0), -3, 0),
        "reach": decades(np.sum((trials - points[0]) ** 2) / np.sum(distances**2), -1, 2),
        "f-lead": 4 * f,
        "cr-lead": 8 * cr,
    }
    assert {name: seen[name] for name in expected} == pytest.approx(expected, abs=1e-5)


def test_a_default_agent_learns_what_no_constant_does(tmp_path):
    """Separable Rastrigin needs a low CR, and the rotated ellipsoid a high one."""
    small = {"problems": "bbob:f3,10:d5", "budget": 3_000, "period": 300, "workers": 1}
    small |= {"progress": False}
    room = metaopt.headroom("operator", **small | {"problems": "bbob:f3,10:i1-20:d5"}, runs=1)
    folder = metaopt.train(
        "dqn", tmp_path, env="operator", steps=30_000, envs=64, validations=1, baselines=[], **small
    )
    results = metaopt.compare(folder, "bbob:f3,10:i1-20:d5", 3_000, controls=False, workers=1)
    assert results.scores()[folder.name] < room.scores["constant"] - 0.3


@pytest.mark.parametrize(
    ("file", "flags", "id"),
    [
        (None, {"env": "Operator"}, "Operator-v1"),
        (None, {"env": "metaopt/Operator"}, "Operator-v1"),
        (None, {"env": "operator-v0"}, "Operator-v0"),
        (None, {"env": "metaopt/RLDAS-v0"}, "RLDAS-v0"),
        (None, {"env": "operator", "env_version": "0"}, "Operator-v0"),
        ('env = "mixed"', {}, "Mixed-v1"),
        ('format = 1\nenv = "mixed"', {}, "Mixed-v0"),
        ('format = 1\nenv = "mixed"', {"env": "mixed"}, "Mixed-v0"),
        ('format = 1\nenv = "mixed"', {"env": "operator"}, "Operator-v1"),
        ('format = 1\nenv = "mixed"', {"env": "mixed-v1"}, "Mixed-v1"),
        ("format = 1", {"env": "mixed"}, "Mixed-v1"),
        ("env_version = 0", {"env": "mixed"}, "Mixed-v0"),
        ('env = "mixed-v0"', {"env": "mixed"}, "Mixed-v0"),
        ('format = 1\nenv = "mixed"', {"env_version": 1}, "Mixed-v1"),
        ('format = 1\nenv = "metaopt/Mixed-v1"', {}, "Mixed-v1"),
    ],
)
def test_a_name_means_the_newest_version_unless_it_was_stored(file, flags, id, tmp_path):
    if file:
        (path := tmp_path / "given.toml").write_text(file)
    config = make_config("ppo", flags, file and path)
    config.save(tmp_path)
    assert config.run.env_id == f"metaopt/{id}"
    assert make_config("ppo", {}, tmp_path / "config.toml") == config


@pytest.mark.parametrize(
    ("agent", "flags", "message"),
    [
        ("ppo", {"env": "operator", "env_version": 7}, "no version 7; the newest is 1"),
        ("ppo", {"env": "operator-v1", "env_version": 0}, "env_version cannot be 0"),
        ("ppo", {"env": "CartPole-v1", "env_version": 1}, "only to metaopt's environments"),
        ("ppo", {"env": "rl-das", "network": "rl-das"}, "set env_version to 0"),
        ("rl-das", {"env": "mixed"}, "this recipe is for metaopt/RLDAS-v0"),
    ],
)
def test_a_wrong_version_is_refused(agent, flags, message):
    with pytest.raises(metaopt.InputError, match=message):
        make_config(agent, flags)


def test_a_policy_names_its_version_where_another_is_given():
    with pytest.raises(metaopt.InputError, match="it trained on metaopt/Operator-v0"):
        metaopt.load_policy(DATA / "0.1.0/dqn/last.pt", env=gymnasium.make("metaopt/Operator-v1"))


def test_the_rl_das_recipe_has_the_papers_parts_and_ten_decisions():
    table = make_config("RL_DAS", {"budget": "5e3"}).table()
    assert table.items() >= {"agent": "ppo", "network": "rl-das", "period": 500}.items()
    assert "env_version" not in table
    plain = make_config("ppo", {"env": "rl-das-v0"}).run
    assert (plain.problems, plain.reward, plain.period) == ("cec2021:f2:d10", "descent", None)
    authors = make_config("rl-das", {}, DATA.parents[1] / "runs/rl-das-ppo.toml").table()
    assert (authors["reward"], authors["period"], authors["learning_rate"]) == (
        "descent",
        2500,
        1e-5,
    )
