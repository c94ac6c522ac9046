"""`resume(steps=...)` takes a training or a tuning past its planned end."""

import shutil
import tomllib

import numpy as np
import pytest
import torch
from interruptions import contents, killed_at_write
from make_samples import DATA, TRAININGS, TUNING, members_in_this_process
from toy_tasks import Endless, experience_of

import metaopt
from metaopt.agents.replay import ReplayBuffer, with_recent_replay
from metaopt.cli.main import main
from metaopt.training import trainer
from metaopt.training.logs import read_table

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
# So that nothing depends on the planned length.
STEADY = {
    "ppo": {"final_learning_rate_share": 1},
    "recurrent-ppo": {"final_learning_rate_share": 1},
    "dqn": {"final_learning_rate_share": 1, "epsilon_start": 0.2, "epsilon_end": 0.2},
    "pendulum": {"final_learning_rate_share": 1},
}


def train(name, out, **settings):
    agent, small = TRAININGS[name]
    return metaopt.train(agent, out, progress=False, **small | {"validations": 2} | settings)


def weights(folder):
    actor = torch.load(folder / "last.pt", weights_only=True)["actor"]
    return {name: tensor.tolist() for name, tensor in actor.items()}


def steps_in(folder, file="validation.csv"):
    return [row["steps"] for row in read_table(folder / file)]


@pytest.mark.parametrize("name", STEADY)
def test_two_stretches_give_the_weights_of_one(name, tmp_path):
    whole = train(name, tmp_path / "whole", steps=96, **STEADY[name])
    parts = train(name, tmp_path / "parts", steps=48, **STEADY[name])
    assert not main(["resume", str(parts), "--steps", "96", "--no-progress"])
    assert weights(parts) == weights(whole) and steps_in(parts) == [0, 24, 48, 96]
    assert (parts / "config.toml").read_bytes() == (whole / "config.toml").read_bytes()
    assert metaopt.load_policy(parts).config["steps"] == 96


@pytest.mark.parametrize("planned", [48, 960])
def test_an_unfinished_training_takes_a_new_total(planned, tmp_path, monkeypatch):
    whole = train("ppo", tmp_path / "whole", steps=96, **STEADY["ppo"])
    monkeypatch.setattr(trainer, "SECONDS_BETWEEN_SAVES", 0)
    with killed_at_write(14):
        train("ppo", tmp_path / "cut", steps=planned, **STEADY["ppo"])
    assert (tmp_path / "cut/resume/state.pt").exists()
    assert weights(metaopt.resume(tmp_path / "cut", steps=96, progress=False)) == weights(whole)


def test_a_kill_at_any_write_loses_nothing(tmp_path):
    first = train("ppo", tmp_path / "first", steps=16, validations=1)
    whole = metaopt.resume(shutil.copytree(first, tmp_path / "whole"), steps=24, progress=False)
    for count in range(1, 12):
        folder = shutil.copytree(first, tmp_path / str(count))
        with killed_at_write(count):
            metaopt.resume(folder, steps=24, progress=False)
        assert contents(metaopt.resume(folder, steps=24, progress=False)) == contents(whole)


@pytest.mark.parametrize("name", TRAININGS)
def test_a_training_of_the_first_release_goes_on_from_its_last_checkpoint(name, tmp_path):
    folder = shutil.copytree(DATA / "0.1.0" / name, tmp_path / name)
    before, rows = metaopt.load_policy(folder / "last.pt"), read_table(folder / "metrics.csv")
    with pytest.warns(UserWarning, match="goes on from last.pt"):
        metaopt.resume(folder, steps=before.steps + 16, progress=False)
    after = metaopt.load_policy(folder / "last.pt")
    assert after.steps >= before.steps + 16 and after.feature_names == before.feature_names
    kept = read_table(folder / "metrics.csv")[: len(rows)]
    np.testing.assert_equal([{key: row[key] for key in rows[0]} for row in kept], rows)
    old, new = (torch.nn.utils.parameters_to_vector(p.actor.parameters()) for p in (before, after))
    assert (old - new).abs().median() < 0.3 * old.abs().max()


def test_a_finished_tuning_goes_on(tmp_path, monkeypatch):
    monkeypatch.setattr("metaopt.training.tuning.plots.save_plots", lambda *_: None)
    with members_in_this_process():
        folder = metaopt.tune("pbt", tmp_path, progress=False, **TUNING | {"steps": 40})
        for steps in (48, 72):  # first within the last round, then beyond it
            metaopt.resume(folder, steps=steps, progress=False)
    assert steps_in(folder / "best") == [0, 24, 40, 48, 72]
    assert tomllib.loads((folder / "config.toml").read_text("utf-8"))["steps"] == 72
    assert {metaopt.load_policy(folder / f"members/{k}").config["steps"] for k in (0, 1)} == {72}
    metaopt.resume(folder / "members/0", steps=80, progress=False)
    with pytest.raises(metaopt.InputError, match="has trained on by itself"):
        metaopt.resume(folder, steps=96)


def test_a_refusal_leaves_a_finished_run_as_it_was(tmp_path):
    (problems := tmp_path / "set.toml").write_text('[[problems]]\nsuite="bbob"\ndims=2\n')
    folder = train("ppo", tmp_path / "run", problems=problems)
    before = contents(folder)
    assert contents(metaopt.resume(folder, steps=48)) == before
    with pytest.raises(metaopt.InputError, match="new total, so it must be above the 48"):
        metaopt.resume(folder, steps=20)
    problems.write_text(problems.read_text().replace("2", "3"))
    for _ in range(2):  # with its state, and without
        with pytest.raises(metaopt.InputError, match="the problem set changed"):
            metaopt.resume(folder, steps=96, progress=False)
        assert contents(folder) == before
        before.pop("last.state", None)
        (folder / "last.state").unlink(missing_ok=True)
    with pytest.raises(metaopt.InputError, match="steps applies to a training or a tuning"):
        metaopt.resume(shutil.copytree(DATA / "0.1.0/league", tmp_path / "league"), steps=9)


def test_a_kept_replay_buffer_has_the_latest_transitions():
    experience, buffer, restored = experience_of([Endless]), *(ReplayBuffer(7, 1, 1) for _ in "ab")
    for number in range(10):
        buffer.add(experience.step(np.zeros((1, 1)))._replace(rewards=np.array([number])))
    restored.load_state_dict(with_recent_replay([{"replay": buffer.state_dict()}], 4)[0]["replay"])
    assert set(restored.sample(100, np.random.default_rng(0)).returns) == {6, 7, 8, 9}


def test_a_log_that_a_spreadsheet_has_saved_reads_the_same(tmp_path):
    (file := tmp_path / "metrics.csv").write_text("STEPS;Mean Return;score/A b,c\n8;0,5;1\n")
    assert read_table(file) == [{"steps": 8, "mean_return": 0.5, "score/A b,c": 1}]
