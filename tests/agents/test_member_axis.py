"""PPO and DQN with a member axis, and the networks that share their weights across it."""

import dataclasses

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from scipy import stats
from scipy.special import softmax

import metaopt
from metaopt.agents.catalogue import AGENTS
from metaopt.agents.config import make_config
from metaopt.agents.experience import Experience
from metaopt.agents.networks import attention
from metaopt.agents.networks.actions import ActionLayout
from metaopt.agents.networks.policy import Policy
from metaopt.agents.ppo import PPOSettings
from metaopt.agents.ppo.agent import PPO
from metaopt.agents.ppo.losses import RolloutBatch, ppo_loss
from metaopt.envs.episodes import Episodes


class Signs(gymnasium.Env):
    """A team earns the share of its members that name their own sign. Half of them are absent."""

    observation_space = spaces.Box(-1, 1, (6, 2))
    action_space = spaces.MultiDiscrete([2] * 6)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.signs = self.np_random.integers(2, size=6)
        self.seen = np.column_stack([[1, 1, 1, -1, -1, -1], 2 * self.signs - 1]).astype("f")
        return self.seen, {}

    def step(self, action):
        return self.seen, float(np.mean((action == self.signs)[:3])), True, False, {}


def team(name, **settings):
    envs = SyncVectorEnv([Signs] * 16, autoreset_mode=AutoresetMode.DISABLED)
    experience = Experience(envs, 0, layout=ActionLayout(spaces.Discrete(2), 6, shared=True))
    kind = AGENTS[name]
    return kind.load()(experience, kind.settings(envs=16, hidden=8, **settings), 10**6, 0)


@pytest.mark.parametrize(
    ("name", "settings", "iterations"),
    [
        ("ppo", {"fragment": 8, "epochs": 2, "minibatches": 1, "network": "attention"}, 12),
        ("ppo", {"fragment": 8, "epochs": 2, "minibatches": 1, "joint_ratio": True}, 12),
        ("dqn", {"n_step": 1, "batch_size": 32, "updates_per_step": 1}, 60),
    ],
)
def test_members_learn_from_the_teams_reward(name, settings, iterations):
    agent = team(name, learning_rate=0.01, **settings)
    for _ in range(iterations):
        agent.learn()
    seen = agent.experience.observations
    chosen = agent.policy().act(seen, np.full((16, 6, 1), 0.5))
    np.testing.assert_array_equal(chosen[:, :3, 0], seen[:, :3, 1] > 0)


@pytest.mark.parametrize("joint", [False, True])
def test_ppos_loss_counts_only_the_members_that_are_present(joint):
    agent, rng = team("ppo", joint_ratio=joint, entropy=0.1, critic=True), np.random.default_rng(0)
    old, new, gains = rng.normal(size=(5, 6, 2)), rng.normal(size=(5, 6, 2)), rng.normal(size=5)
    new, actions = old + 0.3 * new, rng.integers(2, size=(5, 6, 1))
    here = np.arange(6) < np.arange(2, 7)[:, None]
    p, q = (np.take_along_axis(softmax(x, axis=-1), actions, -1)[..., 0] for x in (old, new))
    ratio = np.where(here, q / p, np.nan)
    ratio = np.nanprod(ratio, axis=1, keepdims=True) if joint else ratio
    terms = np.minimum(ratio * gains[:, None], ratio.clip(0.8, 1.2) * gains[:, None])
    entropy = np.where(here, stats.entropy(softmax(new, axis=-1), axis=-1), np.nan)
    expected = -np.nanmean(terms, axis=1).mean() - 0.1 * np.nanmean(entropy, axis=1).mean()

    t, zeros = agent.tensor, torch.zeros(5)
    seen = t(np.where(here, 1, -1)[..., None])
    batch = RolloutBatch(
        seen, t(actions), t(old), t(np.log(p)[..., None]), t(gains[:, None]), zeros, zeros
    )
    both = agent.actor.distribution(t(old)), agent.actor.distribution(t(new))
    loss = ppo_loss(batch, *both, zeros, agent.settings, t([0.1]), 0.0)["loss"]
    assert loss.item() == pytest.approx(expected, rel=1e-5)


def observed(env, dim, **options):
    episodes, rows = Episodes(env, 2, [dim], 1_000, **options), np.arange(2)
    episodes.begin(rows, [metaopt.problem("bbob", f, 1, dim) for f in (3, 21)], [0, 1])
    layout = ActionLayout.of(episodes)
    for _ in range(3):
        episodes.step(rows, layout.to_space(np.zeros((2, layout.width))))
    return episodes.observations, layout


@pytest.mark.parametrize("env", ["gleet", "rlde-afl", "members"])
def test_networks_fit_other_sizes_and_ignore_the_members_order(env):
    def size(count):
        return (
            {"optimizer": f"de:population={count}"} if env == "members" else {"population": count}
        )

    given = ("ppo", {"env": env, "network": "attention"}) if env == "members" else (env, {})
    seen, layout = observed(env, 3, **size(8))
    generator = torch.Generator().manual_seed(0)
    actor = PPO.make_actor(seen.shape[-1], layout, make_config(*given).learning, generator).double()
    for dim, count in (3, 8), (10, 31), (2, 6):
        x = torch.from_numpy(observed(env, dim, **size(count))[0]).double()
        order = torch.randperm(count, generator=generator)
        outputs = actor(x)
        assert outputs.std(dim=1).max() > 1e-5
        torch.testing.assert_close(actor(x[:, order]), outputs[:, order], rtol=0, atol=1e-12)
        changed = x.clone()
        changed[:, 0, 2:] += 0.3
        assert (actor(changed) - outputs)[:, 1:].abs().max() > 1e-8  # they attend to each other
        uniforms = np.random.default_rng(0).random(layout.shape(x))
        together = Policy(actor, True).act(x.numpy(), uniforms)
        np.testing.assert_equal(Policy(actor, True).act(x.numpy()[1:], uniforms[1:]), together[1:])


def test_absent_members_get_no_attention():
    network, x = attention.Attention(3), torch.rand(1, 5, 3)
    masked = network(x, torch.tensor([[True, True, True, False, False]]))
    torch.testing.assert_close(masked[:, :3], network(x[:, :3], torch.ones(1, 3, dtype=bool)))


def numpy_block(block, x, queries=None):
    def linear(layer, x):
        return x @ layer.weight.numpy().T + (0 if layer.bias is None else layer.bias.numpy())

    def norm(x):  # a LayerNorm starts with no scale
        axes = -1 if block.norms else (-2, -1)
        return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5)

    sources = (block.query, x if queries is None else queries), (block.key, x), (block.value, x)
    heads = zip(*(np.split(linear(*pair), block.heads, axis=-1) for pair in sources), strict=True)
    mixed = [softmax(q @ k.mT / np.sqrt(q.shape[-1]), axis=-1) @ v for q, k, v in heads]
    h = norm(x + linear(block.out, np.concatenate(mixed, axis=-1)))
    return norm(h + linear(block.mlp[2], np.maximum(linear(block.mlp[0], h), 0)))


def test_gleets_network_is_the_papers():
    network = attention.GLEET(27).double().requires_grad_(False)
    x = np.random.default_rng(0).normal(size=(2, 7, 27))
    now, at_p, at_g = (part @ network.embed.weight.numpy().T for part in np.split(x, 3, axis=-1))
    queries = np.concatenate([at_p, at_g], axis=-1) @ network.recall.weight.numpy().T
    expected = numpy_block(network.decoder, numpy_block(network.encoder, now), queries)
    np.testing.assert_allclose(network(torch.from_numpy(x), None), expected, atol=1e-10)


def test_rlde_afls_network_is_the_papers():
    network = attention.RLDEAFL(8).double().requires_grad_(False)
    x = np.random.default_rng(0).normal(size=(2, 7, 8))
    tokens = np.stack([x[..., [3 + d, 1, 2]] for d in range(5)], axis=1)
    h = numpy_block(network.members, tokens @ network.embed.weight.numpy().T).swapaxes(1, 2)
    angles = np.arange(5)[:, None] / 10_000 ** (np.arange(64) // 2 / 32)
    code = np.where(np.arange(64) % 2, np.cos(angles), np.sin(angles))
    h = numpy_block(network.coordinates, h + code / 2)
    expected = np.concatenate([h.mean(axis=2), x[..., :1] @ network.time.weight.numpy().T], -1)
    np.testing.assert_allclose(network(torch.from_numpy(x), None), expected, atol=1e-10)


class Narrow(torch.nn.Linear):
    def __init__(self, features):
        super().__init__(features, 3)

    def forward(self, x):
        return torch.nn.functional.dropout(super().forward(x), training=self.training)


class Single(Narrow):
    def forward(self, x):
        return x.float() @ self.weight.T


@dataclasses.dataclass(frozen=True)
class Crowded(PPOSettings):
    population: int = metaopt.setting(8, "an agent's own")


class Crowd(PPO):
    settings_type = Crowded


def test_a_users_agent_may_have_a_setting_called_population():
    config = make_config(Crowd, {"env": "lde", "population": 4, "env_population": 9})
    assert (config.learning.population, config.run.action_options) == (4, {"population": 9})


def test_episodes_may_end_on_their_starting_points(tmp_path):
    small = {"problems": "bbob:f1:d2", "steps": 64, "envs": 8, "validation_episodes": 1}
    metaopt.train("ppo", tmp_path, env="members", budget_per_dim=[10, 100], validations=1, **small)
    assert metaopt.load_policy(tmp_path / "last.pt").steps == 64


def test_a_local_network_is_given_again_to_resume(tmp_path):
    class Local(Narrow):
        pass

    small = {"env": "CartPole-v1", "steps": 32, "validations": 1, "validation_episodes": 1}
    with pytest.warns(match="only this program"):
        metaopt.train("ppo", tmp_path, network=Local, **small)
        metaopt.resume(tmp_path, steps=64, network=Local)
    assert metaopt.load_policy(tmp_path / "last.pt").steps == 64


def test_a_users_network_starts_from_the_seed_alone(tmp_path):
    def weights(name, seed):
        small = {"env": "CartPole-v1", "steps": 32, "validations": 1, "validation_episodes": 1}
        out = metaopt.train("ppo", tmp_path / name, network=Narrow, seed=seed, **small)
        return metaopt.load_policy(out).actor.trunk.layers[0].network.weight

    state = torch.get_rng_state()
    first = weights("a", 0)
    assert torch.equal(state, torch.get_rng_state())
    torch.rand(1)
    assert torch.equal(first, weights("b", 0)) and not torch.equal(first, weights("c", 1))


@pytest.mark.parametrize(
    ("agent", "settings", "message"),
    [
        ("ppo", {"env": "members", "network": Narrow}, r"forward\(self, x, present\)"),
        ("ppo", {"env": "operator", "network": "attention"}, "needs observations by member"),
        ("ppo", {"env": "members", "network": "gleet"}, "needs the gleet environment"),
        ("ppo", {"env": "operator", "network": Single}, "must also work in float64"),
        ("ppo", {"network": "lstm"}, "unknown network"),
        ("ppo", {"env": "operator", "reward": "published"}, "have no published reward"),
        ("recurrent-ppo", {"env": "members"}, "no observations by member"),
        ("erl-re2", {"env": "lde"}, "not one for each member"),
        ("q-learning", {"env": "de-dqn"}, "one of a few states"),
        ("lde", {"env_population": 5}, "population must be"),
    ],
)
def test_what_does_not_fit_is_refused(agent, settings, message, tmp_path):
    with pytest.raises(metaopt.InputError, match=message):
        metaopt.train(agent, tmp_path, problems="bbob:f1:d2", budget=300, envs=2, **settings)


def test_shared_noise_ties_that_share_of_members_and_stays_uniform():
    layout, rng = ActionLayout(spaces.Discrete(3), 50, True), np.random.default_rng(0)
    drawn = rng.random((2_000, 50, 1))
    shared = layout.share(drawn, 0.8, rng)
    assert (shared[:, 1:] == drawn[:, :1]).mean() == pytest.approx(0.8, abs=0.01)
    assert stats.kstest(shared[:, 7, 0], "uniform").pvalue > 0.01
    assert (ActionLayout(spaces.Discrete(3)).share(drawn[:, 0], 0.8, rng) == drawn[:, 0]).all()
