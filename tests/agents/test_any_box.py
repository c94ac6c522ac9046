"""Every agent reaches every action of any Box, and a user's actor samples."""

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.spaces import Box
from scipy import stats
from toy_tasks import trained, untrained

import metaopt
from metaopt.agents.catalogue import AGENTS
from metaopt.agents.checkpoint import from_bytes
from metaopt.agents.erl.evolution import sensitivity
from metaopt.agents.erl.networks import act
from metaopt.agents.networks.actions import ActionLayout, build_space, describe_space
from metaopt.agents.networks.actor import Actor
from metaopt.agents.networks.policy import Policy

INF, MOST32, MOST64 = np.inf, np.finfo(np.float32).max, np.finfo(np.float64).max
MIXED = Box(np.float32([10, -INF, -INF, 0.1]), np.float32([INF, -3, INF, 0.9]))


@pytest.mark.parametrize(
    ("low", "high", "dtype", "wanted"),
    [
        (10, INF, np.float32, [10, 10.5, 1e30]),
        (-INF, 1e3, np.float32, [-1e30, 0.25, 1e3]),
        (-INF, INF, np.float16, [-6e4, 5]),
        (-6e4, 6e4, np.float16, [-6e4, 5, 6e4]),
        (-MOST32, MOST32, np.float32, [-MOST32, 0.5, 5, MOST32]),
        (-MOST64, MOST64, np.float64, [-MOST64, 0.5, MOST64]),
        (1e308, INF, np.float64, [1e308, 1.5e308]),
        (0, 1e9, np.float64, [0, 3e8, 1e9]),
        (-INF, INF, np.int64, [-(2**63), 0, 7, 2**62]),
        (0, INF, np.int32, [0, 1, 7, 2**31 - 1]),
        (0, 2**64 - 1, np.uint64, [0, 7, 2**63]),
        (2**60 + 1, 2**60 + 9, np.int64, [2**60 + 1]),
        (-128, 127, np.int8, [-128, 3, 127]),
        (0, 1, np.bool_, [0, 1]),
    ],
)
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_flat_actions_cover_the_box(low, high, dtype, wanted):
    box = Box(low, high, (1,), dtype)
    layout, stored = ActionLayout(box), ActionLayout(build_space(describe_space(box)))
    flat = layout.clip(np.sinh(np.linspace(-20, 20, 401))[:, None])
    actions = layout.to_space(flat)
    assert all(each in box and np.isfinite(each) for each in actions)
    assert (actions[1:] >= actions[:-1]).all()
    np.testing.assert_array_equal(stored.to_space(flat), actions)
    for goal in wanted:
        below, above = flat[0], flat[-1]
        for _ in range(90):
            middle = (below + above) / 2
            is_short = layout.to_space(middle[None]).item() < goal
            below, above = (middle, above) if is_short else (below, middle)
        assert layout.to_space(above[None]).item() == pytest.approx(goal, rel=1e-3)


class Target(gymnasium.Env):
    observation_space, action_space, goal = Box(-1, 1, (1,)), MIXED, np.array([14, -7, 4, 0.5])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.np_random.uniform(-1, 1, 1).astype(np.float32)
        return self.x, {}

    def step(self, action):
        assert action in self.action_space
        return self.x, -np.abs(action - self.goal).sum(), True, False, {}


BRISK = {"fragment": 8, "epochs": 4, "minibatches": 1, "learning_rate": 0.02}
SMALL_ERL = {"critic_hidden": 32, "embedding_width": 4, "test_episodes": 1, "batch_size": 32}


@pytest.mark.parametrize(
    ("name", "steps", "settings"),
    [
        ("ppo", 4_000, BRISK),
        ("recurrent-ppo", 4_000, BRISK | {"lstm_width": 8, "truncated_normal": True}),
        ("erl-re2", 800, SMALL_ERL | {"learning_rate": 0.005, "updates_per_frame": 0.3}),
    ],
)
def test_agents_learn_actions_far_from_a_bound(name, steps, settings):
    kind = AGENTS[name]
    agent = trained(kind.load(), kind.settings(hidden=8, **settings), Target, steps)
    policy = agent.policy()
    flat = policy.act(np.zeros((1, 1)), np.zeros((1, 4)), policy.new_memory(1))
    np.testing.assert_allclose(policy.layout.to_space(flat)[0], Target.goal, atol=1)


def test_erls_heads_are_linear_in_an_open_box_and_know_their_slopes():
    layout = ActionLayout(Box(-INF, INF, (3,), np.float64))
    head = torch.tensor([[-300.0, 0], [0.5, 1], [40, 0]], requires_grad=True)
    flat = act(head, torch.ones(1, 1), layout)
    np.testing.assert_allclose(layout.to_space(flat.detach().numpy()), [[-300, 1.5, 40]], 1e-5)
    flat.sum().backward()
    torch.testing.assert_close(sensitivity(head, torch.ones(1, 1), layout), head.grad[:, :1])


class Steps:
    names, space = ("a", "b", "c", "d"), MIXED
    taken = []  # noqa: RUF012

    def __init__(self, dim, budget, rng):
        self.dim, self.rng = dim, rng

    def act(self, action):
        self.taken.append(action)

    def ask(self):
        return self.rng.uniform(-1, 1, (5, self.dim))

    def tell(self, points, values):
        pass


def test_a_released_checkpoint_keeps_its_scale(tmp_path):
    small = {"problems": "bbob:f1:d2", "budget": 20, "validation_episodes": 1, "baselines": ()}
    small |= {"steps": 8, "validations": 1, "sample_at_test": False, "progress": False}
    stored = from_bytes(
        (metaopt.train("ppo", tmp_path, actions=Steps, **small) / "last.pt").read_bytes()
    )
    stored["actor"]["head.weight"].zero_()
    stored["actor"]["head.bias"][:] = torch.tensor([12, -2, 30, 0])
    del stored["actor"]["open_ends"]
    torch.save(stored, file := tmp_path / "released.pt")
    policy = metaopt.load_policy(file)
    metaopt.minimize(sum, [(0, 1)] * 2, budget=20, method=file)
    for action in policy(np.zeros(len(policy.feature_names))), Steps.taken[-1]:
        assert action.tolist() == pytest.approx([12, -3, 30, 0.5])


def test_a_bounded_box_keeps_the_released_scale_to_the_bit():
    box, flat = Box(0.1, 0.9, (1,)), np.random.default_rng(0).uniform(-1.2, 1.2, (999, 1))
    released = np.clip(box.low + (flat + 1) / 2 * (box.high - box.low), box.low, box.high)
    np.testing.assert_array_equal(ActionLayout(box).to_space(flat), released.astype(np.float32))


class Fixed(Actor):
    def forward(self, observations):
        return torch.tensor([0, 1, 0.25]).expand(len(observations), -1)


@pytest.mark.parametrize("log_std", [None, -1.0, torch.nn.Parameter(torch.tensor([0.5]))])
def test_a_users_actor_samples_from_its_distribution(log_std):
    actor = Fixed(1, ActionLayout(spaces.Tuple([spaces.Discrete(2), Box(-1, 1, (1,))])))
    actor.log_std = log_std
    seen, uniforms = np.zeros((2_000, 1)), np.random.default_rng(0).random((2_000, 2))
    assert (Policy(actor, samples=False).act(seen, uniforms) == [1, 0.25]).all()
    picks, values = (flat := Policy(actor, samples=True).act(seen, uniforms)).T
    choice = stats.bernoulli(np.e / (1 + np.e))
    normal = stats.norm(0.25, torch.as_tensor(log_std or 0.0).exp().item())
    assert stats.binomtest(int(picks.sum()), 2_000, choice.mean()).pvalue > 1e-3
    assert stats.kstest(values, normal.cdf).pvalue > 1e-3
    logs = actor.distribution(actor(seen)).log_probabilities(torch.tensor(flat)).detach()
    np.testing.assert_allclose(logs.T, [choice.logpmf(picks), normal.logpdf(values)], atol=1e-5)


def test_an_agent_may_act_and_step_with_tensors():
    agent = untrained(AGENTS["ppo"].load(), AGENTS["ppo"].settings(envs=2), Target)
    experience, policy = agent.experience, Policy(agent.actor, samples=True)
    seen, uniforms = experience.observations, np.full((2, 4), 0.25)
    tensors = [torch.tensor(each, requires_grad=True) for each in (seen, uniforms)]
    np.testing.assert_array_equal(policy.act(*tensors), flat := policy.act(seen, uniforms))
    np.testing.assert_array_equal(policy.embed(tensors[0]), policy.embed(seen))
    step = experience.step(torch.tensor(flat, requires_grad=True))
    np.testing.assert_array_equal(step.actions, flat)


class Countdown:
    names = ("left", "done")

    def observe(self, run):
        return [1 - run.used / run.budget, run.used / run.budget]


class Picky(metaopt.Agent):
    def learn(self):
        step = self.experience.step(np.zeros((self.experience.count, 4)))
        raise ValueError(f"{step.observations.shape[1]} features pay {step.rewards[0]}")


def wage(progress):
    return np.full(len(progress.after), 7.0)


def test_check_gives_a_part_the_company_that_it_needs():
    with pytest.raises(metaopt.InputError, match=r"2 features pay 7\.0"):
        metaopt.check(Picky, actions=Steps, features=Countdown, reward=wage)
    with pytest.raises(metaopt.InputError, match="its actions have no effect"):
        metaopt.check(Steps, features=Countdown)
    for ignored in {"features": Countdown}, {"reward": wage}, {"env": "mixed"}:
        with pytest.raises(
            metaopt.InputError, match=f"{next(iter(ignored))} appl.* not to a reward"
        ):
            metaopt.check(wage, **ignored)
