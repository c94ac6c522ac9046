"""Every environment through Gymnasium's contract, and the promises about features and rewards."""

import copy
import warnings

import gymnasium
import numpy as np
import pytest
import stable_baselines3
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode
from stable_baselines3.common.env_util import make_vec_env

import metaopt
from metaopt.envs.registry import ENVIRONMENTS, VERSIONS
from metaopt.envs.rewards import REWARDS, Progress
from metaopt.envs.runners import NO_ROWS
from metaopt.optimizers.base import new_board
from metaopt.optimizers.de import DE, MUTATIONS
from metaopt.solvers.lookup import find_method
from metaopt.solvers.method import Run

pytestmark = pytest.mark.filterwarnings("ignore:.*is out of date")
IDS = [entry.id for entry in VERSIONS]
PUBLISHED = [entry.id for entry in VERSIONS if ".published." in entry.actions]
SCALE_FREE = [id for id in IDS if id not in ("metaopt/RLDAS-v0", *PUBLISHED)]
BY_EVALUATION = ("DEDDQN", "QLPSO", "RLPSO")  # and NRLPSO


def small(id, **keywords):
    """Options for episodes of a dozen or more steps."""
    options = {"problems": "bbob:d3", "budget": 1_003}
    if "RLDAS" in id:
        options = {"problems": "cec2021:d7", "budget": 6_003, "period": 600}
    elif "HPSDE" in id:
        options["budget"] = 1_703
    elif any(name in id for name in BY_EVALUATION):
        options |= {"budget": 33, "population": 7}
    return options | keywords


def episode(env, seed=0):
    """The observations, rewards and infos of one episode of random actions."""
    env.action_space.seed(seed)
    observation, info = env.reset(seed=seed)
    observations, rewards, infos, terminated = [observation], [], [info], False
    while not terminated:
        observation, reward, terminated, truncated, info = env.step(env.action_space.sample())
        assert truncated is False
        observations.append(observation)
        rewards.append(reward)
        infos.append(info)
    return np.array(observations), np.array(rewards), infos


@pytest.mark.parametrize("id", IDS)
def test_gymnasiums_checker_passes_without_a_warning(id):
    env = gymnasium.make(id, **small(id)).unwrapped
    with warnings.catch_warnings(action="error"):
        warnings.filterwarnings("ignore", ".*is out of date")  # an older version, made anew
        check_env(env)


@pytest.mark.parametrize(  # resets are the same code in all environments
    ("id", "mode"),
    [
        *((id, AutoresetMode.NEXT_STEP) for id in IDS),
        *((id, AutoresetMode.DISABLED) for id in IDS[::4]),
    ],
)
def test_the_batch_equals_single_environments(id, mode):
    has_one_dim = any(name in id for name in ("RLDAS", "RLDEAFL", "/RLPSO"))
    options = small(id) if has_one_dim else small(id, problems="bbob:d2,3,11")
    native = gymnasium.make_vec(id, 5, autoreset_mode=mode, **options)
    singles = gymnasium.make_vec(id, 5, "sync", {"autoreset_mode": mode}, **options)
    assert not isinstance(native, gymnasium.vector.SyncVectorEnv)
    np.testing.assert_equal(native.reset(seed=0), singles.reset(seed=0))
    native.action_space.seed(0)
    endings = 0
    for _ in range(90):
        actions = native.action_space.sample()
        result = native.step(actions)
        np.testing.assert_equal(result, singles.step(actions))
        endings += result[2].sum()
        if mode == AutoresetMode.DISABLED and result[2].any():
            np.testing.assert_equal(
                native.reset(options={"reset_mask": result[2]})[0],
                singles.reset(options={"reset_mask": result[2]})[0],
            )
    assert endings >= 10


@pytest.mark.parametrize(
    "id", [entry.id for entry in ENVIRONMENTS.values() if entry.id not in PUBLISHED[1:]]
)
def test_workers_change_nothing(id):
    def steps(workers):
        envs = gymnasium.make_vec(id, 7, workers=workers, **small(id))
        envs.reset(seed=3)
        envs.action_space.seed(0)
        taken = [envs.step(envs.action_space.sample()) for _ in range(45)]
        assert np.count_nonzero(envs.unwrapped.episodes.engine.used) == 7 // workers
        envs.close()
        return taken

    np.testing.assert_equal(steps(1), steps(2))


@pytest.mark.parametrize("budget", [3, 171, 1_003, 6_003])
@pytest.mark.parametrize("id", IDS)
def test_the_objective_sees_exactly_the_budget(id, budget):
    budget //= 10 if budget > 1_000 and any(name in id for name in BY_EVALUATION) else 1
    calls = []
    problem = metaopt.function_problem(lambda x: calls.append(1) or 1 + x @ x, [(-1, 1)] * 3, 0.0)
    infos = episode(gymnasium.make(id, **small(id, problems=problem, budget=budget)))[2]
    assert len(calls) == infos[-1]["evaluations"] == budget


@pytest.mark.parametrize("id", SCALE_FREE)
def test_features_ignore_the_scale_and_the_optimum(id):
    def observations(function, factor, optimum):
        inner = metaopt.problem("bbob", function, 1, 2)
        problem = metaopt.function_problem(lambda x: factor * inner(x), inner.bounds, optimum)
        return episode(gymnasium.make(id, problems=problem, budget=3_000))[0]

    for function in (1, 7, 15):
        plain = observations(function, 1.0, -1e6)
        assert len(np.unique(plain)) > 100
        np.testing.assert_array_equal(plain, observations(function, 2.0**40, -1e20))
        np.testing.assert_array_equal(plain, observations(function, 2.0**-40, -7.0))


@pytest.mark.parametrize(
    "fun",
    [lambda x: 1.0, lambda x: np.nan, lambda x: np.inf if x[0] > 0 else 1e308 * abs(x[1]) + 1],
    ids=["constant", "nan", "extreme"],
)
@pytest.mark.parametrize("id", IDS)
def test_features_and_rewards_stay_finite(id, fun):
    problem = metaopt.function_problem(fun, [(-1, 1)] * 2, 0.0)
    for reward in ("log-error", "descent-early", *[None] * (id in PUBLISHED)):
        env = gymnasium.make(id, **small(id, problems=problem, reward=reward))
        observations, rewards, _ = episode(env)
        assert all(observation in env.observation_space for observation in observations)
        assert np.isfinite(rewards).all()


def test_portfolio_features_are_bounded_on_every_function_and_dimension():
    envs = gymnasium.make_vec("metaopt/Portfolio-v0", 96, problems="bbob:d2,10,40,100", budget=4e3)
    envs.reset(seed=0)
    envs.action_space.seed(0)
    single = gymnasium.make("metaopt/Portfolio-v0", problems="bbob:d2")
    assert envs.single_observation_space == single.observation_space
    for _ in range(50):
        assert envs.step(envs.action_space.sample())[0] in envs.observation_space


@pytest.mark.parametrize("id", IDS)
def test_returns_add_up_to_the_episodes_progress(id):
    _, rewards, infos = episode(gymnasium.make(id, **small(id, reward="log-error")))
    assert rewards.sum() == pytest.approx(infos[0]["log_error"] - infos[-1]["log_error"])
    _, rewards, infos = episode(gymnasium.make(id, **small(id, reward="descent")))
    assert rewards.sum() == pytest.approx(1 - infos[-1]["error"] / infos[0]["error"])


def test_rewards_on_a_worked_example():
    progress = Progress(
        first=np.array([200.0, 200.0, 200.0]),
        before=np.array([100.0, 100.0, 100.0]),
        after=np.array([10.0, 100.0, 0.0]),
        finished=np.array([False, False, True]),
        steps=np.array([2, 2, 2]),
        most_steps=8,
        spent=np.array([0.1, 0.1, 1.0]),
    )
    assert {name: reward(progress).tolist() for name, reward in REWARDS.items()} == {
        "log-error": [1, 0, 10],
        "log-error-curve": [1.2, 0, 10],
        "descent": [0.45, 0, 0.5],
        "descent-early": [0.45, 0, 3.5],  # with the earlier 0.5, the return is 1 · 8/2
        "relative-improvement": [0.9, 0, 1],
        "improved": [1, 0, 1],
        "improved-or-not": [1, -1, 1],
        "descent-percent": [45, 0, 50],
    }


@pytest.mark.parametrize(
    ("id", "action"),
    [
        ("metaopt/Operator-v0", 0),
        ("metaopt/Parameter-v0", np.array([0.0, 0.8])),
        ("metaopt/Mixed-v0", (0, np.array([0.0, 0.8]))),
    ],
)
def test_the_default_action_is_plain_de(id, action):

    problem = metaopt.problem("bbob", 8, 1, 5)
    env = gymnasium.make(id, problems=problem, budget=2_000).unwrapped
    env.reset(seed=0)
    env.batch._runners.advance(NO_ROWS, NO_ROWS, np.array([0]), [(problem, 7, 2_000)])
    while not (step := env.step(action))[2]:
        pass
    assert step[4]["error"] == find_method("de").run([Run(problem, 7)], 2_000).errors[0]


def test_each_operator_builds_its_trials_from_the_right_members():
    """On the identity matrix as a population, a trial's coordinates are its donors' weights."""

    f, size, best = 0.125, 50, 49
    expected = {  # the target's weight, and the others' in order
        "rand/1": (0, [-f, f, 1]),
        "rand/2": (0, [-f, -f, f, f, 1]),
        "best/1": (0, [-f, f, 1]),
        "best/2": (0, [-f, -f, f, f, 1]),
        "current-to-rand/1": (1 - f, [-f, f, f]),
        "current-to-best/1": (1 - f, [-f, f, f]),
        "current-to-pbest/1": (1 - f, [-f, f, f]),
        "rand-to-best/2": (0, [-f, -f, f, f, f, 1 - f]),
    }
    board = new_board(1, size, size)
    board.status[0] = size, 1000, 0, np.inf, 0, 0, 0, 1, False, False
    de = DE(board, size, 1000, DE.Params())
    de.ask_first(np.array([0]))
    de.population.members[0, :size, :size] = np.eye(size) / 2
    de.population.values[0, :size] = -np.arange(size)
    for number, name in enumerate(MUTATIONS):
        de.settings[["mutation", "crossover", "f", "cr"]][0] = number, 0, f, 1.0
        de.ask(np.array([0]))
        weights, (own, others) = 2 * board.points[0, :40, :size], expected[name]
        assert np.diag(weights).tolist() == [own] * 40
        weights[np.diag_indices(40)] = 0
        # A random donor may be the best member too, which merges two weights.
        assert sum(sorted(row[row != 0]) == others for row in weights) >= 30, name
        assert ((weights[:, best] > 0).mean() > 0.8) == ("best" in name and "pbest" not in name)
        assert ((weights[:, -5:] > 0).any(axis=1).mean() > 0.8) == ("best" in name)


def test_exponential_crossover_takes_one_cyclic_segment():
    envs = gymnasium.make_vec("metaopt/Operator-v0", 1, problems="bbob:f1:d12", budget=999)
    envs.reset(seed=0)
    episodes = envs.unwrapped.episodes
    parents = episodes.actions.optimizer.population.members[0, :50, :12].copy()
    envs.step(np.array([episodes.actions.names.index("rand/1/exp")]))
    taken = episodes.engine.board.points[0, :50, :12] != parents
    assert (taken != np.roll(taken, 1, axis=1)).sum(axis=1).max() == 2
    assert taken.sum(axis=1).mean() == pytest.approx((1 - 0.9**12) / 0.1, abs=1.5)


def test_pso_takes_its_three_parameters():
    env = gymnasium.make("metaopt/Parameter-v0", optimizer="pso").unwrapped
    env.reset(seed=0)
    env.step(np.array([0.5, -1.0, 7.0], np.float32))
    assert env.batch.episodes.actions.optimizer.settings[0].tolist()[:3] == (0.75, 0.0, 3.0)


@pytest.mark.parametrize("id", IDS)
def test_a_copy_goes_on_as_its_original(id):
    env = gymnasium.make(id, **small(id, problems="bbob:f24:d3"))
    env.reset(seed=0)
    env.action_space.seed(0)
    env.step(env.action_space.sample())
    twin = copy.deepcopy(env)
    for action in [env.action_space.sample() for _ in range(4)]:
        np.testing.assert_equal(twin.step(action), env.step(action))


@pytest.mark.filterwarnings("ignore:.*render_mode")
def test_stable_baselines_ppo_trains_on_environments_that_it_makes_by_id():
    env = make_vec_env("metaopt/Portfolio-v0", env_kwargs={"problems": "bbob:d3", "budget": 1_000})
    model = stable_baselines3.PPO("MlpPolicy", env, n_steps=128, seed=0, device="cpu")
    before = model.policy.parameters_to_vector()
    after = model.learn(256).policy.parameters_to_vector()
    assert len(model.ep_info_buffer) >= 5
    assert np.isfinite(after).all()
    assert not np.array_equal(before, after)


@pytest.mark.parametrize(
    ("id", "keywords", "message"),
    [
        ("metaopt/Portfolio-v0", {"budgt": 5}, "did you mean 'budget'"),
        ("metaopt/Portfolio-v0", {"budget": 0}, "budget must be from 1"),
        ("metaopt/Portfolio-v0", {"reward": "logerror"}, "did you mean 'log-error'"),
        ("metaopt/Operator-v0", {"pool": ["jade"]}, "pool does not apply"),
        ("metaopt/Operator-v1", {"optimizer": "pso"}, "unknown optimizer"),
        ("metaopt/Operator-v1", {"optimizer": "de:mutation=best/1"}, "the agent sets mutation"),
        ("metaopt/Parameter-v1", {"optimizer": "pso:cr=1"}, "the agent sets cr"),
        ("metaopt/Mixed-v1", {"optimizer": "de:final_population=4"}, "some operators need 6"),
        ("metaopt/Portfolio-v0", {"autoreset_mode": AutoresetMode.SAME_STEP}, "autoreset mode"),
        ("metaopt/RLDAS-v0", {"problems": "bbob:d2,3"}, "one dimension at a time"),
        ("metaopt/RLDAS-v0", {"pool": ["cma-es"]}, "cannot share"),
    ],
)
def test_bad_options_are_refused(id, keywords, message):
    with pytest.raises(metaopt.InputError, match=message):
        gymnasium.make_vec(id, 2, **keywords)


@pytest.mark.parametrize(
    ("id", "action", "message"),
    [
        ("metaopt/Portfolio-v0", 14, "from 0 to 13, not 14"),
        ("metaopt/Portfolio-v0", -1, "from 0 to 13, not -1"),
        ("metaopt/Operator-v0", 0.5, "whole numbers"),
        ("metaopt/Parameter-v0", [0.0], "shape"),
        ("metaopt/Parameter-v0", [0.0, [0.0, 1.0]], "unequal length"),
        ("metaopt/Parameter-v0", [0.0, np.nan], "not NaN"),
        ("metaopt/Mixed-v0", 3, "tuple of 2"),
    ],
)
def test_bad_actions_are_refused(id, action, message):
    env = gymnasium.make(id).unwrapped
    env.reset(seed=0)
    with pytest.raises(metaopt.InputError, match=message):
        env.step(action)


def test_a_step_needs_an_episode():
    env = gymnasium.make("metaopt/Portfolio-v0", budget=3).unwrapped
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(0)
    episode(env)
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(0)
