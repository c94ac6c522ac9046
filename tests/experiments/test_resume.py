"""An interrupted run ends as an uninterrupted one does."""

import collections
import functools
import json
import shutil
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from interruptions import contents, finish_in_fits, killed_at_write
from toy_tasks import Aim, Recall, Wage

import metaopt
from metaopt.cli.main import main
from metaopt.training import trainer
from metaopt.workers.pool import Workers

SMALL = {"hidden": 8, "envs": 3, "validations": 2, "validation_episodes": 2, "progress": False}
OURS = SMALL | {"problems": "bbob:f1,3:d2", "budget": 600, "baselines": (), "workers": 1}
PPO = {"fragment": 3, "epochs": 1, "minibatches": 1, "steps": 63}
DQN = {"batch_size": 4, "n_step": 3, "replay_size": 16, "target_interval": 3, "steps": 36}
LSTM = PPO | {"lstm_width": 4, "lstm_fragment": 3}
ERL = {
    "envs": 1, "critic_hidden": 4, "embedding_width": 2, "batch_size": 4, "updates_per_frame": 0.1,
    "surrogate_steps": 2, "sync_interval": 2, "test_episodes": 1, "operator_interval": 3,
    "population_size": 5, "full_fitness_probability": 0.5,
}  # fmt: skip


def ripples(x):
    return float(x @ x - np.cos(9 * x).sum())


WITHOUT_OPTIMUM = metaopt.function_problem(ripples, [(-2, 3)] * 2)


class BestSoFar:
    def __init__(self):
        self.sums, self.rng = np.zeros(3), np.random.Generator(np.random.MT19937(0))

    def state_dict(self):
        return {"sums": [self.sums], "rng": self.rng.bit_generator.state}

    def load_state_dict(self, state):
        (self.sums,), self.rng.bit_generator.state = state["sums"], state["rng"]


class Climber(metaopt.Agent):
    """A user's agent, with state in containers, in an object and in an optimizer's step size."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.optimizer = torch.optim.SGD(self.actor.parameters(), lr=0.1, momentum=0.5)
        self.recent, self.counts = collections.deque(maxlen=3), collections.Counter()
        self.baseline, self.tally, self.layer_type = None, BestSoFar(), torch.nn.Linear
        self.windows = [collections.deque(maxlen=2)]

    def learn(self):
        self.recent.append(self.experience.step(self.rng.integers(2, size=(3, 1)).astype(float)))
        self.counts[int(self.recent[-1].actions.sum())] += 1
        rewards = np.array([step.rewards for step in self.recent])
        self.baseline = rewards[0] if self.baseline is None else (self.baseline + rewards[0]) / 2
        self.tally.sums += self.tally.rng.random(3)
        self.windows[0].append(self.tally.sums.mean())
        aim = self.baseline.sum() + rewards.sum() + self.counts[1] + sum(self.windows[0])
        loss = (self.actor(self.tensor(self.recent[0].observations)).mean() - aim).abs()
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        self.optimizer.param_groups[0]["lr"] *= np.float64(0.9)
        return {"loss": loss.item()}


class Forgetful(Recall):
    """Its episodes do not follow from their seeds."""

    resets = 0

    def reset(self, **keywords):
        Forgetful.resets += 1
        self.mark = np.float32(1 / Forgetful.resets)
        return super().reset(**keywords)[0] * self.mark, {}

    def step(self, action):
        observation, *rest = super().step(action)
        return observation * 0 + self.mark, *rest


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    """The state is saved at every step, members run in this process, and nothing is drawn."""
    monkeypatch.setattr(trainer, "SECONDS_BETWEEN_SAVES", 0)
    monkeypatch.setattr(Workers, "attempt", lambda _, *job: map(*job))
    monkeypatch.setattr("metaopt.reports.figures.draw_figures", lambda study: ())
    monkeypatch.setattr("metaopt.reports.layout.save", lambda *_: b"")
    monkeypatch.setattr("metaopt.training.tuning.plots.save_plots", lambda *_: None)
    for kind in (Aim, Recall, Wage, Forgetful):
        spec = gymnasium.envs.registration.EnvSpec(
            f"{kind.__name__}-v0", kind, disable_env_checker=True
        )
        monkeypatch.setitem(gymnasium.registry, spec.id, spec)


def assert_same_in_fits(start, tmp_path, lives, kills):
    start(tmp_path / "whole")
    assert finish_in_fits(start, tmp_path / "cut", lives) >= kills
    assert contents(tmp_path / "cut") == contents(tmp_path / "whole")


@pytest.mark.filterwarnings("ignore:where the optimum is unknown")
@pytest.mark.parametrize(
    ("agent", "settings"),
    [
        ("ppo", OURS | PPO | {"period": 100, "baselines": "de"}),
        ("ppo", OURS | PPO | {"env": "parameter", "problems": WITHOUT_OPTIMUM, "budget": 300}),
        ("ppo", OURS | PPO | {"period": 100, "whole_episodes": True, "fragment": None}),
        ("ppo", SMALL | PPO | {"env": "Pendulum-v1", "kl_penalty": 0.2}),
        ("recurrent-ppo", OURS | LSTM | {"env": "mixed"}),
        ("recurrent-ppo", SMALL | LSTM | {"env": "Recall-v0"}),
        ("dqn", OURS | DQN | {"env": "operator", "budget": 400}),
        ("dqn", SMALL | DQN | {"env": "CartPole-v1", "steps": 90}),
        ("erl-re2", OURS | ERL | {"budget": 250, "steps": 70, "crossover": "distillation"}),
        ("erl-re2", SMALL | ERL | {"env": "Wage-v0", "steps": 110, "mutation": "proximal"}),
        (Climber, SMALL | {"env": "Recall-v0", "steps": 30}),
    ],
)
def test_training_resumes_to_the_same_end(tmp_path, agent, settings):
    start = functools.partial(metaopt.train, agent, **settings)
    assert_same_in_fits(start, tmp_path, [2, *[16, 17, 18] * 9], kills=3)


@pytest.mark.parametrize(
    ("strategy", "settings"),
    [
        ("pb2", PPO | {"env": "Aim-v0", "steps": 27}),
        ("pbt", DQN | {"env": "Recall-v0", "agent": "dqn", "steps": 54, "target_interval": None}),
    ],
)
def test_a_search_resumes_to_the_same_end(tmp_path, strategy, settings):
    settings = SMALL | settings | {"validations": None, "members": 2, "quantile": 0.5}
    start = functools.partial(metaopt.tune, strategy, interval=settings["steps"] // 3, **settings)
    assert_same_in_fits(start, tmp_path, [2, 13, 13, 13, 13, 25, 99, 99], kills=4)
    assert len(json.loads((tmp_path / "cut/lineage.json").read_text())["events"]) == 2


@pytest.fixture(scope="module")
def agent(tmp_path_factory):
    return metaopt.train("ppo", tmp_path_factory.mktemp("agent"), period=100, **OURS | PPO)


@pytest.mark.parametrize("command", ["compare", "league"])
def test_a_comparison_resumes_to_the_same_end(tmp_path, agent, command):
    _write_set(file := tmp_path / "set.toml", "1")

    def start(out):
        problems = ["bbob:f3:i1:d2,3", WITHOUT_OPTIMUM, file]
        getattr(metaopt, command)([agent, "de"], problems, 300, runs=3, out=out, progress=False)

    lives = [2, 5, 5, 9, 30, 30, 30, 999, 999]
    assert_same_in_fits(start, tmp_path, lives, kills=4)


def test_finished_runs_are_not_made_again(tmp_path, monkeypatch):
    calls = []

    def make_problem():
        return metaopt.function_problem(lambda x: calls.append(1) or x @ x, [(1, 2)], name="own")

    with killed_at_write(6):
        metaopt.compare(["de"], make_problem(), 100, runs=20, out=tmp_path, progress=False)
    kept, calls[:] = len(list(tmp_path.glob("resume/batch-*"))), []
    assert kept == 2
    monkeypatch.setattr("metaopt.inputs.references._UNNAMED", {})  # as in a new process
    with pytest.raises(metaopt.InputError, match=r"give it again: .*folder, problems="):
        metaopt.resume(tmp_path)
    metaopt.resume(tmp_path, problems=make_problem(), progress=False)
    assert len(calls) == (20 - 4 * kept) * 100
    assert (metaopt.load_results(tmp_path).runs["evaluations"] == 100).all()


def _write_set(path, functions):
    path.write_text(f'[[problems]]\nsuite = "bbob"\nfunctions = "{functions}"\ndims = 2\n')


def test_relative_paths_lead_from_where_the_run_began(tmp_path, agent, monkeypatch):
    monkeypatch.chdir(tmp_path)
    _write_set(tmp_path / "my set é.toml", "1,3")
    for twin in ("a/ppo", "b/ppo"):  # these two are named by their whole paths
        shutil.copytree(agent, twin)
    settings = OURS | PPO | {"problems": "my set é.toml", "baselines": "a/ppo", "period": 100}
    starts = {
        "train": functools.partial(metaopt.train, "ppo", **settings),
        "compare": lambda out: metaopt.compare(
            ["a/ppo", "b/ppo"], "my set é.toml", 200, controls=False, out=out, progress=False
        ),
    }
    for (name, start), life in zip(starts.items(), (20, 5), strict=True):
        monkeypatch.chdir(tmp_path)
        start(f"whole-{name}")
        with killed_at_write(life):
            start(name)
        monkeypatch.chdir("a")
        assert main(["resume", f"../{name}"]) == 0
        assert contents(tmp_path / name) == contents(tmp_path / f"whole-{name}")


OPTIMIZER = """
class Blind:
    def __init__(self, dim, budget, rng):
        self.draw = lambda: rng.uniform(-1, 1, (50, dim))
    def ask(self):
        return self.draw()
    def tell(self, points, values):
        pass
"""


def test_a_method_stays_the_same_however_it_was_named(tmp_path, agent, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    for file in ("blind_one.py", "blind_two.py"):
        Path(file).write_text(OPTIMIZER)
    for folder in ("pso", "ppo:v1"):
        shutil.copytree(agent, folder)
    methods = [Path("pso"), "ppo:v1", "blind_one.py:Blind", "blind_two.py:Blind"]

    def compare(out):
        metaopt.compare(methods, "bbob:f1:i1:d2", 200, controls=False, out=out, progress=False)

    train = functools.partial(metaopt.train, "ppo", **OURS | PPO | {"baselines": methods[2]})
    for name, start in {"compare": compare, "train": train}.items():
        assert_same_in_fits(start, tmp_path / name, [2, 999, 999], kills=1)


def test_a_changed_input_is_refused_and_nothing_is_lost(tmp_path, agent):
    _write_set(problems := tmp_path / "set.toml", "1")
    copy = shutil.copytree(agent, tmp_path / "agent")
    with killed_at_write(5):
        metaopt.compare([copy, "de"], problems, 200, controls=False, out=tmp_path / "compare")
    with killed_at_write(20):
        metaopt.train("ppo", tmp_path / "train", **OURS | PPO | {"problems": problems})
    config = tmp_path / "train/config.toml"
    for folder, file, changed, cause in [
        ("compare", problems, problems.read_bytes().replace(b"1", b"2"), "the problem set"),
        ("train", problems, problems.read_bytes().replace(b"1", b"2"), "the problem set"),
        ("train", config, config.read_bytes().replace(b"= 63", b"= 99"), "config.toml"),
        ("compare", copy / "best.pt", _other_weights(copy), "the agent agent"),
    ]:
        original, before = file.read_bytes(), contents(tmp_path / folder)
        file.write_bytes(changed)
        with pytest.raises(metaopt.InputError, match=f"{cause} changed after the run"):
            metaopt.resume(tmp_path / folder)
        file.write_bytes(original)
        assert contents(tmp_path / folder) == before
    for folder in ("compare", "train"):
        assert not (metaopt.resume(tmp_path / folder) / "resume").exists()


def _other_weights(folder):
    best = contents(folder)["best.pt"]["steps"]
    return next(p for p in folder.glob("checkpoints/*") if p.stem != f"step-{best}").read_bytes()


@pytest.fixture
def cut(tmp_path):
    with killed_at_write(20):
        metaopt.train("ppo", tmp_path, **OURS | PPO)
    return tmp_path


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"reward": "this:s"}, "import this first"),
        ({"agent": "this:s"}, "import this first"),
        ({"problems": "this:s"}, "import this first"),
        ({"baselines": ["this:s"]}, "import this first"),
        ({"env": "this:Env-v0"}, "import this first"),
        ({"colour": 1}, "has the setting 'colour'"),
    ],
)
def test_resuming_imports_no_stored_name(cut, arguments, message):
    job = json.loads((file := cut / "resume/job.json").read_text())
    file.write_text(json.dumps(job | {"arguments": job["arguments"] | arguments}))
    with pytest.raises(metaopt.InputError, match=message):
        metaopt.resume(cut)
    assert "this" not in sys.modules


@pytest.mark.parametrize("file", ["job.json", "state.pt"])
def test_a_damaged_journal_is_refused(cut, file):
    (path := cut / "resume" / file).write_bytes(path.read_bytes()[:-30])
    with pytest.raises(metaopt.InputError, match=f"{file} is damaged.*truncated"):
        metaopt.resume(cut)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"command": "train"}, "lacks arguments.agent"),
        ({"arguments": {"methods": "de"}}, "arguments.methods cannot be"),
        ({"arguments": {"colour": 1}}, "compare has no argument 'colour'"),
    ],
)
def test_an_edited_job_is_refused(tmp_path, change, message):
    with killed_at_write(2):
        metaopt.compare(["de"], "bbob:f1:d2", 100, out=tmp_path, progress=False)
    job = json.loads((file := tmp_path / "resume/job.json").read_text())
    arguments = job["arguments"] | change.get("arguments", {})
    file.write_text(json.dumps(job | change | {"arguments": arguments}))
    with pytest.raises(metaopt.InputError, match=message):
        metaopt.resume(tmp_path)


def test_a_damaged_batch_is_run_again(tmp_path):
    def start(out):
        metaopt.compare(["de", "pso"], "bbob:f1:d2", 100, out=out, progress=False)

    start(tmp_path / "whole")
    with killed_at_write(5):
        start(tmp_path / "cut")
    with pytest.raises(metaopt.InputError, match="is unfinished"):
        metaopt.load_results(tmp_path / "cut")
    (tmp_path / "cut/resume/batch-0-0.npz").write_bytes(b"")
    with pytest.warns(UserWarning, match="its runs are made again"):
        metaopt.resume(tmp_path / "cut")
    assert contents(tmp_path / "cut") == contents(tmp_path / "whole")


def test_a_finished_folder_stays_and_any_other_is_refused(tmp_path, agent, capsys):
    before = {path: path.stat().st_mtime_ns for path in agent.rglob("*")}
    assert main(["resume", str(agent)]) == 0
    assert "had finished already" in capsys.readouterr().out
    assert {path: path.stat().st_mtime_ns for path in agent.rglob("*")} == before
    for folder, message in ((tmp_path, "holds no run"), (tmp_path / "none", "no folder")):
        with pytest.raises(metaopt.InputError, match=message):
            metaopt.resume(folder)
    assert not list(tmp_path.iterdir())


def test_a_report_that_was_cut_short_does_not_pass_for_finished(tmp_path):
    results = metaopt.compare(["de", "pso"], "bbob:f1:i1:d2", 100)
    with killed_at_write(6):
        metaopt.report(results, tmp_path)
    with pytest.raises(metaopt.InputError, match="if it was a report"):
        metaopt.resume(tmp_path)


def test_a_users_own_files_are_never_taken_for_a_journal(cut):
    (notes := cut / "resume/notes.txt").write_text("mine")
    for _ in ("unfinished", "finished"):
        assert [*(metaopt.resume(cut) / "resume").iterdir()] == [notes]


def test_settings_cannot_change_and_a_new_run_keeps_out(cut):
    with pytest.raises(metaopt.InputError, match="takes no seed"):
        metaopt.resume(cut, seed=99)
    with pytest.raises(metaopt.InputError, match="holds an unfinished run"):
        metaopt.train("ppo", cut, **OURS | PPO)


def test_an_environment_that_does_not_repeat_goes_on_with_a_warning(tmp_path):
    with killed_at_write(20):
        metaopt.train("ppo", tmp_path, env="Forgetful-v0", **SMALL | PPO)
    with pytest.warns(UserWarning, match="did not repeat its episodes"):
        metaopt.resume(tmp_path)
    assert contents(tmp_path)["last.pt"]["steps"] == 63
