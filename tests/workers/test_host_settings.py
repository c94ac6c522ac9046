"""What the user's program and machine decide: torch's defaults, SLURM's cores, Ray's GPUs."""

import contextlib
import importlib.machinery
import os
import sys
from unittest import mock

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.vector import SyncVectorEnv
from toy_tasks import Recall, untrained

import metaopt
from metaopt.agents.catalogue import AGENTS
from metaopt.solvers.learned import load_learned
from metaopt.training.tuning import make_tuning_config
from metaopt.workers.local import usable_cores
from metaopt.workers.pool import Workers


def defaults(_=None):
    return str(torch.ones(1).dtype), torch.ones(1).device.type, torch.is_grad_enabled()


UNUSUAL = ("torch.float64", "meta", False)


@contextlib.contextmanager
def unusual_defaults():
    torch.set_default_dtype(torch.float64)
    torch.set_default_device("meta")
    try:
        with torch.no_grad():
            yield
            assert defaults() == UNUSUAL
    finally:
        torch.set_default_dtype(torch.float32)
        torch.set_default_device(None)


class PlainActor(metaopt.Actor):
    def __init__(self, inputs, layout, generator):
        super().__init__(inputs, layout)
        self.weights = torch.nn.Parameter(torch.randn(inputs, layout.outputs, generator=generator))

    def forward(self, observations):
        return observations @ self.weights + torch.zeros(self.layout.outputs)


class PlainAgent(metaopt.Agent):
    """Names no dtype and no device."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.optimizer = torch.optim.Adam(self.actor.parameters())

    @classmethod
    def make_actor(cls, inputs, layout, settings, generator):
        return PlainActor(inputs, layout, generator)

    def learn(self):
        seen = self.tensor(self.experience.step(np.zeros((self.experience.count, 1))).observations)
        self.actor(seen + torch.randn(seen.shape, generator=self.generator)).sum().backward()
        self.optimizer.step()
        return {}


@pytest.mark.parametrize(
    ("agent", "settings"),
    [
        ("recurrent-ppo", {"env": "mixed", "epochs": 1}),
        ("dqn", {"batch_size": 4, "n_step": 1}),
        ("erl-re2", {"population_size": 2, "test_episodes": 1, "updates_per_frame": 0.2}),
        (PlainAgent, {}),
    ],
)
@pytest.mark.filterwarnings("ignore:.*was trained or validated on")
def test_torchs_defaults_change_no_result_and_stay_for_the_objective(agent, settings, tmp_path):
    seen = set()

    def bowl(x):
        seen.add(defaults())
        return 1 + x @ x

    def results(out):
        problem = metaopt.function_problem(bowl, [(-1, 2)] * 2, 0, name="bowl")
        metaopt.train(
            agent, out, problems=problem, budget=200, steps=40, envs=2, validations=1,
            validation_episodes=1, baselines=(), progress=False, **settings,
        )  # fmt: skip
        load_learned.cache_clear()
        runs = metaopt.compare([out / "last.pt", "learned"], problem, 200, controls=False).runs
        weights = metaopt.load_policy(out / "last.pt").actor.parameters()
        found = metaopt.minimize(bowl, problem.bounds, budget=200, method=out / "last.pt")
        return [each.tolist() for each in weights], runs["best"].tolist(), found.fun

    with unusual_defaults():
        unusual = results(tmp_path / "unusual")
    assert seen == {UNUSUAL}
    assert unusual == results(tmp_path / "usual")


def test_users_code_has_the_programs_defaults_on_a_worker():
    with unusual_defaults(), Workers(1) as pool:
        assert [*pool.attempt(defaults, [0])] == [UNUSUAL]


def test_an_lstm_learns_in_a_block_of_its_own(monkeypatch):
    def flatten(lstm):  # as cuDNN does, on a GPU
        weights = [*lstm.parameters()]
        torch.nn.utils.vector_to_parameters(torch.nn.utils.parameters_to_vector(weights), weights)

    def lstm_after_learning():
        kind = AGENTS["recurrent-ppo"]
        agent = untrained(kind.load(), kind.settings(envs=2, fragment=8, epochs=1), Recall)
        first = agent.actor.trunk.lstm.weight_hh_l0.clone()
        agent.learn()
        assert not torch.equal(first, agent.actor.trunk.lstm.weight_hh_l0)
        return [*agent.actor.trunk.lstm.parameters()]

    on_the_cpu = lstm_after_learning()
    monkeypatch.setattr(torch.nn.LSTM, "flatten_parameters", flatten)
    weights = lstm_after_learning()
    torch.testing.assert_close(weights, on_the_cpu)
    assert {each.untyped_storage().nbytes() for each in weights} == {sum(w.nbytes for w in weights)}


def test_a_partial_reset_marks_the_rows_that_gymnasium_marks():
    small, mask = {"problems": "bbob:f1:d2", "budget": 200}, np.array([False, True, False])
    infos = []
    for envs in (
        gymnasium.make_vec("metaopt/Operator-v0", 3, **small),
        SyncVectorEnv([lambda: gymnasium.make("metaopt/Operator-v0", **small)] * 3),
    ):
        envs.reset(seed=0)
        infos.append(envs.reset(options={"reset_mask": mask})[1])
        infos.append(envs.step(np.zeros(3, int))[4])
    masks = [{key: info[key] for key in info if key[0] == "_"} for info in infos]
    np.testing.assert_equal(masks[:2], masks[2:])


@pytest.mark.parametrize(
    ("per_task", "on_node", "cores"), [("3", "6", 3), ("", "6", 6), ("64", "", 8), ("0", "x", 8)]
)
def test_slurms_allocation_limits_the_cores(per_task, on_node, cores, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    monkeypatch.setattr("metaopt.workers.local.cgroup_quota", lambda: np.inf)
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", per_task)
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", on_node)
    assert usable_cores() == cores


@pytest.mark.parametrize(("gpus", "members", "share"), [(4, 4, 1), (2, 4, 0.5), (1, 6, 0.1666)])
def test_a_search_on_cuda_asks_ray_for_gpus(gpus, members, share, monkeypatch, tmp_path):
    ray = mock.Mock(__spec__=importlib.machinery.ModuleSpec("ray", None))
    ray.remote.side_effect = LookupError("far enough")
    monkeypatch.setitem(sys.modules, "ray", ray)
    search = {"env": "CartPole-v1", "members": members, "device": "cuda", "ray": "auto"}
    ray.cluster_resources.return_value = {"CPU": 64}
    with pytest.raises(metaopt.InputError, match="has no GPUs"):
        metaopt.tune("pbt", tmp_path / "none", **search)
    ray.cluster_resources.return_value = {"CPU": 64, "GPU": gpus}
    with pytest.raises(LookupError, match="far enough"):
        metaopt.tune("pbt", tmp_path / "some", progress=False, **search)
    ray.remote.assert_called_with(num_cpus=1, num_gpus=share)
    with pytest.raises(metaopt.InputError, match="Ray picks"):
        make_tuning_config("pbt", search | {"device": "cuda:1"})
