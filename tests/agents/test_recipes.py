"""The published agents train, resume, compare and minimise, by their papers' learning rules."""

import gymnasium
import numpy as np
import pytest
import torch
from matplotlib.figure import Figure
from scipy import stats

import metaopt
from metaopt import plots
from metaopt.agents.config import make_config
from metaopt.agents.ppo import agent as ppo
from metaopt.agents.recipes import RECIPES
from metaopt.training.learner import open_learner

SMALL = {
    "problems": "bbob:f3,8:d2", "budget": 330, "env_population": 6, "envs": 2, "validations": 1,
    "validation_episodes": 2, "baselines": [], "workers": 1,
}  # fmt: skip
READ_THE_OPTIMUM = "gleet", "rlde-afl"


@pytest.mark.parametrize("name", sorted(RECIPES.keys() - {"rl-das"}))
def test_each_trains_resumes_compares_and_minimises(name, tmp_path):
    given = SMALL | ({"batch_size": 4} if RECIPES[name].agent == "dqn" else {})
    config = make_config(name, given | {"steps": 400})
    with open_learner(config) as first, open_learner(config) as second:
        for _ in range(3):
            first.learn()
        second.resume(first.snapshot())
        first.learn(), second.learn()
        weights = (each.agent.actor.state_dict() for each in (first, second))
        torch.testing.assert_close(*weights, rtol=0, atol=0)
        first.checkpoint().save(file := tmp_path / "agent.pt")

    results = metaopt.compare([file], "bbob:f1:i1:d2", 60, runs=2, controls=False, workers=1)
    assert ("reads the optimum" in metaopt.summary(results)) == (name in READ_THE_OPTIMUM)
    if name in READ_THE_OPTIMUM:
        with pytest.raises(metaopt.InputError, match=f"{name}-no-optimum does without it"):
            metaopt.minimize(sum, [(0, 1)] * 2, budget=60, method=file)
    else:
        dim = 2 if name == "rl-pso" else 3
        assert metaopt.minimize(sum, [(0, 1)] * dim, budget=60, method=file).nfev == 60


@pytest.mark.parametrize("name", ["lde", "gleet", "qlpso"])
def test_controls_and_plots_work_by_member_and_by_evaluation(name, tmp_path):
    folder = metaopt.train(name, tmp_path / name, steps=20, **SMALL)
    results = metaopt.compare([folder], "bbob:f3:i1:d2", 40, runs=2, workers=1)
    assert {each.kind for each in metaopt.verdict(results)} == {"random", "constant", "blind"}
    plots.plot_action_shares(ax := Figure().subplots(), results, name)
    assert results.traces[name]["shares"].shape[1] == len(results.traces[name]["action_names"])
    plots.plot_embedding(ax, results, name)


def test_a_policy_steps_a_larger_population_in_another_dimension(tmp_path):
    metaopt.train("rlde-afl", tmp_path, steps=20, **SMALL)
    env = gymnasium.make("metaopt/RLDEAFL-v0", problems="bbob:d5", population=9)
    action = metaopt.load_policy(tmp_path, env=env)(env.reset(seed=0)[0])
    assert action in env.action_space and env.step(action)[-1]["evaluations"] == 18
    with pytest.raises(metaopt.InputError, match="other features"):
        metaopt.load_policy(tmp_path, env=gymnasium.make("metaopt/GLEET-v0"))


def gradient_and_steps(name, **settings):
    """The actor before one iteration, the first gradient in it, and its steps."""
    with open_learner(make_config(name, SMALL | settings)) as learner:
        agent, steps, found = learner.agent, [], []
        actor, step = agent.policy().actor.requires_grad_(True), agent.experience.step
        agent.experience.step = lambda *given, **k: steps.append(step(*given, **k)) or steps[-1]
        gradient = agent.descent.weights["actor"].grad
        agent.descent.optimizer.step = lambda: found.append(gradient.clone())
        agent.learn()
    return actor, found[0], steps


def log_density(outputs, actions):
    means, deviations = outputs.chunk(2, dim=-1)
    normal = torch.distributions.Normal(means, deviations)
    return normal.log_prob(torch.from_numpy(actions)).flatten(1).sum(dim=1)


@pytest.mark.parametrize(("name", "gamma"), [("lde", 0.99), ("rl-pso", 0.0)])
def test_reinforce_follows_the_return_to_go_without_a_baseline(name, gamma):
    actor, gradient, steps = gradient_and_steps(name, budget=60)
    memory, loss = torch.zeros(2, actor.memory_size, dtype=torch.float64), 0
    for t, step in enumerate(steps):
        features, memory = actor.trunk.step(torch.from_numpy(step.observations).double(), memory)
        to_go = sum(gamma**k * later.rewards for k, later in enumerate(steps[t:]))
        terms = log_density(actor.outputs(features), step.actions) * torch.from_numpy(to_go)
        loss -= terms.mean() / len(steps)
    expected = torch.cat([each.flatten() for each in torch.autograd.grad(loss, actor.parameters())])
    assert expected.norm() > 1e-3
    torch.testing.assert_close(gradient.double(), expected, rtol=1e-3, atol=1e-5)


def test_the_bounded_gaussian_is_the_papers():
    with open_learner(make_config("rl-pso", SMALL)) as learner:
        actor, x = learner.agent.actor.requires_grad_(False), torch.rand(5, 4)
    for weights in actor.head.parameters():
        weights.normal_(0, 0.4, generator=torch.Generator().manual_seed(0))
    u, spread = actor.head(x).numpy().T
    paper = stats.norm((np.tanh(u) + 1) / 2, 0.01 + 0.69 * (np.tanh(spread) + 1) / 2)
    levels = np.linspace(0.1, 0.9, 5)
    flat = actor.act(x, levels[:, None], torch.zeros(5, 0), True)[0]
    np.testing.assert_allclose(
        actor.layout.to_space(flat)[:, 0], paper.ppf(levels).clip(0, 1), 1e-4
    )


def test_short_segments_bootstrap_from_the_present_critic_in_each_pass(monkeypatch):
    with open_learner(make_config("rlepso", SMALL | {"learning_rate": 0.05})) as learner:
        agent, steps, errors, firsts = learner.agent, [], [], []
        step, loss = agent.experience.step, ppo.ppo_loss
        agent.experience.step = lambda *given, **k: steps.append(step(*given, **k)) or steps[-1]

        def checked(batch, *rest):
            with torch.no_grad():
                target = agent.critic(agent.tensor(steps[-1].next_observations))[:, 0].numpy()
                values = agent.critic(batch.observations)[:, 0]
            targets = [target := each.rewards + 0.999 * target for each in reversed(steps)]
            errors.append(np.abs(np.sort(np.ravel(targets)) - np.sort(batch.targets)).max())
            errors.append((batch.targets - values - batch.advantages[:, 0]).abs().max())
            firsts.append(batch.targets.sum().item())
            return loss(batch, *rest)

        monkeypatch.setattr(ppo, "ppo_loss", checked)
        agent.learn()
    assert len(steps) == 10 and len(set(firsts)) == 3 and max(errors) < 1e-4
