"""Writes a small file of each stored format into `data/VERSION/`, and notes what they hold.

Run it once for a release that adds or changes a format. Earlier releases' folders stay as they are.
"""

import contextlib
import itertools
import json
import shutil
import sys
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from interruptions import killed_at_write
from searches import BOX, bowl

import metaopt
from metaopt.agents.catalogue import AGENTS
from metaopt.training import trainer
from metaopt.training.learner import Learner
from metaopt.workers.pool import Workers

DATA = Path(__file__).parents[1] / "data"
TINY = {"hidden": 4, "envs": 2, "validation_episodes": 2, "learning_rate": 0.05, "workers": 1}
OURS = TINY | {"problems": "bbob:f1,3:d2", "budget": 400, "steps": 48}
PPO = {"fragment": 4, "epochs": 2, "minibatches": 1}
DQN = {"batch_size": 4, "replay_size": 16}
ERL = {"critic_hidden": 4, "embedding_width": 2, "population_size": 2, "test_episodes": 1}
ERL |= {"batch_size": 4, "replay_size": 16, "warm_up_steps": 4, "envs": 1, "n_step": 2}
ERL |= {"updates_per_frame": 0.2, "operator_interval": 1}
TRAININGS = {
    "ppo": ("ppo", OURS | PPO | {"period": 100, "baselines": "de", "entropy": "0:0.01,48:0"}),
    "dqn": ("dqn", OURS | DQN | {"env": "operator"}),
    "recurrent-ppo": ("recurrent-ppo", OURS | PPO | {"env": "mixed", "lstm_width": 2}),
    "erl-re2": ("erl-re2", OURS | ERL),
    "rl-das": ("ppo", OURS | PPO | {"env": "rl-das", "problems": "bbob:f3:d2", "period": 100}),
    "pendulum": ("ppo", TINY | PPO | {"env": "Pendulum-v1", "steps": 48}),
}
TUNING = OURS | PPO | {"env": "parameter", "members": 2, "quantile": 0.5, "interval": 24}
PROBLEM_SET = """format = 1

[[problems]]
suite = "bbob"
functions = "1,8"
instances = [1]
dims = 2
weight = 3

[[problems]]
suite = "cec2021"
functions = 2
instances = "1"
dims = 2
shift = false

[[problems]]
suite = "applied"
functions = 5
"""


def behaviour(path):
    """A checkpoint's actions on some made-up observations, as numbers."""
    policy, rng = metaopt.load_policy(path), np.random.default_rng(0)
    memory, found = policy.new_memory(1), []
    for observation in rng.uniform(-1, 1, (24, len(policy.feature_names))):
        action = policy(observation, memory)
        found += np.hstack(action if isinstance(action, tuple) else [action]).tolist()
    return [round(each, 6) for each in found]


def checkpoint_facts(path):
    policy = metaopt.load_policy(path)
    weights = sum(float(each.double().abs().sum()) for each in policy.actor.state_dict().values())
    return {"steps": policy.steps, "weights": weights, "actions": behaviour(path)}


def results_facts(folder):
    results = metaopt.load_results(folder)
    sums = {name: float(getattr(results, name).sum()) for name in ("marks", "curves", "hits")}
    sums |= {name: float(getattr(results, name).sum()) for name in ("seconds", "exposure")}
    traced = {f"{method}.{key}" for method, trace in results.traces.items() for key in trace}
    return (
        results.scores() | sums | {"traces": len(traced), "unknown": int(results.best_seen.sum())}
    )


def members_in_this_process():
    return mock.patch.object(Workers, "attempt", lambda _, *job: map(*job))


def resumed_facts(folder):
    """The steps from which and to which a run learns when it is resumed."""
    steps, learn = [], Learner.learn

    def watched(learner):
        steps.append(learner.steps)
        row = learn(learner)
        steps.append(learner.steps)
        return row

    with members_in_this_process(), mock.patch.object(Learner, "learn", watched):
        metaopt.resume(folder)
    return {"from": steps[0], "to": steps[-1]}


def keep(folder, *patterns):
    kept = {path for pattern in patterns for path in Path(folder).glob(pattern)}
    for path in [path for path in Path(folder).rglob("*") if path.is_file() and path not in kept]:
        path.unlink()


def _finished():
    Path("problems.toml").write_text(PROBLEM_SET, encoding="utf-8")
    for name, (agent, settings) in TRAININGS.items():
        metaopt.train(agent, name, validations=1, **settings)
        keep(name, "config.toml", "*.csv", "last.pt", *["**/*.pt"] * (name == "ppo"))
    metaopt.compare_operators("erl-re2/last.pt", "operators", episodes=1)
    metaopt.tune("pbt", "tuning", **TUNING)
    keep("tuning", "*.toml", "*.csv", "*.json", "best/best.pt", "best/checkpoints/step-48.pt")
    metaopt.compare(["ppo", "de"], "problems.toml", 120, runs=1, out="results")
    metaopt.league(["ppo", "de"], "bbob:f1:i1-2:d2", 120, runs=2, out="league")
    for folder in "results", "league":
        keep(folder, "runs.csv", "*.npz", "*.json")
    for file, method in ("ask-tell.npz", "de"), ("ask-tell-trained.npz", "ppo"):
        search = metaopt.AskTell(BOX, budget=150, method=method, seed=3, x0=[4, 0.1, 2])
        for share in 1, 2:
            points = search.ask()[::share]
            search.tell(points, [bowl(x) for x in points])
        search.save(file)


def _has_saved_work(folder):
    assert (folder / "resume").is_dir()
    if not (state := folder / "resume/state.pt").exists():
        return any(folder.glob("resume/*.npz"))
    stored = torch.load(state, weights_only=True)
    if "careers" in stored:
        return bool(stored["metrics"])
    return stored["learner"]["agent"]["experience"]["steps"] > 0


def _unfinished():
    """Each is stopped once it has saved some work."""
    jobs = {name: (metaopt.train, *TRAININGS[name]) for name in TRAININGS if name in AGENTS}
    jobs["tuning"] = metaopt.tune, "pb2", TUNING
    comparison = {"problems": "bbob:f1:i1-2:d2", "budget": 120}
    jobs["comparison"] = metaopt.compare, ["de", "pso"], comparison
    for name, (start, first, settings) in jobs.items():
        folder = Path("unfinished", name)
        if start is metaopt.train:
            settings = settings | {"validations": 1}
        for writes in itertools.count(4):
            with killed_at_write(writes), mock.patch.object(trainer, "SECONDS_BETWEEN_SAVES", 0):
                start(first, out=folder, **settings)
            if _has_saved_work(folder):
                break
            shutil.rmtree(folder)
        keep(folder, "config.toml", "resume/[!.]*")
        job = json.loads((file := folder / "resume/job.json").read_bytes()) | {"directory": "."}
        file.write_text(json.dumps(job, indent=1) + "\n", encoding="utf-8")


def main():
    if (target := DATA / metaopt.__version__).exists():
        sys.exit(f"{target} exists, and samples are never made again")
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        _finished()
        _unfinished()
        checkpoints = [path for path in sorted(Path().rglob("*.pt")) if path.stem != "state"]
        facts = {path.as_posix(): checkpoint_facts(path) for path in checkpoints}
        facts |= {folder: results_facts(folder) for folder in ("results", "league")}
        for folder in (path.parents[1] for path in sorted(Path().rglob("state.pt"))):
            with tempfile.TemporaryDirectory() as copy:
                facts[folder.as_posix()] = resumed_facts(shutil.copytree(folder, Path(copy, "run")))
        lines = ",\n".join(f" {json.dumps(key)}: {json.dumps(each)}" for key, each in facts.items())
        Path("facts.json").write_text(f"{{\n{lines}\n}}\n", encoding="utf-8")
        shutil.copytree(scratch, target)


if __name__ == "__main__":
    main()
